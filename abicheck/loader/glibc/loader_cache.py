"""The list of libraries that ldconfig leaves for the loader."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_BYTES = 48
_ENTRY = struct.Struct("=4xII12x")  # the offsets of a name and of its path


class LoaderCache:
    """A damaged one lists nothing, as for the loader."""

    def __init__(self, data: bytes) -> None:
        self._data, self._entries = data[max(data.find(_MAGIC), 0) :], []
        with suppress(struct.error):
            (count,) = struct.unpack_from("=I", self._data, len(_MAGIC))
            entries = self._data[_HEADER_BYTES:][: _ENTRY.size * count]
            self._entries = list(_ENTRY.iter_unpack(entries)) if _MAGIC in data else []

    def paths_of(self, name: str) -> Iterator[str]:
        wanted = os.fsencode(name) + b"\0"
        for key, path in self._entries if wanted in self._data else ():
            if self._data.startswith(wanted, key):
                yield os.fsdecode(self._data[path : self._data.find(b"\0", path)])
