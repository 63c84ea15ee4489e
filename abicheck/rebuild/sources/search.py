"""Looks for the sources of a release: around its wheel, in its sdist and in its repository."""

from collections.abc import Iterable, Iterator
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.utils import canonicalize_version
from packaging.version import Version

from abicheck.binary.files import digest_of, read_file
from abicheck.db import catalogue
from abicheck.errors import AbicheckError
from abicheck.inputs.installed import file_reader
from abicheck.inputs.metadata import source_links
from abicheck.inputs.origin import BAZEL_FILES, project_around, stated_versions, states_name
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources import git, sdist
from abicheck.rebuild.sources.tree import SourceTree, op_sources
from abicheck.rebuild.sources.wanted import ReleaseToMend
from abicheck.urls import Url

_IDENTITY = ("Summary", "Author", "Author-email", "Home-page")


class SourceSearch:
    """Looks for a release's sources, and keeps in `looked` the places that had none."""

    def __init__(self, release: ReleaseToMend, request: Request) -> None:
        self._release, self._request = release, request
        self._metadata_file = release.metadata_file
        self.looked: list[str] = []

    def folders(self) -> Iterator[Path]:
        """Yield each folder that has the release's sources, with an op among them."""
        named = self._request.repository
        places = self._in_repositories([named]) if named else self._everywhere()
        for where, folder in places:
            # A wheel may have been packed from finished libraries, and its sdist with it.
            if op_sources(SourceTree(folder)):
                self._request.announce(f"Sources of {self._release}: {where}")
                yield folder
            else:
                self.looked.append(f"{where}, which has no op's source")

    def _everywhere(self) -> Iterator[tuple[str, Path]]:
        """Yield a description and a folder for the local project, the sdist and each repository."""
        yield from self._around_local_wheel()
        try:
            yield from self._sdist()
        except AbicheckError as error:
            self.looked.append(f"the package index ({error})")
        repositories = self._linked_repositories()
        if not repositories:
            self.looked.append("its metadata, which names no repository")
        yield from self._in_repositories(repositories)

    def _around_local_wheel(self) -> Iterator[tuple[str, Path]]:
        """Yield the project that a local wheel lies in, unless it states another version."""
        release = self._release
        if not (release.is_local and release.wheel):
            return
        folder = project_around(release.wheel, release.name)
        if not folder:
            return
        where = f"{folder}, the project that the wheel lies in"
        stated = stated_versions(folder)
        if not stated or _is_among(release.version, stated):
            yield where, folder
        else:
            self.looked.append(f"{where}, which is at {stated[0]}")

    def _linked_repositories(self) -> list[Url]:
        """Return the repositories that the release's metadata and the catalogue link to."""
        links = list(source_links(self._metadata_file))
        if package := catalogue.package(self._release.name):
            links.append(package.repository)
        addresses = []
        for link in links:
            address = git.repository_at(link)
            if address and address not in addresses:
                addresses.append(address)
        return [Url(address) for address in addresses]

    def _sdist(self) -> Iterator[tuple[str, Path]]:
        """Yield a description and the unpacked folder of the release's sdist, if it has one."""
        link = sdist.link_to(self._release.listed, self._release.version)
        if not link:
            self.looked.append("the package index, which has no sdist of it")
            return
        folder = sdist.unpacked(sdist.downloaded(link))
        sdist_metadata = file_reader(folder)("PKG-INFO")
        if not self._is_of_this_wheel(sdist_metadata):
            self.looked.append(f"the index's {link.file_name}, which may be another author's")
            return
        self._metadata_file = self._metadata_file or sdist_metadata
        yield f"the sdist {link.file_name}", folder

    def _is_of_this_wheel(self, sdist_metadata: bytes) -> bool:
        """Whether an sdist on the index is by the same author as the wheel to mend.

        A private wheel's name may be a stranger's on the index, whose build must not run.
        """
        release = self._release
        if not (release.is_local and release.wheel):
            return True
        ours, digest = _identity(self._metadata_file), digest_of(read_file(release.wheel))
        is_listed = any(link.sha256 == digest for link in release.listed.links)
        return is_listed or (any(ours) and ours == _identity(sdist_metadata))

    def _in_repositories(self, locations: list[Url]) -> Iterator[tuple[str, Path]]:
        """Yield a description and a checkout for each repository that has the release.

        That is at the version's tag, or else at the head, if its packaging states the version.
        """
        release = self._release
        for location in locations:
            repository = git.Repository(location, self._request.conda)
            try:
                tag = repository.tag_of(release.name, release.version)
                if tag:
                    sources = repository.checkout(tag)
                    where = f"{location}, tag {tag.name}, commit {tag.commit[:12]}"
                    yield where, _project_in(sources, release) or sources
                    continue
                head = repository.head()
                if head and (folder := _project_in(repository.checkout(head), release)):
                    where = f"{location}, commit {head.commit[:12]}, which states that version"
                    yield where, folder
                else:
                    self.looked.append(f"{location}, which has no tag for {release.version}")
            except AbicheckError as error:
                self.looked.append(f"{location} ({error})")


def _project_in(sources: Path, release: ReleaseToMend) -> Path | None:
    """Find the folder of a repository whose packaging states the release's name and version."""
    entries = SourceTree(sources).entries
    files = [path for path in entries if path.name in ("setup.py", "pyproject.toml")]
    for file in sorted(files, key=lambda path: len(path.parts)):
        folder = sources / file.parent
        is_named = states_name(folder, release.name)
        stated = stated_versions(folder)
        if is_named and _is_among(release.version, stated):
            # Build from the root if that is a Bazel workspace, or if this folder has no op.
            is_workspace = any((sources / name).exists() for name in BAZEL_FILES)
            if op_sources(SourceTree(folder)) and not is_workspace:
                return folder
            return sources
    return None


def _is_among(version: Version, stated: Iterable[str]) -> bool:
    """Whether any stated version equals this one, however it is spelled."""
    return canonicalize_version(version) in map(canonicalize_version, stated)


def _identity(metadata_file: bytes) -> list[str]:
    """Return the summary, author, email and home page that a metadata file gives."""
    headers = BytesHeaderParser().parsebytes(metadata_file)
    return [str(headers.get(key, "")).replace("UNKNOWN", "").strip() for key in _IDENTITY]
