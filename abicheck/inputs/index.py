"""Lists and fetches a project's wheels."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from abicheck.base import progress
from abicheck.inputs.pip import Pip
from abicheck.systems.target import Wheels, in_order, pythons_of, tags_of, target_of

# A release's C++ side is the same for every Python, so any that has a wheel will do.
_PYTHONS = ("3.11", "3.8", "3.13", "3.10", "3.12", "3.9", "3.7", "3.14")
# Only pip's debug log names the files for other Pythons and platforms.
_LINK = re.compile(
    r"(?:Found link|Skipping link: (?!yanked).*?:) (\S*/[^/\s]+\.whl(?:\S*[^\s,])?)"
    r"(?: \(from \S+\))?(?: \(requires-python:([^)]*)\))?"
)


def parse_requirement(text: str) -> Requirement | None:
    """`name==1.0` and its like. A file name is a valid project name too, but is not meant so."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    is_file_name = not requirement.specifier and "." in requirement.name
    return None if requirement.url or is_file_name else requirement


@contextmanager
def download(requirement: str, machine: str, python: str | None = None) -> Iterator[Path]:
    """The wheel, in a folder that lasts as long as the `with` block."""
    with tempfile.TemporaryDirectory(prefix="abicheck-") as folder:
        command = ["download", "--no-deps", "--progress-bar=off", "--dest", folder, requirement]
        with progress.task(f"Downloading {requirement}") as update:
            pip = Pip(requirement, tags_of(machine), Path(folder), update)
            pythons = [python] if python else _PYTHONS
            found = any(pip.ask(command, each) is not None for each in pythons)
        wheel = next(Path(folder).glob("*.whl"), None) if found else None
        if not wheel:
            absence = f"no {target_of(None, machine)} wheel on the index"
            raise pip.failure("; ".join([absence, *pip.silent_indexes]))
        yield wheel


class WheelLink(NamedTuple):
    url: str
    version: Version
    wheels: Wheels  # of this one file


class Listing(NamedTuple):
    """A project's wheels for every Python and platform, but for those that were yanked."""

    links: list[WheelLink]
    silent_indexes: list[str]  # why each of those that did not answer did not

    def versions(self, machine: str, prereleases: bool = False) -> list[Version]:
        """Oldest first, those that have a wheel for a machine."""
        found = {link.version for link, _ in self._for(machine)}
        return sorted(version for version in found if prereleases or not version.is_prerelease)

    def url(self, requirement: str, machine: str) -> str | None:
        """Of the wheel that `download` would take, unless pip has a choice or a local copy."""
        wanted = Requirement(requirement).specifier
        found = [x for x in self._for(machine) if wanted.contains(x[0].version, prereleases=True)]
        best = min((rank for _, rank in found), default=0)
        urls = [link.url for link, rank in found if rank == best]
        is_remote = all(url.startswith(("http://", "https://")) for url in urls)
        return urls[0] if is_remote and len(set(map(file_name, urls))) == 1 else None

    def releases(self) -> dict[Version, Wheels]:
        """Oldest first, the final ones."""
        found: dict[Version, dict[str, list[str]]] = defaultdict(dict)
        for _, version, wheels in self.links:
            for tag, pythons in () if version.is_prerelease else wheels.items():
                found[version][tag] = in_order([*found[version].get(tag, []), *pythons])
        return {version: dict(sorted(found[version].items())) for version in sorted(found)}

    def _for(self, machine: str) -> Iterator[tuple[WheelLink, int]]:
        """Each with the rank of the first of its Pythons that `download` tries."""
        target = replace(target_of(None, machine), glibc_minor=None)
        for link in self.links:
            pythons = target.pythons(link.wheels)
            if ranks := [rank for rank, python in enumerate(_PYTHONS) if python in pythons]:
                yield link, ranks[0]


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def listing(name: str) -> Listing:
    with (
        tempfile.TemporaryDirectory(prefix="abicheck-") as folder,
        progress.task(f"Listing the releases of {name}") as update,
    ):
        # The log is the same for any machine, and pip is quickest with few tags to compare.
        pip = Pip(name, ["manylinux2014_x86_64"], Path(folder), update)
        answer = pip.ask(["index", "versions", name], _PYTHONS[0])
    links = list(links_in(pip.last_log, name))
    if answer and not links:
        raise pip.failure("the log of this version of pip is not understood")
    return Listing(links, list(pip.silent_indexes))


def links_in(log: str, name: str) -> Iterator[WheelLink]:
    for url, requires_python in dict.fromkeys(_LINK.findall(log)):
        with suppress(ValueError):
            project, version, _, tags = parse_wheel_filename(file_name(url))
            wheels: dict[str, list[str]] = defaultdict(list)
            for tag in (tag for tag in tags if tag.interpreter.startswith(("cp3", "py3"))):
                wheels[tag.platform] += _pythons(f"{tag.interpreter}-{tag.abi}", requires_python)
            if wheels and project == canonicalize_name(name):
                yield WheelLink(url, version, wheels)


@lru_cache
def _pythons(tag: str, requires_python: str) -> list[str]:
    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:  # which pip ignores
        allowed = SpecifierSet()
    return [python for python in pythons_of([tag]) if f"{python}.99" in allowed]
