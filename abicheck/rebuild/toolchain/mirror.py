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
from abicheck.rebuild.toolchain.old_sources import expected_paths
from abicheck.util import progress


class Mirror:
    """A folder's copy in the cache, which shares no file with it: not by any kind of link."""

    def __init__(self, original: Path) -> None:
        self._original = original = original.resolve()
        self._entry = cache.keyed("toolchains", "copy", original)
        # Tools recognise a folder of packages by its name.
        self.folder = self._entry / original.name

    def refresh(self, is_wanted: Callable[[str], bool] = lambda name: True) -> None:
        """Make the wanted entries equal the original's again, whichever side has changed.

        What abicheck adds for old builds stays, since a build beside this one may be using it.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self._entry / ".lock"), progress.task(f"Copying {self._original}"):
                names = {*os.listdir(self._original), *os.listdir(self.folder)}
                added = expected_paths(self.folder / "tensorflow")
                for name in filter(is_wanted, names):
                    _synchronise(self._original / name, self.folder / name, added, set())
        except OSError as error:
            raise AbicheckError(
                f"cannot copy {self._original} for the build: {reason(error)}. "
                f"The copy goes into {cache.cache_dir()}, which ABICHECK_CACHE_DIR moves"
            ) from error


def _synchronise(
    original: Path, copy: Path, added: dict[Path, str], ancestors: set[tuple[int, int]]
) -> None:
    """Make `copy` equal to a file or a folder, copying only what differs and following links.

    `added` has the paths that only the copy may have, as `expected_paths` gives them.
    `ancestors` has the device and inode of each folder above `original`.
    """
    if copy in added and not original.exists() and _is_as_added(copy, added[copy]):
        if copy.is_dir():
            for name in os.listdir(copy):
                _synchronise(original / name, copy / name, added, ancestors)
        return
    is_file = original.is_file()
    if not (is_file or original.is_dir()) or (not is_file and original == cache.cache_dir()):
        cache.remove(copy)
        return
    status = original.stat()
    if is_file:
        if not os.path.lexists(copy) or _fingerprint(copy.lstat()) != _fingerprint(status):
            cache.remove(copy)
            shutil.copy2(original, copy)
            copy.chmod(status.st_mode | stat.S_IWUSR)
        return
    if copy.is_symlink() or not copy.is_dir():
        cache.remove(copy)
    if (inode := (status.st_dev, status.st_ino)) not in ancestors:  # links may form a cycle
        copy.mkdir(exist_ok=True)
        for name in {*os.listdir(original), *os.listdir(copy)} - {"__pycache__"}:
            _synchronise(original / name, copy / name, added, ancestors | {inode})


def _is_as_added(path: Path, target: str) -> bool:
    """Whether a path is a link to `target`, or a folder if that is empty."""
    if path.is_symlink():
        return os.readlink(path) == target
    return not target and path.is_dir()


def _fingerprint(status: os.stat_result) -> tuple[int, int, int]:
    """Return a file's type, size and time of modification, which tell whether it has changed."""
    return stat.S_IFMT(status.st_mode), status.st_size, status.st_mtime_ns
