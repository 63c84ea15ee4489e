"""What dyld writes into a library, in either encoding: opcodes, or chains through its data."""

from collections.abc import Iterator
from contextlib import contextmanager
from struct import error as StructError
from struct import unpack_from
from typing import NamedTuple, Protocol

from abicheck import limits
from abicheck.binary.macho import constants as macho
from abicheck.binary.macho.constants import Bind, Command, Rebase, Stream
from abicheck.binary.macho.image import Cursor, MachOImage
from abicheck.binary.model import WORD
from abicheck.errors import Unreadable

_WRAP = (1 << 64) - 1  # a step back is written as a huge step forward
ADDRESS = (1 << 56) - 1  # the top byte of a pointer may hold a flag
_LONGEST_NAME = 1 << 16


class BindImport(NamedTuple):
    name: bytes  # with its underscore
    ordinal: int
    weak: bool


class FixupTargets(NamedTuple):
    rebased: dict[int, int]  # the address in this library that each holds
    bound: dict[int, tuple[bytes, int]]  # the symbol and the addend


class Fixups(Protocol):
    def imports(self) -> list[BindImport]: ...

    def targets(self) -> FixupTargets: ...


def fixups_of(image: MachOImage) -> Fixups:
    if image.commands_of(Command.DYLD_CHAINED_FIXUPS):
        return _Chains(image)
    if image.commands_of(Command.DYLD_INFO, Command.DYLD_INFO_ONLY):
        return _Opcodes(image)
    raise image.corrupt("it has no table of its imports, or is older than macOS 10.6")


@contextmanager
def reading(image: MachOImage, what: str) -> Iterator[None]:
    try:
        yield
    except (IndexError, KeyError, ValueError, OverflowError, StructError) as error:
        raise image.corrupt(f"bad {what}") from error


