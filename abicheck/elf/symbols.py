"""The dynamic symbol table and its versions, read in bulk."""

import struct
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from itertools import compress, count
from typing import NamedTuple

from abicheck import limits
from abicheck.elf import tags
from abicheck.elf.image import Image

LOCAL, WEAK, GNU_UNIQUE = 0, 2, 10
_OBJECT = 1
_ENTRY = struct.Struct("<IBxHQQ")
_HIDDEN = 0x8000
_WEAK_VERSION = 2
_MOST_VERSIONS = 0x7FFF


class Symbol(NamedTuple):
    name: str
    binding: int
    kind: int
    defined: bool
    address: int
    size: int

    @property
    def is_object(self) -> bool:
        return self.kind == _OBJECT


class Import(NamedTuple):
    name: str
    version: str
    weak: bool
    number: int


class VersionNeed(NamedTuple):
    file: str
    version: str
    weak: bool


def positions(values: Iterable[int], wanted: Set[int]) -> list[int]:
    """Where `values` has one of `wanted`. Spelled so that the loop runs in C."""
    return list(compress(count(), map(wanted.__contains__, values)))


def satisfies(definition: str | None, version: str) -> bool:
    """Whether a definition from `exports` binds a reference, as glibc's check_match decides."""
    if definition is None:
        return False
    if not definition:
        return True
    offered = definition.split(" ")
    if version:
        return version in offered or f"!{version}" in offered or "" in offered
    return any(not name.startswith("!") for name in offered)


