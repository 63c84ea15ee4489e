"""Tells a file's format, and opens it as a `Binary`."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from abicheck.binary.elf.constants import MAGIC
from abicheck.binary.elf.image import ElfImage
from abicheck.binary.elf.library import ElfLibrary
from abicheck.binary.files import Buffer, read_file
from abicheck.binary.macho.constants import FAT_SLICE, MAGIC_32, MAGIC_64
from abicheck.binary.model import Binary
from abicheck.binary.pe.image import is_pe
from abicheck.errors import AbicheckError

if TYPE_CHECKING:
    from abicheck.binary.pe.library import PeLibrary

HEAD_BYTES = 256  # enough to tell a format by
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dylib|(?i:dll|pyd))$")
_LINKER_SCRIPT = re.compile(rb"\s*/\* GNU ld script|(?s:.*\*/)?\s*(INPUT|GROUP|OUTPUT_FORMAT)\s*\(")
_LINK_TARGET = re.compile(rb"[^\s\0]+\.(so(\.\d+)*|dylib)")
WINDOWS_SUFFIXES = (".dll", ".pyd")
_MOST_SLICES = 16
_ELF_SHARED, _ELF_INTERPRETER = b"\3\0", b"\3\0\0\0"  # ET_DYN and PT_INTERP
_SECOND_SEGMENT = 64 + 56  # the offset of its header, in a 64-bit file
_SMALLEST_LIBRARY = 1024  # bytes: its headers and tables alone take more
# The suffixes that tell another type of file, and are common in packages
_OTHER_TYPES = (
    ".py", ".pyc", ".pyi", ".pyx", ".pxd", ".ipynb", ".proto", ".js", ".map", ".css", ".html",
    ".h", ".hpp", ".cuh", ".inc", ".inl", ".c", ".cc", ".cpp", ".cu", ".f90", ".td", ".cmake",
    ".txt", ".md", ".rst", ".json", ".yaml", ".yml", ".toml", ".xml", ".csv", ".po", ".mo",
    ".png", ".jpg", ".gif", ".svg", ".pdf", ".ttf", ".woff", ".woff2", ".afm", ".wav",
    ".gz", ".zip", ".jar", ".npy", ".npz", ".mat", ".a", ".lib", ".exe",
)  # fmt: skip


def has_library_name(path: str) -> bool:
    """Whether a path ends as a shared library's does: .so, .so.1, .dylib, .dll or .pyd."""
    return bool(_LIBRARY_NAME.search(path))


def may_be_renamed_library(path: str, size: int | None) -> bool:
    """Whether a file may be a library although it is not named like one.

    Packages have too many files to open each, so a common suffix, such as .py, is believed.
    """
    is_too_small = size is not None and size < _SMALLEST_LIBRARY
    if is_too_small or path.lower().endswith(_OTHER_TYPES):
        return False
    return not has_library_name(path)


def is_compiled(head: bytes) -> bool:
    """Whether a file's first bytes are those of ELF, Mach-O or PE."""
    return head.startswith(MAGIC) or _is_macho(head) or is_pe(head)


def starts_like_library(head: bytes) -> bool:
    """Whether a file's first bytes are compiled code, and not an ELF program or object file."""
    if not head.startswith(MAGIC):
        return is_compiled(head)
    # A program that can be loaded anywhere has a library's type, and then names its interpreter.
    return head[16:18] == _ELF_SHARED and head[_SECOND_SEGMENT:][:4] != _ELF_INTERPRETER


def _is_macho(head: bytes) -> bool:
    # A Java class starts as a universal file does, with 45 or more in place of the count of slices.
    is_universal = head[:4] in FAT_SLICE and int.from_bytes(head[4:8], "big") <= _MOST_SLICES
    return is_universal or head[:4] in (MAGIC_64, MAGIC_32)


def may_be_library(path: str, head: bytes) -> bool:
    """Whether a file is compiled, or ought to be: a `.so` that is not is damaged, not absent."""
    is_for_linker = os.path.basename(path).startswith("lib") and _LINKER_SCRIPT.match(head)
    return is_compiled(head) or (has_library_name(path) and not is_for_linker)


