"""The pointers in a Mach-O library's data."""

from collections.abc import Iterable, Iterator, Set
from functools import cache

from abicheck.binary.macho import constants as macho
from abicheck.binary.macho.fixups import ADDRESS, FixupTargets
from abicheck.binary.macho.image import MachOImage
from abicheck.binary.macho.symbols import SymbolTable, text_of
from abicheck.binary.model import WORD, Pointer, Symbol

_MOST_INITIALIZERS = 1 << 17


class FixedPointers:
    def __init__(self, image: MachOImage, symbols: SymbolTable, places: FixupTargets) -> None:
        self._image, self._symbols = image, symbols
        self._rebased, self._bound = places
        self._function = cache(self._function_starting_at)

    def at(self, place: int) -> Pointer | None:
        if place in self._bound:
            name, addend = self._bound[place]
            address = self._symbols.addresses.get(name.removeprefix(b"_"))
            return Pointer(text_of(name), address and address + addend & ADDRESS)
        return Pointer("", self._rebased[place]) if place in self._rebased else None

    def function_at(self, place: int) -> str | None:
        if place in self._bound:
            name = text_of(self._bound[place][0])
            return None if name.startswith(("_ZTV", "_ZTI", "_ZTS", "_ZTT")) else name
        return self._function(self._rebased[place]) if place in self._rebased else None

    def places_of(self, addresses: Set[int], symbols: Iterable[Symbol] = ()) -> list[int]:
        names = {b"_" + symbol.name.encode(errors="surrogateescape") for symbol in symbols}
        found = {place for place, (name, _) in self._bound.items() if name in names}
        found |= {place for place, target in self._rebased.items() if target in addresses}
        return sorted(found)

    def initializers(self) -> Iterator[int]:
        image = self._image
        for section in image.sections:
            kind, size = section.flags & macho.SECTION_TYPE, min(section.size, _MOST_INITIALIZERS)
            if kind == macho.S_INIT_FUNC_OFFSETS:
                offsets = image.view(section.offset, size & ~3).cast("I")
                yield from (image.base + offset for offset in offsets)
            elif kind == macho.S_MOD_INIT_FUNC_POINTERS:
                pointers = map(self.at, range(section.address, section.address + size, WORD))
                yield from (each.address for each in pointers if each and each.address)

    def _function_starting_at(self, address: int) -> str | None:
        """The linker folds identical functions, so one with several names has no true one."""
        if not self._image.is_code(address):
            return None
        names = self._symbols.names_at(address)
        return names[0] if len(names) == 1 else ""
