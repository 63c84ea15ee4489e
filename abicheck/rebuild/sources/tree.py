"""A project's files, and copies of them to build in."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from abicheck import cache
from abicheck.errors import AbicheckError
from abicheck.rebuild.sources.copying import TreeCopier
from abicheck.rebuild.sources.file_kinds import is_cuda, is_cxx, is_environment_or_cache
from abicheck.util.files import read_text
from abicheck.util.walk import pass_over, walk

Rewrites = Mapping[Path, str]  # the text that some files have in the copy

_REGISTRATION = re.compile(
    r"(?m)^\s*REGISTER_(OP|KERNEL_BUILDER|TF_OP_SHIM)\b|\bTF_(InitKernel|NewOpDefinitionBuilder)\b"
)


def op_sources(tree: "SourceTree") -> list[Path]:
    """List the sources that register an op or a kernel."""
    return [path for path, text in tree.texts(is_cxx) if _REGISTRATION.search(text)]


def write_text(path: Path, text: str) -> None:
    """Write a source's text, restoring any bytes that were not UTF-8 when it was read."""
    path.write_bytes(text.encode(errors="surrogateescape"))


@dataclass(frozen=True)
class SourceTree:
    """The files of a project, less its environments, caches and build outputs."""

    root: Path
    output: Path | None = None  # a folder for results, which is left out unless it has sources
    only: tuple[Path, ...] = ()  # its files, if not all that are below the root

    @cached_property
    def entries(self) -> list[Path]:
        """The files, links, and empty or hidden folders, relative to the root."""
        return list(self.only or self._walk())

    def text(self, path: Path | str) -> str:
        """Return the text of a file, given by its path from the root."""
        return read_text(self.root / path)

    def texts(self, wanted: Callable[[Path], bool]) -> Iterator[tuple[Path, str]]:
        """Yield the path and text of each entry that is `wanted`."""
        return ((path, self.text(path)) for path in self.entries if wanted(path))

    def mentions(self, pattern: str, wanted: Callable[[Path], bool]) -> bool:
        """Whether any file that is `wanted` has a match for a regular expression."""
        return any(re.search(pattern, text) for _, text in self.texts(wanted))

    @property
    def has_cuda(self) -> bool:
        return any(map(is_cuda, self.entries))

    def link_into(self, folder: Path, rewrites: Rewrites) -> None:
        """Mirror the tree with links, for a build that only compiles its files."""
        self._fill(folder, rewrites, lambda path: (folder / path).symlink_to(self.root / path))

    def copy_into(self, folder: Path, rewrites: Rewrites, wanted: Callable[[Path], bool]) -> None:
        """Copy the tree, for a build that may write to any of its files."""
        self._fill(folder, rewrites, TreeCopier(self.root, folder, wanted).copy)

    def _fill(self, folder: Path, rewrites: Rewrites, place: Callable[[Path], None]) -> None:
        """Empty `folder`, write the rewritten files there, and call `place` for the rest."""
        if self.root.resolve().is_relative_to(folder.resolve()):
            raise AbicheckError(f"{self.root}: its copy in {folder} would replace it")
        folder.mkdir(parents=True, exist_ok=True)
        for old in folder.iterdir():  # not the folder itself, or a Bazel server in it would restart
            cache.remove(old)
        for path in dict.fromkeys([*self.entries, *rewrites]):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            if path not in rewrites:
                place(path)
                continue
            write_text(folder / path, rewrites[path])
            if os.access(self.root / path, os.X_OK):
                (folder / path).chmod(0o755)

    def _walk(self) -> Iterator[Path]:
        """Yield the entries below the root. A hidden or linked folder is one entry."""
        for parent, subfolders, names in walk(self.root, pass_over):
            here = Path(parent).relative_to(self.root)
            if not subfolders and not names and here != Path():
                yield here
            entered, whole = [], []
            for name in sorted(subfolders):
                folder = Path(parent, name)
                if not self._is_source(folder):
                    continue
                if name.startswith(".") or folder.is_symlink():
                    whole.append(name)
                else:
                    entered.append(name)
            subfolders[:] = entered
            for name in (*sorted(names), *whole):
                yield here / name

    def _is_source(self, folder: Path) -> bool:
        """Whether a folder is not an environment, a cache, the output or a link of Bazel's."""
        if folder.name.startswith("bazel-") and folder.is_symlink():
            return False
        if folder == self.output:  # which may be a package, so that the library lies in it
            return any(path.suffix == ".py" or is_cxx(path) for path in folder.glob("*"))
        return not is_environment_or_cache(folder) and folder != cache.cache_dir()
