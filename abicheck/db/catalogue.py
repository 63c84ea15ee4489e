"""The catalogue of TensorFlow's and its extensions' wheels, from `scripts/make_catalogue.py`.

It informs advice, and never a verdict.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from abicheck.abi import names
from abicheck.db.releases import FLAVORS, releases
from abicheck.platforms.target import TargetPython, Wheels, in_order, numbers

FOLDER = Path(__file__).parent.parent / "data" / "catalogue"


@dataclass(frozen=True)
class Release:
    """A release of a package. All but `wheels` was read from its wheel for Linux x86-64."""

    name: str
    version: str
    wheels: Wheels = field(default_factory=dict, compare=False)
    requires: tuple[str, ...] = ()
    built_for: tuple[str, ...] = ()  # minor releases of TensorFlow
    # By flavor, the known builds that it works on
    works_on: Mapping[str, list[str]] = field(default_factory=dict, compare=False)
    fault: str = ""  # why it works on none
    lacks: tuple[str, ...] = ()  # symbols that it needs and nothing defines
    ops: int = 0  # a bit for each op of its package

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"

    @property
    def minor(self) -> str:
        return names.minor_of(self.version)

    @property
    def working_minors(self) -> set[str]:
        return {names.minor_of(each) for versions in self.works_on.values() for each in versions}

    def works_with(self, distribution: str, version: str) -> bool:
        """A patch that the table of releases lacks is taken to be like all that it has."""
        minor, distribution = names.minor_of(version), names.flavor_of(distribution)
        known = [
            build.version
            for build in releases().builds
            if (build.distribution, build.minor) == (distribution, minor)
        ]
        deciding = [version] if version in known else known
        return bool(deciding) and set(deciding) <= set(self.works_on.get(distribution, ()))


@dataclass(frozen=True)
class Package:
    name: str
    modules: tuple[str, ...]  # the folders that it puts libraries in
    ops: tuple[str, ...]
    releases: tuple[Release, ...]  # oldest first
    repository: str = ""

    def release(self, version: str) -> Release | None:
        return next((each for each in self.releases if each.version == version), None)

    def available(self, target: TargetPython) -> list[Release]:
        """List the releases that have a wheel for `target`, newest first."""
        return [each for each in reversed(self.releases) if target.accepts(each.wheels)]

    def ops_of(self, release: Release) -> set[str]:
        return {op for bit, op in enumerate(self.ops) if release.ops >> bit & 1}

    def registering(self, op: str) -> list[Release]:
        bit = 1 << self.ops.index(op) if op in self.ops else 0
        return [each for each in self.releases if each.ops & bit]


def package(name: str) -> Package | None:
    return read(name) if (name := normalised(name)) in _names() else None


def extensions() -> Iterator[Package]:
    return (read(name) for name in _names() if name not in FLAVORS)


def tensorflows(target: TargetPython) -> list[Release]:
    """List the releases of both flavors that have a wheel for `target`."""
    return [release for flavor in FLAVORS for release in read(flavor).available(target)]


def newest_tensorflow(python: str) -> str:
    """Return the newest minor release for a Python: the oldest known if that is older, or ""."""
    if numbers(python) < [3, 6]:
        return releases().builds[0].minor
    return "".join(in_order(each.minor for each in tensorflows(TargetPython(python)))[-1:])


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@cache
def _names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.json"))


@cache
def read(name: str) -> Package:
    document = json.loads((FOLDER / f"{name}.json").read_bytes())
    found = []
    for row in document["releases"]:
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in row.items()}
        fields["wheels"] = {tag: pythons.split() for tag, pythons in row["wheels"].items()}
        fields["ops"] = int(row.get("ops", "0"), 16)
        found.append(Release(name, **fields))
    modules, ops = tuple(document["modules"]), tuple(document["ops"].split())
    return Package(name, modules, ops, tuple(found), document.get("repository", ""))
