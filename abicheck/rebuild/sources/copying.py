"""Copies a project's files for a build, so that no link in the copy leads back to the user's."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from abicheck import cache, limits
from abicheck.rebuild.sources.file_kinds import is_build_input, is_environment_or_cache
from abicheck.rebuild.sources.git_folder import copy_git_folder
from abicheck.util.walk import pass_over, walk

Filter = Callable[[Path], bool]


class TreeCopier:
    """Copies entries of the tree at `root` into `folder`, if they are `wanted`.

    A link within the tree becomes a link within the copy. One that leads out of the tree is
    replaced by a copy of what it leads to, since a build may write through it.
    """

    def __init__(self, root: Path, folder: Path, wanted: Filter) -> None:
        self._root, self._folder, self._wanted = root, folder, wanted
        self._copies = {root.resolve(): folder}  # of folders, by their real paths

    def copy(self, entry: Path) -> None:
        """Copy a file, a link or a whole folder, given by its path from the root."""
        self._copy(self._root / entry, self._folder / entry, lambda _: True)

    def _copy(self, source: Path, copy: Path, is_needed: Filter) -> None:
        """Copy a `.git`, a link, a folder or a file. A file's copy is made writable."""
        if source.name == ".git":
            copy_git_folder(source, copy)
        elif source.is_symlink():
            self._copy_link(Path(os.path.realpath(source)), copy, is_needed)
        elif source.is_dir():
            if not is_environment_or_cache(source):  # as in .tox
                self._copy_folder(source, copy, is_needed)
        elif source.is_file() and is_needed(copy) and self._wanted(copy.relative_to(self._folder)):
            shutil.copy2(source, copy)
            copy.chmod(source.stat().st_mode | 0o200)

    def _copy_link(self, target: Path, copy: Path, is_needed: Filter) -> None:
        """Make `copy` a link to the copy of a link's target, or else copy the target there."""
        for original, its_copy in self._copies.items():
            if target.is_relative_to(original):
                copy.symlink_to(its_copy / target.relative_to(original))
                return
        if target.is_dir():
            self._copies[target] = copy
            if _is_large(target):
                is_needed = is_build_input
            self._copy_folder(target, copy, is_needed)
        elif target.is_file():
            self._copy(target, copy, is_needed)
        elif target.is_char_device():
            copy.symlink_to(target)

    def _copy_folder(self, source: Path, copy: Path, is_needed: Filter) -> None:
        """Copy a readable folder other than the cache, or link to the copy that it has."""
        real = source.resolve()
        if self._copies.get(real, copy) != copy:  # as when a link leads to the tree's parent
            copy.symlink_to(self._copies[real])
        elif real != cache.cache_dir().resolve() and os.access(source, os.R_OK | os.X_OK):
            copy.mkdir(exist_ok=True)
            for name in sorted(os.listdir(source)):
                self._copy(source / name, copy / name, is_needed)


def _is_large(folder: Path) -> bool:
    """Whether a folder has too many bytes to be one of sources.

    A folder of data is walked only until that shows.
    """
    size = 0
    for parent, _, names in walk(folder, pass_over):
        size += sum(os.lstat(os.path.join(parent, name)).st_size for name in names)
        if size > limits.LINKED_FOLDER_BYTES:
            return True
    return False
