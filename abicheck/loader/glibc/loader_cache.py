"""The list of libraries that ldconfig leaves for the loader."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_BYTES = 48
_ENTRY = struct.Struct("=4xII12x")  # the offsets of a name and of its path
_LONGEST_NAME, _LONGEST_PATH = 256, 4096


class LoaderCache:
    """A damaged one lists nothing, as for the loader."""

    def __init__(self, data: bytes) -> None:
        self._data = data[max(data.find(_MAGIC), 0) :]
        self._paths: dict[bytes, list[int]] = defaultdict(list)  # their offsets, by name
        with suppress(struct.error):
            (count,) = struct.unpack_from("=I", self._data, len(_MAGIC))
            entries = self._data[_HEADER_BYTES:][: _ENTRY.size * count]
            for name, path in _ENTRY.iter_unpack(entries) if _MAGIC in data else ():
                self._paths[self._string(name, _LONGEST_NAME)].append(path)

    def paths_of(self, name: str) -> Iterator[str]:
        for offset in self._paths.get(os.fsencode(name), ()):
            yield os.fsdecode(self._string(offset, _LONGEST_PATH))

    def _string(self, offset: int, longest: int) -> bytes:
        return self._data[offset : offset + longest].partition(b"\0")[0]
