"""Finds a module's file among an environment's folders, as Python's own finder does."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from abicheck.util.files import names_in, read_if_there


class Module(NamedTuple):
    name: str
    file: str  # "" for a namespace package
    folders: tuple[str, ...]  # that hold its submodules, if it is a package

    @property
    def is_compiled(self) -> bool:
        return self.file.endswith(".so")


class Modules:
    def __init__(self, sites: Sequence[Path], python: str | None) -> None:
        self._sites = tuple(map(str, sites))
        minor = (python or "").replace(".", "") or r"\d+"
        self._compiled_suffix = re.compile(rf"(cpython-{minor}\w*-[\w-]+\.|abi3\.)?so")
        self.paths_read: set[str] = set()  # the files and folders that any answer has come from
        self.find, self._listing = cache(self._find), cache(self._list)

    def source(self, module: Module) -> str:
        if module.is_compiled or not module.file:
            return ""
        return self.text(module.file)

    def text(self, file: str) -> str:
        self.paths_read.add(file)
        return read_if_there(file).decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def _find(self, name: str) -> Module | None:
        parent_name, _, last = name.rpartition(".")
        parent = self.find(parent_name) if parent_name else Module("", "", self._sites)
        portions = []
        for folder in parent.folders if parent else ():
            inner = os.path.join(folder, last)
            is_folder = "" in self._listing(folder).get(last, ())
            if is_folder and (file := self._file_of(inner, "__init__")):
                return Module(name, file, (inner,))
            if file := self._file_of(folder, last):
                return Module(name, file, ())
            portions += [inner] if is_folder else []
        return Module(name, "", tuple(portions)) if portions else None

    def _file_of(self, folder: str, stem: str) -> str:
        suffixes = self._listing(folder).get(stem, [])
        for suffix in [*filter(self._compiled_suffix.fullmatch, suffixes), "py"]:
            if suffix in suffixes:
                return os.path.join(folder, f"{stem}.{suffix}")
        return ""

    def _list(self, folder: str) -> dict[str, list[str]]:
        """Map each name in a folder, up to its first dot, to what follows that dot."""
        self.paths_read.add(folder)
        listing: dict[str, list[str]] = {}
        for name in names_in(folder):
            stem, _, suffix = name.partition(".")
            listing.setdefault(stem, []).append(suffix)
        return listing
