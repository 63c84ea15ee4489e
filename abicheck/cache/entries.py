"""Keeps the costly facts of one library in the cache, while abicheck's code stays the same."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache as once
from pathlib import Path
from typing import Any

from abicheck import cache
from abicheck.errors import MissingTool, Unreadable

_PACKAGE = Path(__file__).parent.parent
_READERS = ("base", "binary", "cxx", "facts", "isa", "releases")


class Memo:
    """Its values are what JSON can hold."""

    def __init__(self, identity: str) -> None:
        """`identity` changes whenever the library does. Without one, nothing is stored."""
        self.entries: dict[str, dict[str, Any]] = {}
        self._stored: set[str] = set()
        self._folder = (
            cache.keyed("libraries", "library", [identity, _program()]) if identity else None
        )
        if self._folder:
            with suppress(OSError):
                self._stored = set(os.listdir(self._folder))

    @staticmethod
    def name(kind: str, key: object) -> str:
        return f"{kind}-{cache.digest(key)[:32]}"

    def has(self, start_of_name: str) -> bool:
        return any(name.startswith(start_of_name) for name in (*self.entries, *self._stored))

    def recall(self, name: str, read: Callable[[], object]) -> Any:
        """That `read` raised `Unreadable` is remembered too, unless only a tool was lacking."""
        if name not in self.entries and not self._restore(name):
            try:
                self._keep(name, {"value": read()})
            except MissingTool as error:
                self.entries[name] = {"unreadable": str(error), "is_passing": True}
            except Unreadable as error:
                self._keep(name, {"unreadable": str(error)})
        if "unreadable" in (entry := self.entries[name]):
            raise (MissingTool if "is_passing" in entry else Unreadable)(entry["unreadable"])
        return entry["value"]

    def _restore(self, name: str) -> bool:
        if self._folder and name in self._stored:
            with suppress(OSError, ValueError, zlib.error):
                *label, entry = json.loads(zlib.decompress((self._folder / name).read_bytes()))
                if label == [self._folder.name, name]:
                    self.entries[name] = entry
        return name in self.entries

    def _keep(self, name: str, entry: dict[str, object]) -> None:
        self.entries[name] = entry
        if self._folder:
            content = json.dumps([self._folder.name, name, entry]).encode()
            cache.store(self._folder / name, zlib.compress(content, 1))


@once
def _program() -> str:
    files = sorted(str(file) for name in _READERS for file in (_PACKAGE / name).rglob("*.py"))
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()
