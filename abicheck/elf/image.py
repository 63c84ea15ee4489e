"""The container: headers, segments, sections and dynamic tags, with every read bounds-checked."""

import mmap
import os
import stat
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

from abicheck.errors import AbicheckError, reason

MAGIC = b"\x7fELF"
Buffer = bytes | mmap.mmap
# A mapping holds a file descriptor, so only large files get one.
MAP_THRESHOLD = 1 << 20

_MACHINES = {3: "i686", 21: "ppc64le", 22: "s390x", 40: "armv7l", 62: "x86_64", 183: "aarch64",
             243: "riscv64"}  # fmt: skip
_NOT_PROCESSORS = (190, 224, 247)  # CUDA, AMD GPU and BPF code is data to the loader
_ET_DYN = 3
_PT_LOAD, _PT_DYNAMIC = 1, 2
_SHT_NOBITS = 8
_PF_X = 1


class ElfError(AbicheckError):
    """A file starts like ELF but is truncated or corrupt."""


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical: int
    size: int
    memory_size: int
    alignment: int


class Section(NamedTuple):
    address: int
    offset: int
    size: int


def map_file(file: IO[bytes]) -> Buffer:
    if os.fstat(file.fileno()).st_size >= MAP_THRESHOLD:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    file.seek(0)
    return file.read()


def read_file(path: str | os.PathLike[str]) -> Buffer:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise AbicheckError(f"{path}: not a regular file")
        with open(path, "rb") as file:
            return map_file(file)
    except OSError as error:
        raise AbicheckError(f"{path}: {reason(error)}") from error


class Image:
    """An ELF file. Only 64-bit little-endian files are read past their machine type."""

    def __init__(self, data: Buffer, name: str) -> None:
        self.data, self.name = data, name
        magic, word_size, byte_order = self.unpack("4sBB", 0)
        if magic != MAGIC or word_size not in (1, 2) or byte_order not in (1, 2):
            raise self.corrupt("bad ELF header")
        kind, machine = self.unpack("<HH" if byte_order == 1 else ">HH", 16)
        self.machine: str = _MACHINES.get(machine, f"machine {machine}")
        self.is_device_code = machine in _NOT_PROCESSORS
        self.is_dynamic: bool = kind == _ET_DYN
        self.readable: bool = (word_size, byte_order) == (2, 1)
        if not self.readable and self.machine in ("x86_64", "aarch64", "ppc64le"):
            self.machine += " (32-bit or big-endian)"
        self.segments = self._read_segments() if self.readable else []
        self.loads = [s for s in self.segments if s.kind == _PT_LOAD]
        self.code = [s for s in self.loads if s.flags & _PF_X]

    def corrupt(self, what: str) -> ElfError:
        return ElfError(f"{self.name}: truncated or corrupt library ({what})")

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        self._require(offset, struct.calcsize(layout))
        return struct.unpack_from(layout, self.data, offset)

    def view(self, offset: int, size: int) -> memoryview:
        self._require(offset, size)
        return memoryview(self.data)[offset : offset + size]

    def _require(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > len(self.data):
            raise self.corrupt("a table lies past the end of the file")

    def find_offset(self, address: int) -> int | None:
        for segment in self.loads:
            if 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        return None

    def offset(self, address: int) -> int:
        found = self.find_offset(address)
        if found is None:
            raise self.corrupt(f"address {address:#x} is in no segment")
        return found

    def is_code(self, address: int) -> bool:
        return any(0 <= address - s.address < s.size for s in self.code)

    def peek(self, address: int, size: int) -> bytes:
        """Up to `size` bytes at an address that may well be wrong: empty if nothing is there."""
        start = self.find_offset(address)
        return b"" if start is None else self.data[start : start + size]

    def text_at(self, address: int, longest: int = 2048) -> str:
        return self.peek(address, longest).partition(b"\0")[0].decode(errors="surrogateescape")

    def string_ending_at(self, address: int, longest: int = 1024) -> bytes:
        end = self.find_offset(address) or 0
        return self.data[max(0, end - longest) : end].rpartition(b"\0")[2]

    def find_constants(self, needle: bytes) -> Iterator[int]:
        """The addresses at which read-only data holds `needle`."""
        rodata = self.sections.get(".rodata")
        areas = [rodata] if rodata else [Section(s.address, s.offset, s.size) for s in self.loads]
        for address, start, size in areas:
            position = self.data.find(needle, start, start + size)
            while position >= 0:
                yield address + position - start
                position = self.data.find(needle, position + 1, start + size)

    def has_constant(self, needle: bytes) -> bool:
        return next(self.find_constants(needle), None) is not None

    def _read_segments(self) -> list[Segment]:
        table, entry_size, count = self.unpack("<Q14xHH", 32)
        if count and (entry_size != 56 or count > 256):
            raise self.corrupt("bad program headers")
        rows = struct.iter_unpack("<IIQQQQQQ", self.view(table, count * 56))
        segments = [Segment(*row) for row in rows]
        for segment in segments:
            if segment.kind in (_PT_LOAD, _PT_DYNAMIC) and segment.size:
                self._require(segment.offset, segment.size)
        return segments

    @cached_property
    def sections(self) -> dict[str, Section]:
        """Sections by name. The loader needs none, so a file may have had them removed."""
        if not self.readable:
            return {}
        table, entry_size, count, names_index = self.unpack("<Q10xHHH", 40)
        if not table or not count:
            return {}
        if entry_size != 64 or names_index >= count:
            raise self.corrupt("bad section headers")
        rows = list(struct.iter_unpack("<II8xQQQ24x", self.view(table, count * 64)))
        names, sections = rows[names_index][3], {}
        for name, kind, address, offset, size in rows:
            if kind != _SHT_NOBITS and offset + size <= len(self.data):
                text = self.data[names + name : names + name + 64].partition(b"\0")[0]
                sections[text.decode("latin-1")] = Section(address, offset, size)
        return sections

    @cached_property
    def dynamic(self) -> list[tuple[int, int]]:
        entries = []
        for segment in [s for s in self.segments if s.kind == _PT_DYNAMIC][:1]:
            table = self.view(segment.offset, min(segment.size // 16, 10_000) * 16)
            for tag, value in struct.iter_unpack("<QQ", table):
                if not tag:
                    break
                entries.append((tag, value))
        return entries

    @cached_property
    def tags(self) -> dict[int, int]:
        return dict(self.dynamic)