def _require_few(count: int, image: MachOImage) -> None:
    """Refuse more fixups than the file has room for: one opcode can claim millions."""
    if count > min(limits.TABLE_ENTRIES, 4 * image.size // WORD):
        raise IndexError


class _Opcodes:
    def __init__(self, image: MachOImage) -> None:
        self._image = image

    def imports(self) -> list[BindImport]:
        """A weak bind only offers to replace what the library already has."""
        with reading(self._image, "binds"):
            runs = (run for s in (Stream.BIND, Stream.LAZY_BIND) for run in self._binds(s))
            return list(dict.fromkeys(wanted for wanted, _, _ in runs))

    def targets(self) -> FixupTargets:
        image, found, count = self._image, FixupTargets({}, {}), 0
        with reading(image, "rebases or binds"):
            for places in self._rebases():
                _require_few(count := count + len(places), self._image)
                for place in places:
                    word = int.from_bytes(image.peek(place, WORD), "little")
                    found.rebased[place] = word & ADDRESS
            for stream in (Stream.WEAK_BIND, Stream.BIND, Stream.LAZY_BIND):
                for wanted, addend, places in self._binds(stream):
                    _require_few(count := count + len(places), self._image)
                    found.bound.update(dict.fromkeys(places, (wanted.name, addend)))
        return found

    def _rebases(self) -> Iterator[range]:
        cursor, place = Cursor(self._image.stream(Stream.REBASE)), 0
        while cursor.position < len(cursor.data) and (byte := cursor.byte()):
            opcode, small = Rebase(byte & macho.OPCODE), byte & macho.IMMEDIATE
            count, stride = 0, WORD
            if opcode is Rebase.SET_SEGMENT_AND_OFFSET:
                place = self._image.segments[small].address + cursor.number()
            elif opcode is Rebase.ADD_ADDRESS:
                place += cursor.number()
            elif opcode is Rebase.ADD_ADDRESS_SCALED:
                place += small * WORD
            elif opcode in (Rebase.DO_TIMES, Rebase.DO_MANY_TIMES):
                count = small if opcode is Rebase.DO_TIMES else cursor.number()
            elif opcode in (Rebase.DO_AND_ADD, Rebase.DO_TIMES_SKIPPING):
                count = 1 if opcode is Rebase.DO_AND_ADD else cursor.number()
                stride += cursor.number()
            if count:
                yield range(place, place + count * stride, stride)
            place = place + count * stride & _WRAP

    def _binds(self, stream: Stream) -> Iterator[tuple[BindImport, int, range]]:
        cursor = Cursor(self._image.stream(stream))
        name, ordinal, weak, addend, place = b"", 0, False, 0, 0
        while cursor.position < len(cursor.data):
            byte = cursor.byte()
            opcode, small = Bind(byte & macho.OPCODE), byte & macho.IMMEDIATE
            count, stride = int(opcode >= Bind.DO), WORD
            if opcode is Bind.DONE and stream is not Stream.LAZY_BIND:  # which ends each with it
                return
            if opcode in (Bind.SET_ORDINAL, Bind.SET_LARGE_ORDINAL):
                ordinal = small if opcode is Bind.SET_ORDINAL else cursor.number()
            elif opcode is Bind.SET_SPECIAL_ORDINAL:
                ordinal = small and small - 16
            elif opcode is Bind.SET_SYMBOL:
                name, weak = cursor.string(), bool(small & macho.BIND_WEAK_IMPORT)
            elif opcode is Bind.SET_ADDEND:
                addend = cursor.number(is_signed=True)
            elif opcode is Bind.SET_SEGMENT_AND_OFFSET:
                place = self._image.segments[small].address + cursor.number()
            elif opcode is Bind.ADD_ADDRESS:
                place += cursor.number()
            elif opcode is Bind.DO_AND_ADD_SCALED:
                stride += small * WORD
            elif opcode in (Bind.DO_AND_ADD, Bind.DO_TIMES_SKIPPING):
                count = 1 if opcode is Bind.DO_AND_ADD else cursor.number()
                stride += cursor.number()
            if count:
                places = range(place, place + count * stride, stride)
                yield BindImport(name, ordinal, weak), addend, places
            place = place + count * stride & _WRAP


class _Chains:
    def __init__(self, image: MachOImage) -> None:
        self._image, self._table = image, image.table(Command.DYLD_CHAINED_FIXUPS)

    def imports(self) -> list[BindImport]:
        with reading(self._image, "chained imports"):
            return list(dict.fromkeys(wanted for wanted, _ in self._imports()))

    def targets(self) -> FixupTargets:
        image, found, count = self._image, FixupTargets({}, {}), 0
        with reading(image, "chained fixups"):
            imports = [(wanted.name, addend) for wanted, addend in self._imports()]
            for start, page_size, origin in self._chains():
                page, step = image.peek(start, page_size + WORD), 0
                while True:
                    (word,) = unpack_from("<Q", page, step)
                    if word >> 63:
                        name, addend = imports[word & 0xFFFFFF]
                        found.bound[start + step] = name, addend + (word >> 24 & 0xFF)
                    else:
                        found.rebased[start + step] = origin + (word & (1 << 36) - 1)
                    count += 1
                    if not word >> 51 & 0xFFF:
                        break
                    step += macho.CHAIN_STRIDE * (word >> 51 & 0xFFF)
                _require_few(count, self._image)
        return found

    def _imports(self) -> Iterator[tuple[BindImport, int]]:
        table = self._table
        _, start, names, count, kind, is_compressed = macho.FIXUPS_HEADER.unpack_from(table)
        layout, total = macho.FIXUPS_IMPORT[kind], 0
        if is_compressed or start + count * layout.size > len(table):
            raise IndexError
        _require_few(count, self._image)
        bits, name_shift = (16, 32) if layout.size == 2 * WORD else (8, 9)
        for word, *addend in layout.iter_unpack(table[start : start + count * layout.size]):
            ordinal, at = word & (1 << bits) - 1, names + (word >> name_shift)
            ordinal -= 1 << bits if ordinal > (1 << bits) - 16 else 0
            name = table[at : table.index(b"\0", at, at + _LONGEST_NAME)]
            if (total := total + len(name)) > limits.STRING_TABLE_BYTES:
                raise IndexError
            yield BindImport(name, ordinal, bool(word >> bits & 1)), sum(addend)

    def _chains(self) -> Iterator[tuple[int, int, int]]:
        """The address of each page's first link, the page's size, and what targets count from."""
        table, base = self._table, self._image.base
        starts = macho.FIXUPS_HEADER.unpack_from(table)[0]
        (count,) = unpack_from("<I", table, starts)
        for at in filter(None, unpack_from(f"<{min(count, 256)}I", table, starts + 4)):
            page_size, kind, offset, pages = macho.FIXUPS_SEGMENT.unpack_from(table, starts + at)
            if kind not in (macho.CHAINED_PTR_64, macho.CHAINED_PTR_64_OFFSET):
                raise Unreadable(f"its pointers are chained in format {kind}, as arm64e's are")
            firsts = unpack_from(f"<{pages}H", table, starts + at + macho.FIXUPS_SEGMENT.size)
            for page, first in enumerate(firsts):
                if first != macho.NO_CHAIN:
                    origin = base if kind == macho.CHAINED_PTR_64_OFFSET else 0
                    yield base + offset + page * page_size + first, page_size, origin