def has_names_near_start(head: bytes) -> bool:
    """Whether a library's table of names is where its linker put it, before the code and the data.

    patchelf moves it into a segment of its own at the end.
    """
    try:
        loads = ElfImage(head, "").loads
    except AbicheckError:
        return False
    last = max(loads, key=lambda segment: segment.offset, default=None)
    return bool(last and last.memory_size > last.size)  # a linker's last segment ends with .bss


def is_flattened_link(data: Buffer) -> bool:
    """Whether a file holds only the path of a library, in place of a symbolic link to it.

    Installers write a wheel's symbolic link as a text file that holds its target.
    """
    return len(data) < HEAD_BYTES and bool(_LINK_TARGET.fullmatch(data))


def open_binary(data: Buffer, name: str, tags: Sequence[tuple[int, int]] = ()) -> Binary:
    """Open a library or a program. `tags` stand for the dynamic segment of a file's mere head."""
    if is_pe(data[:HEAD_BYTES]):
        return _open_pe(data, name)
    if _is_macho(data[:HEAD_BYTES]):
        libraries = _open_macho(data, name)
        if libraries:
            return libraries[0]
    return ElfLibrary(data, name, tags)


def read_binary(path: str | os.PathLike[str]) -> Binary:
    """Open the library or program at a path."""
    return open_binary(read_file(path), os.fspath(path))


def open_slices(data: Buffer, name: str) -> list[Binary]:
    """Open a file that `may_be_library`, as one library for each processor in it.

    There is none if it is something else, such as a program.
    """
    if not len(data):
        raise AbicheckError(f"{name}: the file is empty")
    if _is_macho(data[:HEAD_BYTES]):
        found = _open_macho(data, name)
    elif is_pe(data[:HEAD_BYTES]):
        found = _open_dll(data, name)
    elif is_compiled(data[:HEAD_BYTES]):
        found = _open_elf(data, name)
    else:
        raise AbicheckError(f"{name}: not an ELF library, nor one of macOS or Windows")
    for library in found:
        if library.is_readable:
            # Damage must show now, not halfway through a check.
            _ = library.linkage, library.symbols.imports, library.requirements
    return found


def file_version(data: Buffer, name: str) -> tuple[int, ...]:
    """Return the version that a Windows library states, or () if it states none."""
    if not is_pe(data[:HEAD_BYTES]):
        return ()
    return _open_pe(data, name).file_version


def _open_pe(data: Buffer, name: str) -> "PeLibrary":
    """Open a PE file, be it a DLL or a program."""
    from abicheck.binary.pe.library import PeLibrary

    return PeLibrary(data, name)


def _open_dll(data: Buffer, name: str) -> list[Binary]:
    """Return a PE file as a list of one DLL, or [] for a program not named like a library."""
    file = _open_pe(data, name)
    if file.is_library:
        return [file]
    if has_library_name(name):
        raise AbicheckError(f"{name}: a Windows program, but not a library")
    return []


def _open_macho(data: Buffer, name: str) -> list[Binary]:
    """Return the slices of a Mach-O file that are libraries, the 64-bit ones first."""
    from abicheck.binary.macho.image import slices
    from abicheck.binary.macho.library import MachOLibrary

    libraries: list[Binary] = []
    for start, end in slices(data, name):
        file = MachOLibrary(data, name, start, end)
        if file.is_library:
            libraries.append(file)
    if has_library_name(name) and not libraries:
        raise AbicheckError(f"{name}: a Mach-O file, but not a shared library")
    return sorted(libraries, key=lambda library: not library.is_readable)


def _open_elf(data: Buffer, name: str) -> list[Binary]:
    """Return an ELF file as a list of one library, or [] for a program, GPU code or debug file."""
    elf = ElfLibrary(data, name)
    if elf.is_device_code:
        return []
    if not elf.is_library:
        if has_library_name(name):
            raise AbicheckError(f"{name}: an ELF file, but not a shared library")
        return []
    is_debug_file = elf.is_readable and not has_library_name(name) and not elf.tags
    return [] if is_debug_file else [elf]
