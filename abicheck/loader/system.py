"""The system's libraries: this machine's own, or a manylinux policy standing in for them."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from abicheck.elf.image import read_file
from abicheck.elf.shared_object import Linkage, SharedObject
from abicheck.elf.symbols import Import
from abicheck.errors import AbicheckError
from abicheck.loader.objects import Object
from abicheck.manylinux import Policy, is_dynamic_loader

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"


def search_list(variable: str, separators: str) -> list[str]:
    value = os.environ.get(variable, "")
    return re.split(f"[{separators}]", value) if value else []


class System:
    """This machine's libraries for one architecture."""

    description = "this system"
    is_stand_in = False

    def __init__(self, machine: str) -> None:
        self.machine = machine
        self._opened: dict[str, Object | None] = {}

    @property
    def library_path(self) -> list[str]:
        return search_list("LD_LIBRARY_PATH", ":;")

    @property
    def preloads(self) -> list[str]:
        return search_list("LD_PRELOAD", ": ")

    def open(self, path: str) -> Object | None:
        """The library at a path. Like ld.so, passes over one for another architecture."""
        if path not in self._opened:
            self._opened[path] = None
            with suppress(AbicheckError):
                elf = SharedObject(read_file(path), path)
                if elf.machine == self.machine and elf.linkage:
                    self._opened[path] = Object(path, elf, "system")
        return self._opened[path]

    def find(self, name: str) -> Object | None:
        triplet = f"{self.machine}-linux-gnu"
        folders = (
            f"/lib/{triplet}",
            f"/usr/lib/{triplet}",
            "/lib64",
            "/usr/lib64",
            "/lib",
            "/usr/lib",
        )
        candidates = [*self._listed(name), *(f"{folder}/{name}" for folder in folders)]
        return next(filter(None, map(self.open, candidates)), None)

    def assumes(self, symbol: Import) -> bool:
        """Whether a symbol counts as present although no file here shows it."""
        return False

    @cached_property
    def _ld_so_cache(self) -> tuple[bytes, list[tuple[int, int]]]:
        with suppress(OSError, ValueError, struct.error):
            data = Path("/etc/ld.so.cache").read_bytes()
            data = data[data.index(_CACHE_MAGIC) :]
            (count,) = struct.unpack_from("=I", data, len(_CACHE_MAGIC))
            return data, list(struct.iter_unpack("=4xII12x", data[48 : 48 + 24 * count]))
        return b"", []

    def _listed(self, name: str) -> Iterator[str]:
        data, entries = self._ld_so_cache
        wanted = os.fsencode(name) + b"\0"
        for key, path in entries:
            if data.startswith(wanted, key):
                yield os.fsdecode(data[path : data.find(b"\0", path)])


class _PromisedLibrary:
    def __init__(self, name: str, policy: Policy, namesake: Object | None) -> None:
        self.linkage = Linkage(soname=name, defined_versions=policy.versions)
        self._namesake = namesake

    def definition(self, name: str) -> str | None:
        # A policy lists no symbols, but their names hardly vary between architectures.
        is_known = self._namesake and self._namesake.provider.definition(name) is not None
        return "" if is_known else None


class PolicySystem(System):
    """The least that a manylinux tag guarantees, for checking another machine's libraries."""

    is_stand_in = True

    def __init__(self, machine: str, policy: Policy, local: System) -> None:
        super().__init__(machine)
        self.description = f"a {policy.name} {machine} system"
        self._policy, self._local = policy, local
        self._promised: dict[str, Object] = {}

    @property
    def library_path(self) -> list[str]:
        return []

    @property
    def preloads(self) -> list[str]:
        return []

    def find(self, name: str) -> Object | None:
        if name not in self._promised and (
            name in self._policy.libraries or is_dynamic_loader(name)
        ):
            library = _PromisedLibrary(name, self._policy, self._local.find(name))
            self._promised[name] = Object(name, library, "system")
        return self._promised.get(name)

    def assumes(self, symbol: Import) -> bool:
        return symbol.version in self._policy.versions
