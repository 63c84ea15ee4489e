"""A shared object as the dynamic loader sees it."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from abicheck.elf import tags
from abicheck.elf.image import Buffer, Image
from abicheck.elf.symbols import SymbolTable, relocation_tables

_PT_NOTE = 4
_DF_1_PIE = 0x08000000


class Linkage(NamedTuple):
    soname: str = ""
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    defined_versions: frozenset[str] = frozenset()


class SharedObject(Image):
    def __init__(self, data: Buffer, name: str) -> None:
        super().__init__(data, name)
        self.is_library = self.is_dynamic and not self.tags.get(tags.FLAGS_1, 0) & _DF_1_PIE

    @cached_property
    def symbols(self) -> SymbolTable:
        return SymbolTable(self)

    @cached_property
    def linkage(self) -> Linkage:
        def strings(wanted: int) -> tuple[str, ...]:
            return tuple(self.symbols.string(v) for tag, v in self.dynamic if tag == wanted)

        def folders(wanted: int) -> tuple[str, ...]:
            return tuple(dict.fromkeys(f for path in strings(wanted) for f in path.split(":")))

        runpath = folders(tags.RUNPATH)
        return Linkage(
            soname="".join(strings(tags.SONAME)[:1]),
            needed=strings(tags.NEEDED),
            rpath=() if runpath else folders(tags.RPATH),  # RUNPATH switches RPATH off
            runpath=runpath,
            defined_versions=self.symbols.defined_versions,
        )

    def definition(self, name: str) -> str | None:
        return self.symbols.exports.get(name.encode(errors="surrogateescape"))

    def is_bound(self, symbol_number: int) -> bool:
        """Whether the loader looks a symbol up: it ignores those that no relocation uses."""
        return tags.ANDROID_RELA in self.tags or symbol_number in self._relocated

    @cached_property
    def _relocated(self) -> set[int]:
        return {number for table in relocation_tables(self) for number in table.cast("I")[3::6]}

    @cached_property
    def compilers(self) -> list[str]:
        """Every compiler named in `.comment`, the likeliest maker of the code first.

        Start-up objects bring older GCCs along, even into a Clang build.
        """
        section = self.sections.get(".comment")
        text = bytes(self.view(section.offset, min(section.size, 1 << 16))) if section else b""
        found = set()
        for name, pattern in (("Clang", rb"clang version "), ("GCC", rb"GCC: \([^\0]{0,99}?\) ")):
            for version in re.findall(pattern + rb"(\d{1,4})\.(\d{1,4})\.(\d{1,4})", text):
                found.add((name == "Clang", tuple(map(int, version)), name))
        return [f"{name} {'.'.join(map(str, v))}" for _, v, name in sorted(found, reverse=True)]

    def notes(self, owner: bytes) -> Iterator[bytes]:
        for segment in self.segments:
            if segment.kind != _PT_NOTE or segment.offset + segment.size > len(self.data):
                continue
            step = 8 if segment.alignment == 8 else 4
            position, end = segment.offset, segment.offset + min(segment.size, 1 << 20)
            while position + 12 <= end:
                name_size, body_size = self.unpack("<II", position)
                body = position + -(-(12 + name_size) // step) * step
                if name_size == len(owner) + 1 and self.data[position + 12 : body].startswith(
                    owner
                ):
                    yield self.data[body : min(body + body_size, end)]
                position = body + -(-body_size // step) * step
