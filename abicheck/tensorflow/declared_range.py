"""The TensorFlow releases that a distribution's metadata admits."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from abicheck.abi import names
from abicheck.abi.stamp import Stamp
from abicheck.db.releases import FLAVORS
from abicheck.inputs.artifact import Metadata
from abicheck.platforms.target import TargetPython, marker_environment, pythons_of

_ORDERED_WILDCARD = re.compile(r"\s*([<>]=?|~=)\s*([\d.]*?)(\d+)\.\*")


@dataclass(frozen=True)
class DeclaredRange:
    """A distribution's requirements on TensorFlow, of which any one may be met."""

    requirements: tuple[Requirement, ...]

    def __bool__(self) -> bool:
        return bool(self.requirements)

    def __str__(self) -> str:
        texts = [f"{requirement.name}{requirement.specifier}" for requirement in self._one_flavor()]
        return " or ".join(dict.fromkeys(texts))

    @property
    def is_bounded(self) -> bool:
        """Whether there are requirements, and every one of them limits the version."""
        return bool(self) and all(requirement.specifier for requirement in self.requirements)

    def admits(self, version: str, distribution: str | None = None) -> bool:
        """Whether a version is in range. With no `distribution`, any flavor's range counts."""
        try:
            release = Version(Version(version).base_version)
        except InvalidVersion:
            return False
        for requirement in self.requirements:
            if distribution not in (None, canonicalize_name(requirement.name)):
                continue
            if requirement.specifier.contains(release, prereleases=True):
                return True
            if requirement.specifier.contains(version, prereleases=True):
                return True
        return False

    def claimed_flavors(self, stamps: Iterable[Stamp]) -> set[str]:
        """Return the flavors that a wheel is taken to promise.

        That is both, since users swap one for the other, unless it requires just the build
        that its libraries were rebuilt for.
        """
        pinned = set()
        for stamp in stamps:
            if str(self) == f"{stamp.distribution}=={stamp.version}":
                pinned.add(stamp.distribution)
        return pinned or set(FLAVORS)

    def admits_minor(self, minor: str) -> bool:
        """Whether any patch is admitted: patches of one minor release share their C++ ABI."""
        if minor not in self._admitted:
            self._admitted[minor] = self._admits_a_patch(minor)
        return self._admitted[minor]

    @cached_property
    def _admitted(self) -> dict[str, bool]:
        """The remembered answers of `admits_minor`, by minor release."""
        return {}

    def _admits_a_patch(self, minor: str) -> bool:
        """Whether one of a release's first ten patches, or one that a clause names, is in range."""
        versions = [f"{minor}.{patch}" for patch in range(10)]
        for requirement in self.requirements:
            for clause in requirement.specifier:
                version = clause.version.removesuffix(".*")
                if names.minor_of(version) == minor:
                    versions.append(version)
        return any(map(self.admits, versions))

    def _one_flavor(self) -> list[Requirement]:
        """Return the requirements on plain `tensorflow`, or all of them if there is none."""
        plain = [need for need in self.requirements if canonicalize_name(need.name) == "tensorflow"]
        return plain or list(self.requirements)


@cache
def declared_range(metadata: Metadata, machine: str) -> DeclaredRange:
    """Return the TensorFlows that a distribution's `Requires-Dist` admits on a machine."""
    always, in_extras, pythons = [], [], pythons_of(metadata.pythons or ["py3-none"])
    for text in metadata.requires:
        if not re.match(r"(?i)tensorflow|tf|intel", text):
            continue
        requirement = parse_declared(text)
        if requirement and names.DISTRIBUTION.fullmatch(canonicalize_name(requirement.name)):
            extras = re.findall(r'extra == "([^"]+)"', str(requirement.marker))
            if _can_apply(requirement.marker, machine, pythons, [""]):
                always.append(requirement)
            elif _can_apply(requirement.marker, machine, pythons, extras):
                in_extras.append(requirement)
    # An extra can only narrow what is always required. An unbounded one, as for tests, says little.
    bounded = [requirement for requirement in in_extras if requirement.specifier]
    return DeclaredRange(tuple(_merged(always) or bounded or in_extras))


def always_required(requires: Iterable[str], target: TargetPython) -> Iterator[Requirement]:
    """Yield the requirements that apply to `target` with no extra, without their markers."""
    pythons = [target.python] if target.python else pythons_of(["py3-none"])
    machine = target.checked_as or "x86_64"
    for text in requires:
        requirement = parse_declared(text)
        if requirement and _can_apply(requirement.marker, machine, pythons, [""]):
            requirement.marker = None
            yield requirement


def parse_declared(text: str) -> Requirement | None:
    """Parse a `Requires-Dist` as its author meant it, or return None if it is malformed."""
    try:
        return Requirement(without_ordered_wildcards(text))
    except InvalidRequirement:
        return None


def requires_tensorflow(requires: Iterable[str], target: TargetPython) -> bool:
    """Whether some flavor of TensorFlow is required on `target`, with no extra."""
    for requirement in always_required(requires, target):
        if names.DISTRIBUTION.fullmatch(canonicalize_name(requirement.name)):
            return True
    return False


def without_ordered_wildcards(requirement: str) -> str:
    """Return a requirement with each clause such as `>=2.12.*` rewritten as a valid one.

    Older pips took such a clause, so it is in published wheels.
    """
    return _ORDERED_WILDCARD.sub(_as_meant, requirement)


def _as_meant(clause: re.Match[str]) -> str:
    """Return the valid clause that means the same as one with an ordering and a wildcard."""
    operator, start, last = clause.groups()
    if operator == "<=":
        return f"<{start}{int(last) + 1}"
    if operator == "~=":
        return f"~={start}{last}.0"
    return f"{operator}{start}{last}"


def _merged(requirements: list[Requirement]) -> list[Requirement]:
    """Join the requirements on one project under one marker, since they must all hold."""
    merged: dict[tuple[str, str], Requirement] = {}
    for requirement in requirements:
        key = canonicalize_name(requirement.name), str(requirement.marker)
        merged.setdefault(key, requirement).specifier &= requirement.specifier
    return list(merged.values())


def _can_apply(marker: Marker | None, machine: str, pythons: list[str], extras: list[str]) -> bool:
    """Whether a marker holds on a machine, for any of these Pythons with any of these extras."""
    if marker is None:
        return True
    try:
        for extra, python, patch in product(extras, pythons, (0, 99)):
            environment = marker_environment(machine, python, f"{python}.{patch}")
            if marker.evaluate(environment | {"extra": extra}):
                return True
    except (ValueError, KeyError):
        return False
    return False
