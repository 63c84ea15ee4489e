"""The thing being checked, wherever it came from."""

import os
import re
from dataclasses import dataclass, field

from abicheck.elf.image import MAGIC, Buffer
from abicheck.elf.shared_object import SharedObject
from abicheck.errors import AbicheckError

HEAD_BYTES = 256
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$")
_LINKER_SCRIPT = re.compile(rb"\s*(/\*|(INPUT|GROUP|OUTPUT_FORMAT)\s*\()")
_OTHER_SYSTEMS = {b"\xcf\xfa\xed\xfe": "macOS", b"\xca\xfe\xba\xbe": "macOS", b"MZ": "Windows"}


@dataclass(frozen=True)
class Metadata:
    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Library:
    path: str  # as reports show it
    location: str  # absolute, or relative to the site-packages that a wheel will be installed in
    elf: SharedObject


@dataclass
class Artifact:
    label: str
    metadata: Metadata = Metadata()
    libraries: list[Library] = field(default_factory=list)
    # By path. Kept rather than raised, so that a project can exclude a file that it knows is odd.
    unreadable: dict[str, str] = field(default_factory=dict)
    is_packaged: bool = False  # a wheel or an installed distribution, not loose files

    def add(self, path: str, location: str, data: Buffer) -> None:
        """Take in a file that `looks_native`."""
        name = self.label if path == self.label else f"{self.label}: {path}"
        try:
            elf = _open_library(data, name)
        except AbicheckError as error:
            self.unreadable[path] = str(error)
        else:
            if elf:
                self.libraries.append(Library(path, location, elf))


def has_library_name(path: str) -> bool:
    return bool(_LIBRARY_NAME.search(path))


def looks_native(path: str, head: bytes) -> bool:
    """Whether a file is ELF, or ought to be: a `.so` that is not ELF is damaged, not absent."""
    if head.startswith(MAGIC):
        return True
    is_shared_object = has_library_name(path) and ".so" in os.path.basename(path)
    return is_shared_object and not _LINKER_SCRIPT.match(head)


def _open_library(data: Buffer, name: str) -> SharedObject | None:
    if not len(data):
        raise AbicheckError(f"{name}: the file is empty")
    if data[:4] != MAGIC:
        for magic, system in _OTHER_SYSTEMS.items():
            if data[: len(magic)] == magic:
                raise AbicheckError(f"{name}: {system} libraries are not supported, only Linux")
        raise AbicheckError(f"{name}: not an ELF library")
    elf = SharedObject(data, name)
    if elf.is_device_code:
        return None
    if not elf.is_library:
        if has_library_name(name):
            raise AbicheckError(f"{name}: an ELF file, but not a shared library")
        return None
    if elf.readable:
        if not elf.tags and not has_library_name(name):
            return None  # separate debug information
        _ = elf.linkage, elf.symbols.imports  # damage must show now, not halfway through a check
    return elf
