"""What lies deep inside TensorFlow's largest libraries, from `scripts/add_release.py`.

Such a library is most of its wheel. Its symbols are at its start, but a compressed member can only
be read in order, and its ops and its dynamic tags come after. An entry has those, and stands for
a file only if that has its size and CRC, and a start with its SHA-256.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from abicheck.binary.files import Buffer, digest_of
from abicheck.util.table_file import TableFile

TABLE = Path(__file__).parent.parent / "data" / "precomputed.bin"


class PrecomputedInfo(NamedTuple):
    size: int
    crc: int
    head_bytes: int  # how much of its start holds the symbols
    head_digest: str
    tags: list[tuple[int, int]]
    ops: list[str]

    def starts(self, data: Buffer) -> bool:
        return digest_of(data, self.head_bytes) == self.head_digest


def precomputed_entries(size: int | None = None) -> list[PrecomputedInfo]:
    """List the entries for libraries of this size, or all of them."""
    names, found = table().facts["ops"], []
    for _, row in table().tables["rows"].starting_with("" if size is None else f"{size} "):
        *fields, digits = json.loads(row)
        bits = int(digits, 16)
        found.append(
            PrecomputedInfo._make([*fields, [op for n, op in enumerate(names) if bits >> n & 1]])
        )
    return found


@cache
def table() -> TableFile:
    return TableFile(TABLE.read_bytes())
