"""Looks into a package that has only sources, without building it."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from backports import tarfile

from abicheck import limits
from abicheck.analysis import extension
from abicheck.binary.formats import has_library_name
from abicheck.errors import AbicheckError, reason
from abicheck.util.files import open_regular
from abicheck.util.walk import walk

_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".h", ".hh", ".hpp", ".cuh",
                    ".pyx", ".pxd", ".rs", ".mm")  # fmt: skip
_NOT_SOURCES = ("build", "node_modules", "abicheck-out", "__pycache__")


def file_for_tensorflow(package: Path) -> str:
    """Name a native source or a library that mentions TensorFlow, in an sdist or a folder.

    Returns "" if there is none, so that the package can hold no extension.
    """
    try:
        for name, content in _native_files(package):
            if has_library_name(name):
                is_marked = extension.may_be_part_of_extension(content)
            else:
                is_marked = extension.may_build_extension(content)
            if is_marked:
                return name
    except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        raise AbicheckError(f"{package.name}: cannot be read: {reason(error)}") from error
    return ""


def _native_files(package: Path) -> Iterator[tuple[str, bytes]]:
    if package.is_dir():
        return _in_folder(package)
    return _in_zip(package) if package.suffix == ".zip" else _in_tar(package)


def _is_native(name: str) -> bool:
    return name.lower().endswith(_NATIVE_SUFFIXES) or has_library_name(name)


def _in_folder(top: Path) -> Iterator[tuple[str, bytes]]:
    for parent, folders, names in walk(top):
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = [x for x in folders if not x.startswith(".") and x not in _NOT_SOURCES]
        for path in (Path(parent, name) for name in names if _is_native(name)):
            if path.is_file():
                with open_regular(path) as file:
                    yield os.path.relpath(path, top), file.read(limits.NATIVE_FILE_BYTES)


def _in_zip(path: Path) -> Iterator[tuple[str, bytes]]:
    with open_regular(path) as file, zipfile.ZipFile(file) as archive:
        for name in filter(_is_native, archive.namelist()):
            with archive.open(name) as member:
                yield name, member.read(limits.NATIVE_FILE_BYTES)


def _in_tar(path: Path) -> Iterator[tuple[str, bytes]]:
    with open_regular(path) as file, tarfile.open(fileobj=file) as archive:
        for member in archive:
            if member.isfile() and _is_native(member.name):
                yield member.name, archive.extractfile(member).read(limits.NATIVE_FILE_BYTES)
