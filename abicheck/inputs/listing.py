"""Lists a project's files, through the Simple repository API of the user's indexes."""

import io
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from abicheck import limits
from abicheck.errors import AbicheckError
from abicheck.inputs.index_settings import (
    PUBLIC_INDEX,
    index_settings,
    local_path,
    without_password,
)
from abicheck.platforms.target import Wheels, in_order, pythons_of, tags_of, target_of
from abicheck.util import progress

if TYPE_CHECKING:
    from abicheck.inputs.http import Client

# A release's C++ side is the same for every Python, so any that has a wheel will do.
_PYTHONS = ("3.11", "3.8", "3.13", "3.10", "3.12", "3.9", "3.7", "3.14")
_ABSENT = (404, 410)


class WheelLink(NamedTuple):
    url: str
    version: Version
    wheels: Wheels  # of this one file, and empty if it is an sdist
    sha256: str = ""
    is_yanked: bool = False

    @property
    def file_name(self) -> str:
        return _file_name(self.url)

    @property
    def path(self) -> Path | None:
        """The file's path, if it is on this machine."""
        return _path_of(self.url)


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


def listing(name: str, locations: Mapping[str, str] | None = None) -> ProjectWheels:
    """An index that is down or refuses is passed over, as pip does, if another one answers.

    `locations` are pip's options for where to look, in place of the user's.
    """
    from abicheck.inputs.http import Client

    settings, project = index_settings().overridden(locations or {}), canonicalize_name(name)
    with Client(settings) as client, progress.task(f"Listing the releases of {name}"):
        reader = _PageReader(client, project)
        pages = (_project_page(index, project) for index in settings.preferred_indexes)
        links = next(filter(None, map(reader.links, pages)), [])
        if reader.silent:  # the next index may have a stranger's package of that name
            raise AbicheckError(f"{name}: could not download: {reader.silent[0]}")
        pooled = [] if links else [_project_page(index, project) for index in settings.indexes]
        for page in (*pooled, *map(_as_url, settings.words("find-links"))):
            links += reader.links(page)
    if reader.silent and not (reader.has_answer or links):
        cause = f"the package index cannot be reached: {reader.silent[0]}"
        raise AbicheckError(f"{name}: could not download: {cause}")
    sdists = [link for link in links if not link.wheels]
    return ProjectWheels([link for link in links if link.wheels], reader.silent, sdists)


class _PageReader:
    def __init__(self, client: "Client", project: str) -> None:
        self._client, self._project = client, project
        self.silent: list[str] = []
        self.has_answer = False

    def links(self, url: str) -> list[WheelLink]:
        from abicheck.inputs.http import FetchError

        shown = without_password(url)
        try:
            return list(self._links(url))
        except FetchError as error:
            if error.status and error.pause is not None:  # only busy: it has what the others lack
                cause = f"could not download: {shown} gave {error}"
                raise AbicheckError(f"{self._project}: {cause}") from error
            self.has_answer |= error.status in _ABSENT
            self.silent += [] if error.status in _ABSENT else [f"{shown} gave {error}"]
        except (OSError, ValueError):
            self.silent.append(f"{shown} gave no list of files")
        return []

    def _links(self, url: str) -> Iterator[WheelLink]:
        path = _path_of(url)
        if _file_name(url).endswith(".whl"):
            return file_links([{"url": url}], url, self._project)
        if not path:
            return self._fetched(url)
        page = path / "index.html" if url.endswith("/") and path.is_dir() else path
        if page.is_file():
            return links_in(page.read_text(errors="replace"), "text/html", url, self._project)
        files = [{"url": file.as_uri()} for file in sorted(path.glob("*"))]
        return file_links(files, url, self._project)

    def _fetched(self, url: str) -> Iterator[WheelLink]:
        from mousebender.simple import ACCEPT_SUPPORTED

        body = io.BytesIO()
        answer = self._client.fetch(url, body, limits.PAGE_BYTES, {"Accept": ACCEPT_SUPPORTED})
        self.has_answer = True
        text = body.getvalue()[: body.tell()].decode(errors="replace")
        return links_in(text, answer.headers.get("Content-Type", ""), answer.url, self._project)


def links_in(page: str, content_type: str, url: str, project: str) -> Iterator[WheelLink]:
    """Read a project's page, in HTML or JSON. Raises `ValueError` if it is neither."""
    from mousebender import simple

    try:
        details = simple.parse_project_details(page, content_type.partition(";")[0], project)
        yield from file_links(details["files"], url, project)
    except Exception as error:  # whatever a parser makes of a page that is not what it says
        raise ValueError(f"{url}: not a list of files") from error


def file_links(files: Iterable[Any], page: str, project: str) -> Iterator[WheelLink]:
    """Read files as the Simple API's JSON lists them. Their URLs may be relative to `page`."""
    is_local = bool(_path_of(page))
    for file in files:
        with suppress(ValueError):
            url = file["url"].partition("#")[0]
            url = url if url.startswith(("https://", "http://")) else urljoin(page, url)
            name, version, wheels = _described(_file_name(url), file.get("requires-python") or "")
            # A server has no business with this machine's files.
            if name == project and (is_local or not _path_of(url)):
                digest = str(file.get("hashes", {}).get("sha256", "")).lower()
                yield WheelLink(url, version, wheels, digest, bool(file.get("yanked")))


def _described(file_name: str, requires_python: str) -> tuple[str, Version, Wheels]:
    """Raises `ValueError` unless it is an sdist, or a wheel that CPython 3 can install."""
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


def _project_page(index: str, project: str) -> str:
    if index == PUBLIC_INDEX:
        from pip._internal.models.index import PyPI

        index = PyPI.simple_url
    return f"{_as_url(index).rstrip('/')}/{project}/"


def _as_url(location: str) -> str:
    return location if "://" in location else Path(local_path(location)).as_uri()


def _path_of(url: str) -> Path | None:
    address = urlsplit(url)
    return Path(unquote(address.path)) if address.scheme == "file" else None


def _file_name(url: str) -> str:
    return os.path.basename(unquote(urlsplit(url).path))
