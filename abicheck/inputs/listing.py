"""Lists a project's files, through the Simple repository API of the user's indexes."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from abicheck import limits
from abicheck.errors import AbicheckError
from abicheck.inputs.index_settings import (
    IndexSettings,
    index_settings,
)
from abicheck.platforms.target import Wheels, in_order, pythons_of, tags_of, target_of
from abicheck.urls import Url
from abicheck.util import progress
from abicheck.util.files import read_regular

if TYPE_CHECKING:
    from abicheck.inputs.http import Client

# A release's C++ side is the same for every Python, so any that has a wheel will do.
_PYTHONS = ("3.11", "3.8", "3.13", "3.10", "3.12", "3.9", "3.7", "3.14")
_ABSENT = (404, 410)


class WheelLink(NamedTuple):
    url: Url
    version: Version
    wheels: Wheels  # of this one file, and empty if it is an sdist
    sha256: str = ""
    is_yanked: bool = False
    settings: IndexSettings | None = None  # to fetch it with, if not the usual ones

    @property
    def file_name(self) -> str:
        return self.url.file_name

    @property
    def path(self) -> Path | None:
        """The file's path, if it is on this machine."""
        return self.url.path


class ProjectWheels(NamedTuple):
    """A project's wheels for every Python and platform."""

    links: list[WheelLink]
    index_errors: list[str]  # why each of those that did not answer did not
    sdists: Sequence[WheelLink] = ()

    def versions(self, machine: str, prereleases: bool = False) -> list[Version]:
        """List the versions that have a wheel for a machine and were not yanked, oldest first."""
        found = {link.version for link, _ in self._for(machine, _PYTHONS) if not link.is_yanked}
        return sorted(version for version in found if prereleases or not version.is_prerelease)

    def best(self, wanted: SpecifierSet, machine: str, python: str | None) -> WheelLink | None:
        """Choose as pip does: a yanked release has to be pinned, and a local copy comes first."""
        is_pinned = any(c.operator in ("==", "===") and "*" not in c.version for c in wanted)
        every = self._for(machine, [python] if python else _PYTHONS)
        usable = [(link, rank) for link, rank in every if is_pinned or not link.is_yanked]
        versions = list(wanted.filter({link.version for link, _ in usable}))
        newest, tags = max(versions, default=None), tags_of(machine)

        def preference(link: WheelLink, rank: int) -> tuple[bool, int, int, bool]:
            tag = min((tags.index(tag) for tag in link.wheels if tag in tags), default=len(tags))
            return link.is_yanked, rank, tag, not link.path

        ranked = [each for each in usable if each[0].version == newest]
        return min(ranked, key=lambda each: preference(*each))[0] if ranked else None

    def releases(self) -> dict[Version, Wheels]:
        """Map each final version that was not yanked to its wheels, oldest first."""
        found: dict[Version, dict[str, list[str]]] = defaultdict(dict)
        for link in (x for x in self.links if not (x.version.is_prerelease or x.is_yanked)):
            wheels = found[link.version]
            for tag, pythons in link.wheels.items():
                wheels[tag] = in_order([*wheels.get(tag, []), *pythons])
        return {version: dict(sorted(found[version].items())) for version in sorted(found)}

    def _for(self, machine: str, choices: Iterable[str]) -> Iterator[tuple[WheelLink, int]]:
        """Yield each with the rank of the first of these Pythons that it is for."""
        target = replace(target_of(None, machine), glibc_minor=None)
        for link in self.links:
            pythons = target.pythons(link.wheels)
            if ranks := [rank for rank, python in enumerate(choices) if python in pythons]:
                yield link, ranks[0]


def listing(name: str, settings: IndexSettings | None = None) -> ProjectWheels:
    """List a project's files. As pip does, pass over an index that is down if another answers."""
    from abicheck.inputs.http import Client

    settings, project = settings or index_settings(), canonicalize_name(name)
    with Client(settings) as client, progress.task(f"Listing the releases of {name}"):
        reader = _PageReader(client, project)
        pages = (index.below(project) for index in settings.preferred_indexes)
        links = next(filter(None, map(reader.links, pages)), [])
        if reader.silent:  # the next index may have a stranger's package of that name
            raise AbicheckError(f"{name}: could not download: {reader.silent[0]}")
        pooled = [] if links else [index.below(project) for index in settings.indexes]
        for page in (*pooled, *settings.find_links):
            links += reader.links(page)
    if reader.silent and not (reader.has_answer or links):
        cause = f"the package index cannot be reached: {reader.silent[0]}"
        raise AbicheckError(f"{name}: could not download: {cause}")
    links = [link._replace(settings=settings) for link in links]
    sdists = [link for link in links if not link.wheels]
    return ProjectWheels([link for link in links if link.wheels], reader.silent, sdists)


