"""Lists a project's files on all the user's indexes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from abicheck.errors import AbicheckError
from abicheck.inputs.index_pages import File, files_on, links_among, remembered_files_on
from abicheck.inputs.index_settings import IndexSettings, index_settings, is_public
from abicheck.inputs.links import WheelLink
from abicheck.platforms.target import TargetPython, Wheels, in_order, target_of
from abicheck.urls import Url
from abicheck.util import progress

_ABSENT = (404, 410)


class ProjectWheels(NamedTuple):
    """A project's wheels for every Python and platform."""

    links: list[WheelLink]
    index_errors: list[str]  # why each of those that did not answer did not
    sdists: Sequence[WheelLink] = ()

    def versions(self, machine: str, prereleases: bool = False) -> list[Version]:
        """List the versions that have a wheel for a machine and were not yanked, oldest first."""
        target = replace(target_of(None, machine), glibc_minor=None)
        found = {x.version for x in self.links if target.accepts(x.wheels) and not x.is_yanked}
        return sorted(version for version in found if prereleases or not version.is_prerelease)

    def releases(self) -> dict[Version, Wheels]:
        """Map each final version that was not yanked to its wheels, oldest first."""
        found: dict[Version, dict[str, list[str]]] = defaultdict(dict)
        for link in (x for x in self.links if not (x.version.is_prerelease or x.is_yanked)):
            wheels = found[link.version]
            for tag, pythons in link.wheels.items():
                wheels[tag] = in_order([*wheels.get(tag, []), *pythons])
        return {version: dict(sorted(found[version].items())) for version in sorted(found)}


def listing(
    name: str,
    settings: IndexSettings | None = None,
    version: str = "",
    is_fresh: bool = True,
    machine: str = "",
) -> ProjectWheels:
    """List a project's files, or with a `version`, those that ==`version` admits.

    Unless it `is_fresh`, what the public index once listed for that version is not asked again.
    With a `machine`, the wheels for others are left out, which saves time.
    """
    settings = settings or index_settings()
    reader = _Reader(canonicalize_name(name), settings, version, is_fresh, machine)
    with progress.task(f"Listing the releases of {name}"):
        links = reader.all_links()
    if version:
        pin = SpecifierSet(f"=={version}")
        links = [link for link in links if pin.contains(link.version, prereleases=True)]
    wheels = [link for link in links if not link.is_sdist]
    return ProjectWheels(wheels, reader.silent, [link for link in links if link.is_sdist])


class _Reader:
    def __init__(
        self, project: str, settings: IndexSettings, version: str, is_fresh: bool, machine: str
    ) -> None:
        self._project, self._settings, self._is_fresh = project, settings, is_fresh
        self._version = Version(version) if version else None
        self._machine = machine
        self._has_answer = False
        self.silent: list[str] = []

    def all_links(self) -> list[WheelLink]:
        """As pip does, pass over an index that is down if another answers."""
        settings, links = self._settings, list[WheelLink]()
        for index in settings.preferred_indexes:
            # The whole list is read, since any release there hides those on the next index.
            links = links or self._links_on(index.below(self._project), index, is_whole=True)
        if self.silent:  # the next index may have a stranger's package of that name
            raise self._failure(self.silent[0])
        for index in [] if links else settings.indexes:
            links += self._links_on(index.below(self._project), index)
        for page in settings.find_links:
            links += self._links_on(page, page)
        if self.silent and not (self._has_answer or links):
            raise self._failure(f"the package index cannot be reached: {self.silent[0]}")
        return links

    def _links_on(self, page: Url, location: Url, is_whole: bool = False) -> list[WheelLink]:
        try:
            files = self._files_on(page, None if is_whole else self._version)
        except (OSError, ValueError) as error:
            self._pass_over(page, location, error)
            return []
        self._has_answer |= not page.path
        if self._machine and not is_whole:
            files = [file for file in files if _may_suit(file["url"], self._machine)]
        settings = self._settings.with_logins([location])
        details: dict[str, Any] = {"settings": settings, "is_public": is_public(page)}
        return [link._replace(**details) for link in links_among(files, self._project)]

    def _files_on(self, page: Url, version: Version | None) -> list[File]:
        if version and is_public(page):
            return remembered_files_on(page, self._settings, version, self._is_fresh)
        return files_on(page, self._settings, version)

    def _pass_over(self, page: Url, location: Url, error: Exception) -> None:
        """Note why a page was not read, or raise if the other indexes cannot stand in for it."""
        from abicheck.inputs.http import FetchError
        from abicheck.inputs.logins import login_for

        if not isinstance(error, FetchError):
            self.silent.append(f"{page} gave no list of files")
            return
        is_busy = error.status and error.pause is not None
        is_refused = error.status == 401 or (
            error.status == 403 and login_for(page, self._settings)
        )
        if is_busy or is_refused:
            raise self._failure(f"{page} gave {error}") from error
        is_extra = location in self._settings.indexes[1:]
        self._has_answer |= error.status in _ABSENT or (error.status == 403 and is_extra)
        if error.status not in _ABSENT:
            self.silent.append(f"{page} gave {error}")

    def _failure(self, cause: str) -> AbicheckError:
        return AbicheckError(f"{self._project}: could not download: {cause}")


def _may_suit(file: Url, machine: str) -> bool:
    """Whether a file is no wheel, or one with a platform tag for a machine."""
    name = file.reveal().partition("?")[0].rpartition("-")[2]
    if not name.endswith(".whl"):
        return True
    return any(tag == "any" or _target_of(machine).is_named_by(tag) for tag in name[:-4].split("."))


@cache
def _target_of(machine: str) -> TargetPython:
    return target_of(None, machine)
