"""The pointers in a library's data, recovered from its relocations."""

from collections.abc import Iterator, Set
from itertools import count
from typing import NamedTuple

from abicheck import limits
from abicheck.elf import tags
from abicheck.elf.shared_object import SharedObject
from abicheck.elf.symbols import positions, relocation_tables
from abicheck.errors import Unreadable

# Relocation types: (relative to the load address, absolute address of a symbol)
_TYPES = {"x86_64": (8, 1), "aarch64": (1027, 257)}


class Pointer(NamedTuple):
    symbol: str  # "" if it has none
    address: int | None  # None when the target is in another library


class Pointers:
    def __init__(self, elf: SharedObject) -> None:
        if elf.machine not in _TYPES:
            raise Unreadable(f"relocations for {elf.machine} are not understood")
        if tags.ANDROID_RELA in elf.tags:
            raise Unreadable("its relocations are packed in Android's format")
        self._elf = elf
        self._relative, self._absolute = _TYPES[elf.machine]
        self._functions: dict[int, str | None] = {}
        self._places: list[int] = []
        self._infos: list[int] = []
        self._addends: list[int] = []
        for table in relocation_tables(elf):
            words = table.cast("q")
            self._places += words[0::3].tolist()
            self._infos += words[1::3].tolist()
            self._addends += words[2::3].tolist()
        for place in self._packed_places():
            self._places.append(place)
            self._infos.append(self._relative)
            self._addends.append(elf.unpack("<q", elf.offset(place))[0])
        self._rows = dict(zip(self._places, count()))

    def at(self, place: int) -> Pointer | None:
        row = self._rows.get(place)
        if row is None:
            return None
        number = self._infos[row] >> 32
        if number <= 0:
            return Pointer("", self._addends[row])
        symbols = self._elf.symbols
        name, address = symbols.name(number), symbols.address(number)
        return Pointer(name, None if address is None else address + self._addends[row])

    def function_at(self, place: int) -> str | None:
        """The function pointed to: its symbol, or "" if it has none. None for anything else."""
        row = self._rows.get(place)
        if row is None:
            return None
        number = self._infos[row] >> 32
        if number <= 0:
            return "" if self._elf.is_code(self._addends[row]) else None
        if number not in self._functions:
            symbol = self._elf.symbols[number]
            is_data = symbol.is_object or symbol.name.startswith(("_ZTV", "_ZTI", "_ZTS", "_ZTT"))
            self._functions[number] = None if is_data else symbol.name
        return self._functions[number]

    def places_of(self, addresses: Set[int], symbol_numbers: Set[int]) -> list[int]:
        """Where data points to one of these addresses, or into one of these symbols."""
        infos = {number << 32 | self._absolute for number in symbol_numbers}
        rows = positions(self._infos, infos) if infos else []
        if addresses:
            matching = positions(self._addends, set(addresses))
            rows += [row for row in matching if self._infos[row] == self._relative]
        return [self._places[row] for row in sorted(rows)]

    def _packed_places(self) -> Iterator[int]:
        """DT_RELR: an even word is a place, and an odd word a bitmap of the 63 places after."""
        elf, place = self._elf, 0
        words = elf.tags.get(tags.RELRSZ, 0) // 8
        if not words or tags.RELR not in elf.tags:
            return
        for word in elf.view(elf.offset(elf.tags[tags.RELR]), words * 8).cast("Q"):
            if len(self._places) > limits.TABLE_ENTRIES:
                raise Unreadable("it has more relocations than the limit")
            if word & 1:
                yield from (place + 8 * bit for bit in range(63) if word >> bit + 1 & 1)
                place += 8 * 63
            else:
                yield word
                place = word + 8
