"""Checks that a SavedModel's checkpoint is whole, by the sizes and checksums in its index.

The index is a LevelDB table of the messages in TensorFlow's tensor_bundle.proto.
"""

import io
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
from google.protobuf.message import DecodeError

from abicheck import limits
from abicheck.abi.registry import data_types
from abicheck.inputs.models import messages
from abicheck.inputs.models.graph import text
from abicheck.inputs.models.lfs import IS_POINTER, is_lfs_pointer
from abicheck.inputs.models.protobuf_wire import read_varint
from abicheck.util.files import open_regular, read_regular
from abicheck.util.root import Root

_PREFIX = "variables/variables"
_FOOTER_BYTES, _TABLE_MAGIC = 48, bytes.fromhex("57fb808b247547db")
_CRC_MASK = 0xA282EAD8
_PIECE_BYTES = 1 << 20


def checkpoint_faults(folder: Path, root: Root, variables: Sequence[Any]) -> Iterator[str]:
    """Yield a message for each fault of the checkpoint in a SavedModel's folder.

    The checkpoint has to fill `variables`.
    """
    index = root.spelled(folder / f"{_PREFIX}.index")
    if absence := _absence(index):
        yield f"{_PREFIX}.index {absence}"
        return
    try:
        rows = dict(_table_rows(read_regular(index, limits.CHECKPOINT_INDEX_BYTES)))
        shard_count = messages.parse("BundleHeader", rows.pop(b"")).num_shards
        all_entries = {key: messages.parse("BundleEntry", row) for key, row in rows.items()}
    except (DecodeError, KeyError):
        yield f"{_PREFIX}.index is damaged"
        return
    by_shard: dict[int, dict[bytes, Any]] = defaultdict(dict)
    for key, entry in all_entries.items():
        if not entry.slices:  # each of which has its own row
            by_shard[entry.shard_id][key] = entry
    lacking = set(map(_type_and_shape, variables)) - set(map(_type_and_shape, all_entries.values()))
    if lacking and not any(entry.slices for entry in all_entries.values()):
        yield f"{_PREFIX}.index is another model's: it has no {min(lacking)}"
    for number, entries in sorted(by_shard.items()):
        name = f"{_PREFIX}.data-{number:05}-of-{shard_count:05}"
        shard = root.spelled(folder / name)
        if fault := _absence(shard) or _damage(shard, entries):
            yield f"{name} {fault}"


def _type_and_shape(tensor: Any) -> str:
    """Describe a variable or a stored tensor, as in "float32 of the shape [2, 3]"."""
    kind = data_types.in_python(data_types.name_of(tensor.dtype))
    return f"{kind} of the shape {[dimension.size for dimension in tensor.shape.dim]}"


def _absence(file: Path) -> str:
    """Return the words that say a file is missing or a pointer of Git LFS, or else ""."""
    if not os.path.isfile(file):
        return "is missing"
    if is_lfs_pointer(file):
        return IS_POINTER
    return ""


def _damage(shard: Path, entries: dict[bytes, Any]) -> str:
    """Return the words that say a shard is cut short or has a wrong checksum, or else ""."""
    size = shard.stat().st_size
    needed = max(entry.offset + entry.size for entry in entries.values())
    if size < needed:
        return f"is cut short: it has {size:,} of {needed:,} bytes"
    with open_regular(shard) as file:
        for key, entry in sorted(entries.items(), key=lambda item: item[1].offset):
            # A variant has checksums within it, and none of its bytes as they are stored.
            if data_types.name_of(entry.dtype) != "DT_VARIANT" and not _is_intact(file, entry):
                return f"is damaged: the checksum of {text(key)} is wrong"
    return ""


def _is_intact(file: BinaryIO, entry: Any) -> bool:
    """Whether a tensor's bytes in a shard have the checksum that its entry in the index gives."""
    file.seek(entry.offset)
    checksum, end = 0, entry.offset + entry.size
    if data_types.name_of(entry.dtype) == "DT_STRING":
        # The lengths come first. They are stored as varints, and summed as whole numbers.
        string_count = math.prod(dimension.size for dimension in entry.shape.dim)
        for _ in range(min(string_count, entry.size)):
            try:
                length = read_varint(file) % (1 << 64)
            except DecodeError:
                return False
            whole = length.to_bytes(8 if length >> 32 else 4, "little")
            checksum = google_crc32c.extend(checksum, whole)
    while piece := file.read(max(0, min(_PIECE_BYTES, end - file.tell()))):
        checksum = google_crc32c.extend(checksum, piece)
    return bool(_masked(checksum) == entry.crc32c)


def _masked(checksum: int) -> int:
    """Return a CRC32C as LevelDB and TensorFlow store it: rotated, and with a constant added."""
    return ((checksum >> 15 | checksum << 17) + _CRC_MASK) % (1 << 32)


def _table_rows(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each key and value of a LevelDB table. Raises `DecodeError` if it is damaged."""
    if len(table) < _FOOTER_BYTES or not table.endswith(_TABLE_MAGIC):
        raise DecodeError("no table")
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _block_at(table, footer)  # of filters, which TensorFlow does not use
    for _, handle in _block_rows(_block_at(table, footer)):
        yield from _block_rows(_block_at(table, io.BytesIO(handle)))


def _block_at(table: bytes, handle: BinaryIO) -> bytes:
    """Read an offset and a size from `handle`, and return that block of the table, decompressed.

    A block is followed by a byte that says whether Snappy has compressed it, and a checksum.
    """
    start = read_varint(handle)
    end = start + read_varint(handle)
    stated = int.from_bytes(table[end + 1 : end + 5], "little")
    if end + 5 > len(table) or _masked(google_crc32c.value(table[start : end + 1])) != stated:
        raise DecodeError("a damaged block")
    is_compressed = table[end] != 0
    if not is_compressed:
        return table[start:end]
    import cramjam  # late, as few checkpoints need it, and it does not load under wine 8

    try:
        return bytes(cramjam.snappy.decompress_raw(table[start:end]))
    except cramjam.DecompressionError as error:
        raise DecodeError("a damaged block") from error


def _block_rows(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each key and value in one block of a LevelDB table.

    Each key is stored less the start that it shares with the one before.
    """
    restart_points = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restart_points + 1)
    rows = io.BytesIO(block)
    key = b""
    while rows.tell() < end:
        shared_bytes = min(read_varint(rows), len(block))
        own_bytes = min(read_varint(rows), len(block))
        value_bytes = min(read_varint(rows), len(block))
        key = key[:shared_bytes] + rows.read(own_bytes)
        yield key, rows.read(value_bytes)
