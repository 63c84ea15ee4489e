"""Limits that extensions' dependencies need, and that no metadata declares."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from abicheck.db.catalogue import normalised


class DependencyLimit(NamedTuple):
    through: str  # the dependency that brings the limit in
    package: str
    below: str  # what to install
    broken: str  # the versions that are known to fail
    symptom: str
    until: int | None = None  # the minor release of TensorFlow from which it does not matter

    @property
    def requirement(self) -> str:
        return f"{self.package}<{self.below}"


_LIMITS = (
    DependencyLimit(
        "tensorflow-hub", "setuptools", "81", ">=82", "No module named 'pkg_resources'"
    ),
    # Its generated code is too new for the protobuf that TensorFlow 2.19 allows.
    DependencyLimit("ydf", "ydf", "0.16", ">=0.16", "a VersionError from protobuf", until=20),
)


def limits_for(dependencies: Iterable[str]) -> Iterator[DependencyLimit]:
    names = set(map(normalised, dependencies))
    return (limit for limit in _LIMITS if limit.through in names)
