"""Looks into a package that has only sources, without building it."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, cast

import backports.tarfile as tarfile

from abicheck import limits
from abicheck.analysis import extension
from abicheck.binary.formats import (
    HEAD_BYTES,
    has_library_name,
    may_be_renamed_library,
    starts_like_library,
)
from abicheck.errors import AbicheckError, reason
from abicheck.inputs.projects.metadata import (
    SourceMetadata,
    describes_project,
    metadata_of_folder,
    source_metadata,
)
from abicheck.sources.items import Survey
from abicheck.util.files import open_regular
from abicheck.util.walk import walk

_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".h", ".hh", ".hpp", ".cuh",
                    ".pyx", ".pxd", ".rs", ".mm")  # fmt: skip
_NOT_SOURCES = ("build", "node_modules", "abicheck-out", "__pycache__")


def look_into_folder(folder: Path) -> Survey:
    """Survey a folder of sources: what it requires, and its first file that uses TensorFlow."""
    suspect = ""
    try:
        for name, content in _native_files_in(folder):
            if _is_suspect(name, content):
                suspect = name
                break
    except OSError as error:
        raise AbicheckError(f"{error.filename}: {reason(error)}") from error
    return _survey(suspect, metadata_of_folder(folder))


def look_into_sdist(sdist: Path, label: str) -> Survey:
    """Survey an sdist: what it requires, and its first file that uses TensorFlow."""
    suspect = ""
    project_files = {}
    try:
        members = _zip_members(sdist) if zipfile.is_zipfile(sdist) else _tar_members(sdist)
        for path, content in members:
            if describes_project(_path_in_project(path)):
                project_files[_path_in_project(path)] = content
            elif not suspect and _is_suspect(path, content):
                suspect = _path_in_project(path)
    except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        raise AbicheckError(f"{label}: {sdist.name} cannot be read: {reason(error)}") from error
    return _survey(suspect, source_metadata(project_files, is_sdist=True))


def _survey(suspect: str, metadata: SourceMetadata) -> Survey:
    """Return the survey of sources that have this suspect file and this metadata."""
    requires = None
    if metadata.requires is not None:
        requires = metadata.requires_dist()
    return Survey(suspect, requires, metadata.has_unread_extras)


def _is_suspect(name: str, content: bytes) -> bool:
    """Whether a library may be an extension, or a source file may build one."""
    if has_library_name(name) or starts_like_library(content[:HEAD_BYTES]):
        return extension.may_be_part_of_extension(content)
    return extension.may_build_extension(content)


def _path_in_project(path: str) -> str:
    """Drop the folder that an sdist has all its files in."""
    return path.removeprefix("./").split("/", 1)[-1]


def _native_content(name: str, size: int, opener: Callable[[], IO[bytes]]) -> bytes | None:
    """Return a file's content if it is a library, or source code that is compiled."""
    is_named_so = name.lower().endswith(_NATIVE_SUFFIXES) or has_library_name(name)
    if not (is_named_so or may_be_renamed_library(name, size)):
        return None
    with opener() as file:
        head = file.read(HEAD_BYTES)
        if is_named_so or starts_like_library(head):
            return head + file.read(limits.NATIVE_FILE_BYTES)
    return None


def _wanted_content(name: str, size: int, opener: Callable[[], IO[bytes]]) -> bytes | None:
    """Return the content of an sdist's member if it is native, or describes the project."""
    if describes_project(_path_in_project(name)):
        with opener() as file:
            return file.read(limits.NATIVE_FILE_BYTES)
    return _native_content(name, size, opener)


def _native_files_in(top: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each native file, outside builds and environments."""
    for parent, folders, names in walk(top):
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = [
            name for name in folders if not (name.startswith(".") or name in _NOT_SOURCES)
        ]
        for name in names:
            path = Path(parent, name)
            if not path.is_file():
                continue
            if content := _native_content(name, path.stat().st_size, partial(open_regular, path)):
                yield os.path.relpath(path, top), content


def _zip_members(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each member of a zipped sdist that has to be read."""
    with open_regular(path) as file, zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            opener = partial(archive.open, member)
            if (content := _wanted_content(member.filename, member.file_size, opener)) is not None:
                yield member.filename, content


def _tar_members(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each member of a tarred sdist that has to be read."""
    with open_regular(path) as file, tarfile.open(fileobj=file) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            opener = cast(Callable[[], IO[bytes]], partial(archive.extractfile, member))
            if (content := _wanted_content(member.name, member.size, opener)) is not None:
                yield member.name, content
