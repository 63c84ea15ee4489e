"""Keeps what abicheck works out about a TensorFlow or a library.

There is one rule for staleness: an entry is keyed by its input and by the code that made it.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache as once
from pathlib import Path
from typing import Any

from abicheck import cache
from abicheck.errors import Unreadable, UnreadableForNow
from abicheck.util.table_file import Contents, DamagedTableFile, TableFile, pack

_PACKAGE = Path(__file__).parent.parent
_NEVER_CACHED = {"advice", "cli", "commands", "engine", "rebuild", "report", "rules"}


class CacheEntry:
    """The named results for one input. `Unreadable` is a result too, and is raised again."""

    def __init__(self, part: str, kind: str, identity: object) -> None:
        """`identity` changes whenever the input does. Without one, nothing is written to disk."""
        self._folder = cache.keyed(part, kind, [identity, _code_digest()]) if identity else None
        self.packed: dict[str, bytes] = {}  # as worker processes hand them back
        self._open: dict[str, TableFile] = {}

    def names(self) -> set[str]:
        with suppress(OSError):
            return {*self.packed, *(os.listdir(self._folder) if self._folder else ())}
        return set(self.packed)

    def has(self, name: str) -> bool:
        if name not in self._open and (self._folder or name in self.packed):
            with suppress(OSError, DamagedTableFile):
                file = TableFile(self.packed.get(name) or self._path(name).read_bytes())
                if file.facts["label"] == self._label(name):
                    self._open[name] = file
        return name in self._open

    def compute(self, name: str, make: Callable[[], Contents]) -> None:
        """Make a result, unless it is there already."""
        if self.has(name):
            return
        is_lasting = True
        try:
            facts, tables = make()
        except Unreadable as error:
            is_lasting = not isinstance(error, UnreadableForNow)
            facts, tables = {"unreadable": [str(error), error.remedy], "is_lasting": is_lasting}, {}
        self.packed[name] = pack({**facts, "label": self._label(name)}, tables)
        self._open[name] = TableFile(self.packed[name])
        if self._folder and is_lasting:
            cache.store(self._path(name), self.packed[name])

    def __getitem__(self, name: str) -> TableFile:
        file = self._open[name]
        if why := file.facts.get("unreadable"):
            raise (Unreadable if file.facts["is_lasting"] else UnreadableForNow)(*why)
        return file

    def get_or_compute(self, name: str, make: Callable[[], object]) -> Any:
        """Return a result that is one value, as JSON gives it back."""
        self.compute(name, lambda: ({"value": make()}, {}))
        return self[name].facts["value"]

    def _path(self, name: str) -> Path:
        return Path(self._folder or "", name)

    def _label(self, name: str) -> str:
        return "/".join(self._path(name).parts[-2:])


@once
def _code_digest() -> str:
    folders = (each for each in _PACKAGE.iterdir() if each.name not in _NEVER_CACHED)
    files = [*_PACKAGE.glob("*.py"), *(file for each in folders for file in each.rglob("*.py"))]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(files)))).hexdigest()