class SymbolTable:
    def __init__(self, image: Image) -> None:
        self._image = image
        if not {tags.STRTAB, tags.STRSZ, tags.SYMTAB} <= image.tags.keys():
            raise image.corrupt("no dynamic symbol table")
        size = image.tags[tags.STRSZ]
        self._strings = image.offset(image.tags[tags.STRTAB])
        self._strings_end = self._strings + len(image.view(self._strings, size))
        self.count = self._count()
        if self.count > limits.TABLE_ENTRIES or size > limits.STRING_TABLE_BYTES:
            raise image.corrupt("its symbol table is larger than the limit")
        self._table = image.view(image.offset(image.tags[tags.SYMTAB]), self.count * 24)
        # Names may overlap, so a small file could otherwise spell out gigabytes.
        self._name_budget = 16 * size + (1 << 20)
        self._names: dict[int, str] = {}
        self._name_offsets = self._table.cast("I")[::6]

    def _raw_string(self, offset: int) -> bytes:
        data, start = self._image.data, self._strings + offset
        end = data.find(b"\0", start, self._strings_end) if start < self._strings_end else -1
        self._name_budget -= end - start
        if end < 0 or self._name_budget < 0:
            raise self._image.corrupt("bad string table")
        return data[start:end]

    def string(self, offset: int) -> str:
        return self._raw_string(offset).decode(errors="surrogateescape")

    def mentions(self, text: str) -> bool:
        """Whether any name contains `text`. Much cheaper than walking the table."""
        return self._image.data.find(text.encode(), self._strings, self._strings_end) >= 0

    def __getitem__(self, number: int) -> Symbol:
        name = self.name(number)
        _, info, section, address, size = _ENTRY.unpack_from(self._table, number * 24)
        return Symbol(name, info >> 4, info & 15, section != 0, address, size)

    def name(self, number: int) -> str:
        name = self._names.get(number)
        if name is None:
            if number >= self.count:
                raise self._image.corrupt("a relocation names no symbol")
            name = self._names[number] = self.string(self._name_offsets[number])
        return name

    def address(self, number: int) -> int | None:
        _, _, section, address, _ = _ENTRY.unpack_from(self._table, number * 24)
        return address if section else None

    def at_addresses(self, addresses: Iterable[int]) -> list[int]:
        """The numbers of the symbols that start at one of these."""
        return positions(self._table.cast("Q")[1::3], set(addresses))

    def containing(self, text: str) -> list[int]:
        """The numbers of the symbols whose name contains `text`."""
        data, needle, starts = self._image.data, text.encode(), set()
        position = data.find(needle, self._strings, self._strings_end)
        end = self._strings
        while position >= 0:
            starts.add(max(data.rfind(b"\0", end, position) + 1, end) - self._strings)
            end = data.find(b"\0", position, self._strings_end)
            position = data.find(needle, end, self._strings_end) if end >= 0 else -1
        if not starts:
            return []
        return positions(self._name_offsets, starts)

    @cached_property
    def imports(self) -> list[Import]:
        found = []
        for number in positions(self._table.cast("H")[3::12], {0}):
            symbol = self[number]
            if symbol.name and symbol.binding != LOCAL:
                need = self._needs.get(self._version_numbers[number] & ~_HIDDEN)
                version = need.version if need else ""
                found.append(Import(symbol.name, version, symbol.binding == WEAK, number))
        return found

    @cached_property
    def exports(self) -> dict[bytes, str]:
        """Each defined name with its versions: "" for none, and "!" before a non-default one."""
        labels = dict(self._definitions)
        # An unversioned reference accepts a file's first version even when it is not the default.
        labels |= {n | _HIDDEN: v if n == 2 else f"!{v}" for n, v in self._definitions.items()}
        exports: dict[bytes, str] = {}
        rows = struct.iter_unpack("<IBxH16x", self._table)
        for (offset, info, section), version in zip(rows, self._version_numbers, strict=True):
            if section and info >> 4 != LOCAL:
                name, label = self._raw_string(offset), labels.get(version, "")
                exports[name] = f"{exports[name][:4096]} {label}" if name in exports else label
        return exports

    def default_version(self, number: int) -> str:
        """The version of a definition that a new link would bind to, or ""."""
        return self._definitions.get(self._version_numbers[number], "")

    @property
    def version_needs(self) -> list[VersionNeed]:
        return list(self._needs.values())

    @property
    def defined_versions(self) -> frozenset[str]:
        return frozenset(self._definitions.values())

    @cached_property
    def _version_numbers(self) -> memoryview:
        image = self._image
        if tags.VERSYM not in image.tags:
            return memoryview(bytes(2 * self.count)).cast("H")
        return image.view(image.offset(image.tags[tags.VERSYM]), 2 * self.count).cast("H")

    @cached_property
    def _needs(self) -> dict[int, VersionNeed]:
        image, needs = self._image, {}
        if tags.VERNEED in image.tags:
            for entry in self._chain(image.offset(image.tags[tags.VERNEED]), link_at=12):
                file, first = image.unpack("<II", entry + 4)
                for item in self._chain(entry + first, link_at=12):
                    flags, number, name = image.unpack("<HHI", item + 4)
                    if number & ~_HIDDEN in needs:
                        raise image.corrupt("bad symbol versions")
                    weak = bool(flags & _WEAK_VERSION)
                    needs[number & ~_HIDDEN] = VersionNeed(
                        self.string(file), self.string(name), weak
                    )
        return needs

    @cached_property
    def _definitions(self) -> dict[int, str]:
        image, definitions = self._image, {}
        if tags.VERDEF in image.tags:
            for entry in self._chain(image.offset(image.tags[tags.VERDEF]), link_at=16):
                number, first = image.unpack("<H6xI", entry + 4)
                if number > 1:  # 1 is the file's own name
                    definitions[number] = self.string(image.unpack("<I", entry + first)[0])
        return definitions

    def _chain(self, offset: int, link_at: int) -> Iterator[int]:
        for _ in range(_MOST_VERSIONS):
            yield offset
            (step,) = self._image.unpack("<I", offset + link_at)
            if not step:
                return
            offset += step
        raise self._image.corrupt("bad symbol versions")

    def _count(self) -> int:
        image = self._image
        section = image.sections.get(".dynsym")
        if section and section.address == image.tags[tags.SYMTAB]:
            return section.size // 24
        if tags.HASH in image.tags:
            return int(image.unpack("<4xI", image.offset(image.tags[tags.HASH]))[0])
        # The GNU hash table covers definitions only, and relocations cover the imports.
        used = (max(t.cast("I")[3::6], default=0) for t in relocation_tables(image))
        return max(self._count_hashed(), max(used, default=0) + 1)

    def _count_hashed(self) -> int:
        image = self._image
        if tags.GNU_HASH not in image.tags:
            raise image.corrupt("no symbol hash table")
        start = image.offset(image.tags[tags.GNU_HASH])
        bucket_count, first, bloom_words = image.unpack("<III", start)
        buckets = start + 16 + 8 * bloom_words
        last: int = max(image.view(buckets, 4 * bucket_count).cast("I"), default=0)
        if last < first:
            return int(first)
        chains = buckets + 4 * (bucket_count - first)
        while last <= limits.TABLE_ENTRIES and not image.unpack("<I", chains + 4 * last)[0] & 1:
            last += 1
        return last + 1


def relocation_tables(image: Image) -> list[memoryview]:
    tables = []
    for address, size in ((tags.RELA, tags.RELASZ), (tags.JMPREL, tags.PLTRELSZ)):
        rows = image.tags.get(size, 0) // 24
        if rows > limits.TABLE_ENTRIES:
            raise image.corrupt("it has more relocations than the limit")
        if rows and address in image.tags:
            tables.append(image.view(image.offset(image.tags[address]), rows * 24))
    return tables
