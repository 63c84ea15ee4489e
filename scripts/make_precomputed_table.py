"""Add to abicheck/data/precomputed.bin what it lacks of TensorFlow's published Linux wheels.

With no arguments it takes every release from 2.2, in both flavors: about 50 GB of downloads for
an empty table. Arguments name wheels or requirements.
"""

import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from abicheck.abi import names
from abicheck.abi.registrations import read_registrations
from abicheck.binary.elf.library import ElfLibrary
from abicheck.binary.files import digest_of
from abicheck.binary.formats import open_binary
from abicheck.db.precomputed import TABLE, PrecomputedInfo, precomputed_entries
from abicheck.db.releases import FLAVORS
from abicheck.inputs.listing import listing
from abicheck.isa.code import Code
from abicheck.tensorflow.files import HostFiles, WheelFiles
from abicheck.tensorflow.sources import HostSource, IndexSource, WheelSource
from abicheck.util.table_file import pack

LARGE = 100 << 20
SYMBOL_SECTIONS = ".dynsym .dynstr .hash .gnu.hash .gnu.version .gnu.version_d .gnu.version_r"


def published() -> Iterator[HostSource]:
    for flavor, machine in (
        (FLAVORS[1], "x86_64"),
        (FLAVORS[0], "x86_64"),
        (FLAVORS[0], "aarch64"),
    ):
        listed = listing(flavor)
        for version in reversed(listed.versions(machine)):
            if version >= Version("2.2"):
                yield IndexSource(f"{flavor}=={version}", machine, listed)


def named(text: str) -> HostSource:
    return WheelSource(Path(text)) if text.endswith(".whl") else IndexSource(text, "x86_64")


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
    names = sorted({op for precomputed in entries for op in precomputed.ops})
    bits = {op: 1 << number for number, op in enumerate(names)}
    rows = {
        b"%d %d" % (each.size, each.crc): json.dumps(
            [*each[:-1], hex(sum(map(bits.__getitem__, each.ops)))]
        )
        for each in entries
    }
    return pack({"ops": names}, {"rows": rows.items()}, level=9)


def main() -> None:
    known = precomputed_entries()
    for source in list(map(named, sys.argv[1:])) or published():
        for found in source.read(missing_entries):
            share = found.head_bytes / found.size
            print(f"{source.label}: {len(found.ops)} ops, {share:.0%} is head", flush=True)
            if share < 0.5:  # patchelf moves the symbols to the end, and then it saves nothing
                known.append(found)
                TABLE.write_bytes(pack_precomputed(known))


if __name__ == "__main__":
    main()
