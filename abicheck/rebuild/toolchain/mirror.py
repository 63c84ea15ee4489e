"""Copies of the user's installed packages, which a project's build is given in their place.

A build may install into, patch or link into whatever it can find. It finds only these copies.
"""

import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from abicheck import cache
from abicheck.errors import AbicheckError, reason
from abicheck.util import progress


class Mirror:
    """A folder's copy in the cache, which shares no file with it: not by any kind of link."""

    def __init__(self, original: Path) -> None:
        self._original = original = original.resolve()
        self._entry = cache.keyed("toolchains", "copy", original)
        # Tools recognise a folder of packages by its name.
        self.folder = self._entry / original.name

    def refresh(self, is_wanted: Callable[[str], bool] = lambda name: True) -> None:
        """Make the wanted entries equal the original's again, whichever side has changed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self._entry / ".lock"), progress.task(f"Copying {self._original}"):
                names = {*os.listdir(self._original), *os.listdir(self.folder)}
                for name in filter(is_wanted, names):
                    _synchronise(self._original / name, self.folder / name, set())
        except OSError as error:
            raise AbicheckError(
                f"cannot copy {self._original} for the build: {reason(error)}. "
                f"The copy goes into {cache.cache_dir()}, which ABICHECK_CACHE_DIR moves"
            ) from error


def _synchronise(original: Path, copy: Path, ancestors: set[tuple[int, int]]) -> None:
    if not (original.is_file() or original.is_dir()) or original == cache.cache_dir():
        cache.remove(copy)
        return
    status = original.stat()
    if copy.is_symlink() or copy.is_dir() != original.is_dir():
        cache.remove(copy)
    if original.is_file():
        if not copy.exists() or _version(copy.stat()) != _version(status):
            copy.unlink(missing_ok=True)
            shutil.copy2(original, copy)
            copy.chmod(status.st_mode | stat.S_IWUSR)
    elif (inode := (status.st_dev, status.st_ino)) not in ancestors:  # links may form a cycle
        copy.mkdir(exist_ok=True)
        for name in {*os.listdir(original), *os.listdir(copy)} - {"__pycache__"}:
            _synchronise(original / name, copy / name, ancestors | {inode})


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