class _PageReader:
    def __init__(self, client: "Client", project: str) -> None:
        self._client, self._project = client, project
        self.silent: list[str] = []
        self.has_answer = False

    def links(self, url: Url) -> list[WheelLink]:
        from abicheck.inputs.http import FetchError

        try:
            return list(self._links(url))
        except FetchError as error:
            if error.status and error.pause is not None:  # only busy: it has what the others lack
                cause = f"could not download: {url} gave {error}"
                raise AbicheckError(f"{self._project}: {cause}") from error
            self.has_answer |= error.status in _ABSENT
            self.silent += [] if error.status in _ABSENT else [f"{url} gave {error}"]
        except (OSError, ValueError):
            self.silent.append(f"{url} gave no list of files")
        return []

    def _links(self, url: Url) -> Iterator[WheelLink]:
        if url.file_name.endswith(".whl"):
            return file_links([{"url": ""}], url, self._project)
        if not url.path:
            return self._fetched(url)
        page = url.path if url.file_name else url.path / "index.html"
        if page.is_file():
            text = read_regular(page, limits.PAGE_BYTES).decode(errors="replace")
            return links_in(text, "text/html", url, self._project)
        files = [{"url": file.as_uri()} for file in sorted(url.path.glob("*"))]
        return file_links(files, url, self._project)

    def _fetched(self, url: Url) -> Iterator[WheelLink]:
        from mousebender.simple import ACCEPT_SUPPORTED

        body = io.BytesIO()
        answer = self._client.fetch(url, body, limits.PAGE_BYTES, {"Accept": ACCEPT_SUPPORTED})
        self.has_answer = True
        text = body.getvalue()[: body.tell()].decode(errors="replace")
        return links_in(text, answer.headers.get("Content-Type", ""), answer.url, self._project)


def links_in(page: str, content_type: str, url: Url, project: str) -> Iterator[WheelLink]:
    """Read a project's page, in HTML or JSON. Raises `ValueError` if it is neither."""
    from mousebender import simple

    try:
        details = simple.parse_project_details(page, content_type.partition(";")[0], project)
        yield from file_links(details["files"], url, project)
    except Exception as error:  # whatever a parser makes of a page that is not what it says
        raise ValueError(f"{url}: not a list of files") from error


def file_links(files: Iterable[Any], page: Url, project: str) -> Iterator[WheelLink]:
    """Read files as the Simple API's JSON lists them. Their URLs may be relative to `page`."""
    page = page.without_login()  # which the settings give for each request
    for file in files:
        with suppress(ValueError):
            url = page.join(file["url"])
            name, version, wheels = describe_file(url.file_name, file.get("requires-python") or "")
            # A server has no business with this machine's files.
            if name == project and (page.scheme == "file" or url.scheme != "file"):
                digest = str(file.get("hashes", {}).get("sha256", "")).lower()
                yield WheelLink(url, version, wheels, digest, bool(file.get("yanked")))


def describe_file(file_name: str, requires_python: str = "") -> tuple[str, Version, Wheels]:
    """Return the project, version and platforms in the name of an sdist or a wheel.

    Raises `ValueError` for any other file, and for a wheel that CPython 3 cannot install.
    """
    if not file_name.endswith(".whl"):
        return (*parse_sdist_filename(file_name), {})
    name, version, _, tags = parse_wheel_filename(file_name)
    if not (wheels := _wheels(tags, requires_python)):
        raise ValueError(file_name)
    return name, version, wheels


@lru_cache(maxsize=1024)
def _wheels(tags: frozenset[Tag], requires_python: str) -> Wheels:
    """A project's thousands of files have few different tags, and share the result."""
    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:  # which pip ignores
        allowed = SpecifierSet()
    wheels: dict[str, list[str]] = {}
    for tag in tags:
        if tag.interpreter.startswith(("cp3", "py3")) and not tag.abi.endswith("t"):
            pythons = pythons_of([f"{tag.interpreter}-{tag.abi}"])
            wheels.setdefault(tag.platform, []).extend(x for x in pythons if f"{x}.99" in allowed)
    return wheels
