"""Add to abicheck/data/outlines.bin what it lacks of TensorFlow's published Linux wheels.

With no arguments it takes every release from 2.2, in both flavors: about 50 GB of downloads for
an empty table. Arguments name wheels or requirements.
"""

import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from abicheck.abi import names
from abicheck.abi.registrations import read_registrations
from abicheck.binary.files import digest_of
from abicheck.binary.formats import head_of, open_binary, open_head
from abicheck.db.precomputed import (
    TABLE,
    PrecomputedInfo,
    all_precomputed,
    pack_precomputed,
    precomputed_for_size,
)
from abicheck.db.releases import FLAVORS
from abicheck.inputs.listing import listing
from abicheck.isa.code import Code
from abicheck.tensorflow.files import HostFiles, WheelFiles
from abicheck.tensorflow.sources import HostSource, IndexSource, WheelSource

LARGE = 100 << 20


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


def precomputed(data: bytes, name: str) -> PrecomputedInfo:
    whole = open_binary(data, name)
    head_bytes, tags = head_of(data, name)
    head = open_head(data[:head_bytes].ljust(len(data), b"\0"), name, tags)
    for part in ("exports", "version_needs"):
        assert getattr(head.symbols, part) == getattr(whole.symbols, part), name
    assert head.linkage == whole.linkage, name
    ops = read_registrations(whole, Code(whole, whole.read_pointers())).ops
    assert len(ops) > 1000, name
    digest = digest_of(data, head_bytes)
    return PrecomputedInfo(len(data), zlib.crc32(data), head_bytes, digest, tags, sorted(ops))


def missing_outlines(files: HostFiles) -> list[PrecomputedInfo]:
    assert isinstance(files, WheelFiles)
    return [
        precomputed(files.archive.unpack(path)[:], path)
        for path, member in files.archive.members.items()
        if names.is_library(path) and names.FRAMEWORK not in path and member.file_size > LARGE
        if member.CRC not in (known.crc for known in precomputed_for_size(member.file_size))
    ]


def main() -> None:
    known = all_precomputed()
    for source in list(map(named, sys.argv[1:])) or published():
        for found in source.read(missing_outlines):
            share = found.head_bytes / found.size
            print(f"{source.label}: {len(found.ops)} ops, {share:.0%} is head", flush=True)
            if share < 0.5:  # patchelf moves the symbols to the end, and then it saves nothing
                known.append(found)
                TABLE.write_bytes(pack_precomputed(known))


if __name__ == "__main__":
    main()
