"""The container: slices, load commands, segments and sections, with every read bounds-checked."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from abicheck.binary.files import Buffer
from abicheck.binary.macho import constants as macho
from abicheck.binary.macho.constants import Command, Stream
from abicheck.binary.model import MACOS_PREFIX, Architecture
from abicheck.errors import AbicheckError

_MOST_COMMANDS, _MOST_SEGMENTS, _MOST_SECTIONS = 10_000, 256, 255
_LONGEST_NUMBER = 70  # bits


class Segment(NamedTuple):
    address: int
    offset: int
    size: int


class Section(NamedTuple):
    name: str
    address: int
    size: int
    offset: int
    flags: int


def corrupt(name: str, what: str) -> AbicheckError:
    return AbicheckError(f"{name}: truncated or corrupt library ({what})")


def slices(data: Buffer, name: str) -> list[tuple[int, int]]:
    """Return where each processor's part of a file starts and ends."""
    layout = macho.FAT_SLICE.get(data[:4])
    if not layout:
        return [(0, len(data))]
    end = 8 + layout.size * int.from_bytes(data[4:8], "big")
    rows = layout.iter_unpack(data[8:end]) if 8 < end <= len(data) else ()
    found = [(start, start + size) for _, start, size in rows]
    if not found or any(end > len(data) for _, end in found):
        raise corrupt(name, "a slice lies past the end of the file")
    return found


class Cursor:
    """Reads a stream of bytes, variable-length numbers and strings. Its end is an IndexError."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def number(self, is_signed: bool = False) -> int:
        value = 0
        for shift in range(0, _LONGEST_NUMBER, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift) if is_signed and byte & 0x40 else value
        raise IndexError

    def string(self) -> bytes:
        start, end = self.position, self.data.find(b"\0", self.position)
        if end < 0:
            raise IndexError
        self.position = end + 1
        return self.data[start:end]


class MachOImage:
    """One slice. Offsets count from its start. Only a 64-bit one is read past its processor."""

    def __init__(self, data: Buffer, name: str, start: int, end: int) -> None:
        self.name, self._data, self._start, self.size = name, data, start, end - start
        magic = self.read(0, 4)
        if magic not in (macho.MAGIC_64, macho.MAGIC_32):
            raise self.corrupt("bad Mach-O header")
        processor, kind, count, size, self.flags = self.unpack(macho.HEADER, 0)
        self.is_library = kind in (macho.MH_DYLIB, macho.MH_BUNDLE)
        self.architecture = Architecture(MACOS_PREFIX + macho.PROCESSORS.get(processor, "other"))
        self.is_readable = magic == macho.MAGIC_64
        is_read = self.is_readable and self.is_library
        self.commands = list(self._read_commands(count, size)) if is_read else []
        self.segments: list[Segment] = []
        self.sections: list[Section] = []
        for body in self.commands_of(Command.SEGMENT_64):
            self._add_segment(body)
        self._code = [s for s in self.sections if s.flags & macho.S_ATTR_INSTRUCTIONS]
        self.base = next((s.address for s in self.segments if s.size and not s.offset), 0)

    def corrupt(self, what: str) -> AbicheckError:
        return corrupt(self.name, what)

    def view(self, offset: int, size: int) -> memoryview:
        if offset + size > self.size:
            raise self.corrupt("a table lies past the end of the file")
        return memoryview(self._data)[self._start + offset : self._start + offset + size]

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self.view(offset, size))

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        return layout.unpack(self.view(offset, layout.size))

    def commands_of(self, *kinds: Command) -> list[bytes]:
        return [body for kind, body in self.commands if kind in kinds]

    def fields(self, body: bytes, count: int) -> tuple[int, ...]:
        """A command's first words, after its kind and its size."""
        if len(body) < 8 + 4 * count:
            raise self.corrupt("a load command is too short")
        return struct.unpack_from(f"<{count}I", body, 8)

    def path_in(self, body: bytes) -> str:
        return body[self.fields(body, 1)[0] :].partition(b"\0")[0].decode(errors="surrogateescape")

    def table(self, kind: Command) -> bytes:
        bodies = self.commands_of(kind)
        return self.read(*self.fields(bodies[0], 2)) if bodies else b""

    def stream(self, stream: Stream) -> bytes:
        bodies = self.commands_of(Command.DYLD_INFO, Command.DYLD_INFO_ONLY)
        return self.read(*self.fields(bodies[0], 2 * stream + 2)[-2:]) if bodies else b""

    def is_code(self, address: int) -> bool:
        return any(0 <= address - s.address < s.size for s in self._code)

    def peek(self, address: int, size: int) -> bytes:
        for segment in self.segments:
            if 0 <= (step := address - segment.address) < segment.size:
                start = self._start + segment.offset + step
                return self._data[start : start + min(size, segment.size - step)]
        return b""

    def text_at(self, address: int, longest: int = 2048) -> str:
        return self.peek(address, longest).partition(b"\0")[0].decode(errors="surrogateescape")

    def string_ending_at(self, address: int, longest: int = 1024) -> bytes:
        start = max(address - longest, self.base)
        return self.peek(start, max(address - start, 0)).rpartition(b"\0")[2]

    def find_constants(self, needle: bytes) -> Iterator[int]:
        for section in (s for s in self.sections if s.name in ("__cstring", "__const")):
            start = self._start + section.offset
            position = self._data.find(needle, start, start + section.size)
            while position >= 0:
                yield section.address + position - start
                position = self._data.find(needle, position + 1, start + section.size)

    def has_constant(self, needle: bytes) -> bool:
        return next(self.find_constants(needle), None) is not None

    def code_areas(self) -> Iterator[tuple[int, memoryview]]:
        for section in (s for s in self.sections if s.name == "__text"):
            yield section.address, self.view(section.offset, section.size)

    def _read_commands(self, count: int, size: int) -> Iterator[tuple[int, bytes]]:
        data, position = self.read(macho.HEADER.size, size), 0
        for _ in range(count):
            length = int.from_bytes(data[position + 4 : position + 8], "little")
            if count > _MOST_COMMANDS or not 8 <= length <= size - position:
                raise self.corrupt("bad load commands")
            body = data[position : position + length]
            yield int.from_bytes(body[:4], "little"), body
            position += length

    def _add_segment(self, body: bytes) -> None:
        if len(body) < macho.SEGMENT.size or len(self.segments) == _MOST_SEGMENTS:
            raise self.corrupt("bad segments")
        _, address, _, offset, size, count = macho.SEGMENT.unpack_from(body)
        rows = body[macho.SEGMENT.size :][: count * macho.SECTION.size]
        if len(rows) < count * macho.SECTION.size or len(self.sections) + count > _MOST_SECTIONS:
            raise self.corrupt("bad sections")
        self.view(offset, size)
        self.segments.append(Segment(address, offset, size))
        for name, *rest in macho.SECTION.iter_unpack(rows):
            section = Section(name.rstrip(b"\0").decode("latin-1"), *rest)
            if section.flags & macho.SECTION_TYPE not in macho.S_ZERO_FILLED:
                self.view(section.offset, section.size)
                self.sections.append(section)
