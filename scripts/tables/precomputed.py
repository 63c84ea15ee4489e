"""The table of what lies deep inside TensorFlow's largest libraries."""

import json
import zlib

from abicheck.abi import names
from abicheck.abi.registrations import read_registrations
from abicheck.binary.elf.library import ElfLibrary
from abicheck.binary.files import digest_of
from abicheck.binary.formats import open_binary
from abicheck.db import precomputed
from abicheck.db.precomputed import PrecomputedInfo, precomputed_entries
from abicheck.isa.code import Code
from abicheck.tensorflow.files import HostFiles, WheelFiles
from abicheck.tensorflow.host import Host
from abicheck.util.table_file import pack

LARGE = 100 << 20
SYMBOL_SECTIONS = ".dynsym .dynstr .hash .gnu.hash .gnu.version .gnu.version_d .gnu.version_r"


def add(host: Host) -> None:
    # patchelf moves the symbols to the end, and an entry then saves nothing.
    if new := [x for x in host.source.read(missing_entries) if x.head_bytes < x.size / 2]:
        precomputed.TABLE.write_bytes(pack_precomputed([*precomputed_entries(), *new]))
        precomputed.table.cache_clear()


def examine(data: bytes, name: str) -> PrecomputedInfo:
    whole = open_binary(data, name)
    elf = ElfLibrary(data, name)
    tables = filter(None, map(elf.sections.get, SYMBOL_SECTIONS.split()))
    head_bytes, tags = max(table.offset + table.size for table in tables), elf.dynamic
    head = open_binary(data[:head_bytes].ljust(len(data), b"\0"), name, tags)
    for part in ("exports", "version_needs"):
        assert getattr(head.symbols, part) == getattr(whole.symbols, part), name
    assert head.linkage == whole.linkage, name
    ops = read_registrations(whole, Code(whole, whole.read_pointers())).ops
    assert len(ops) > 1000, name
    digest = digest_of(data, head_bytes)
    return PrecomputedInfo(len(data), zlib.crc32(data), head_bytes, digest, tags, sorted(ops))


def missing_entries(files: HostFiles) -> list[PrecomputedInfo]:
    assert isinstance(files, WheelFiles)
    return [
        examine(files.archive.unpack(path)[:], path)
        for path, member in files.archive.members.items()
        if names.is_library(path) and names.FRAMEWORK not in path and member.file_size > LARGE
        if member.CRC not in (known.crc for known in precomputed_entries(member.file_size))
    ]


def pack_precomputed(entries: list[PrecomputedInfo]) -> bytes:
    names = sorted({op for entry in entries for op in entry.ops})
    bits = {op: 1 << number for number, op in enumerate(names)}
    rows = {
        b"%d %d" % (each.size, each.crc): json.dumps(
            [*each[:-1], hex(sum(map(bits.__getitem__, each.ops)))]
        )
        for each in entries
    }
    return pack({"ops": names}, {"rows": rows.items()}, level=9)
