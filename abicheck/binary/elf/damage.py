"""Finds zeros in the loader's tables, as a lost page of a download or a disk leaves them."""

from abicheck.binary.elf.constants import R_TYPE, RELOCATION, Tag, column
from abicheck.binary.elf.image import ElfImage
from abicheck.binary.elf.symbols import SymbolTable

_PAGE = bytes(4096)


def blanked(image: ElfImage, symbols: SymbolTable) -> str:
    """Say which table has zeros that no linker writes, or return ""."""
    if symbols.binds_a_nameless_symbol:
        return "it is damaged: a symbol that it needs has no name"
    if _has_null_relocation(image):
        return "it is damaged: some of its relocations are blank"
    if _has_blank_hashes(image, symbols.count):
        return "it is damaged: part of its symbol hash table is blank"
    return ""


def _has_null_relocation(image: ElfImage) -> bool:
    """GNU ld leaves null entries at either end of the symbolic ones, and nowhere else."""
    tags, size = image.tags, RELOCATION.size

    def table(address: Tag, length: Tag) -> memoryview:
        rows = tags.get(length, 0) // size if address in tags else 0
        return image.view(image.offset(tags[address]) if rows else 0, rows * size)

    dynamic, relative = table(Tag.RELA, Tag.RELASZ), tags.get(Tag.RELACOUNT, 0) * size
    return (
        0 in column(table(Tag.JMPREL, Tag.PLTRELSZ), R_TYPE).tolist()
        or 0 in column(dynamic[:relative], R_TYPE).tolist()
        or _PAGE in bytes(dynamic[relative:]).strip(b"\0")
    )


def _has_blank_hashes(image: ElfImage, symbol_count: int) -> bool:
    if Tag.GNU_HASH not in image.tags:
        return False
    start = image.offset(image.tags[Tag.GNU_HASH])
    buckets, first_hashed, bloom_words = image.unpack("<III", start)
    size = 16 + 8 * bloom_words + 4 * (buckets + symbol_count - first_hashed)
    return image.data.find(_PAGE, start, start + size) >= 0
