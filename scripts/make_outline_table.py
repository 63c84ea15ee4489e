"""Add to abicheck/data/outlines.bin what it lacks of TensorFlow's published Linux wheels.

With no arguments it takes every release from 2.2, in both flavours: about 50 GB of downloads for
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
from abicheck.db.precomputed import TABLE, Outline, all_outlines, outlines_of_size, pack_outlines
from abicheck.db.releases import FLAVOURS
from abicheck.inputs.listing import listing
from abicheck.isa.code import Code
from abicheck.tensorflow.files import Files, WheelFiles
from abicheck.tensorflow.sources import IndexSource, Source, WheelSource

LARGE = 100 << 20


def published() -> Iterator[Source]:
    for flavour, machine in (
        (FLAVOURS[1], "x86_64"),
        (FLAVOURS[0], "x86_64"),
        (FLAVOURS[0], "aarch64"),
    ):
        listed = listing(flavour)
        for version in reversed(listed.versions(machine)):
            if version >= Version("2.2"):
                yield IndexSource(f"{flavour}=={version}", machine, listed)


def named(text: str) -> Source:
    return WheelSource(Path(text)) if text.endswith(".whl") else IndexSource(text, "x86_64")


def outline(data: bytes, name: str) -> Outline:
    whole = open_binary(data, name)
    head_bytes, tags = head_of(data, name)
    head = open_head(data[:head_bytes].ljust(len(data), b"\0"), name, tags)
    for part in ("exports", "version_needs"):
        assert getattr(head.symbols, part) == getattr(whole.symbols, part), name
    assert head.linkage == whole.linkage, name
    ops = read_registrations(whole, Code(whole, whole.read_pointers())).ops
    assert len(ops) > 1000, name
    digest = digest_of(data, head_bytes)
    return Outline(len(data), zlib.crc32(data), head_bytes, digest, tags, sorted(ops))


def missing_outlines(files: Files) -> list[Outline]:
    assert isinstance(files, WheelFiles)
    return [
        outline(files.archive.unpack(path)[:], path)
        for path, member in files.archive.members.items()
        if names.is_library(path) and names.FRAMEWORK not in path and member.file_size > LARGE
        if member.CRC not in (known.crc for known in outlines_of_size(member.file_size))
    ]


def main() -> None:
    known = all_outlines()
    for source in list(map(named, sys.argv[1:])) or published():
        for found in source.read(missing_outlines):
            share = found.head_bytes / found.size
            print(f"{source.label}: {len(found.ops)} ops, {share:.0%} is head", flush=True)
            if share < 0.5:  # patchelf moves the symbols to the end, and then it saves nothing
                known.append(found)
                TABLE.write_bytes(pack_outlines(known))


if __name__ == "__main__":
    main()
