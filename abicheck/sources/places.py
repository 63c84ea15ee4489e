"""Tells what kind of source an argument of `abicheck env` is."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from abicheck.db import catalogue
from abicheck.errors import AbicheckError
from abicheck.inputs.environment import has_interpreter_name, is_environment
from abicheck.inputs.image import root_around
from abicheck.outcomes import NotExamined
from abicheck.platforms.target import local_machine
from abicheck.results import Failure
from abicheck.sources.environment import InstalledEnvironment
from abicheck.sources.items import Item, Source, Unexamined

_LOCK_SUFFIXES = (".txt", ".in", ".lock", ".toml", ".pip")


@dataclass(frozen=True)
class Place:
    """An environment, a lock file or an image. With no `label`, the active environment."""

    label: str | None
    tensorflows: Sequence[str] = ()  # to try in place of the installed or locked one
    offline: bool = False
    root: str | None = None
    library_path: Sequence[str] = ()
    python: str | None = None
    extras: Sequence[str] = ()
    machine: str = ""

    def collect(self) -> Iterator[Item]:
        if self.label and _is_lock_file(Path(self.label)):
            yield from self._each_of(self._lock_files(self.label))
            return
        if self.python or self.extras or self.machine:
            raise AbicheckError("--python, --extra, --machine and --platform are for lock files")
        around = root_around(Path(self.label)) if self.label else None
        if self.root or (around and not self.tensorflows):
            yield from self._image(self.root or str(around)).collect()
            return
        yield from self._each_of(self._environments())
        if around:
            why = f"{self.label} is in an image, but this machine's libraries were used"
            yield Unexamined(str(around), NotExamined("image", why, "leave out --tf"))

    def _each_of(self, sources: Sequence[Source]) -> Iterator[Item]:
        """Collect from one source for each TensorFlow, so that a bad one hides no other."""
        for source, tensorflow in zip(sources, self._tensorflows, strict=True):
            try:
                yield from source.collect()
            except AbicheckError as error:
                yield Failure(str(error), tensorflow=tensorflow or self.label)

    @property
    def _tensorflows(self) -> Sequence[str | None]:
        return self.tensorflows or [None]

    def _lock_files(self, path: str) -> list[Source]:
        from abicheck.inputs.locks.model import Selection
        from abicheck.sources.lock_file import LockedProject

        if self.root:
            raise AbicheckError("--root checks what the image has: leave out --tf and lock files")
        self._require_plain_path()
        extras = set(map(catalogue.normalised, self.extras))
        selection = Selection(self.machine or local_machine(), self.python, extras)
        return [LockedProject(path, selection, each, self.offline) for each in self._tensorflows]

    def _image(self, root: str) -> Source:
        from abicheck.sources.image import Image

        if self.tensorflows:
            raise AbicheckError("--root checks what the image has: leave out --tf and lock files")
        return Image(root, self.label, self.library_path, self.offline, is_noticed=not self.root)

    def _environments(self) -> list[Source]:
        self._require_plain_path()
        if self.label and not is_environment(Path(self.label)):
            raise AbicheckError(
                f"{self.label}: not a Python environment, an interpreter or a site-packages"
            )
        return [InstalledEnvironment(self.label, each, self.offline) for each in self._tensorflows]

    def _require_plain_path(self) -> None:
        if self.library_path:
            raise AbicheckError("--library-path is for --root. Here, LD_LIBRARY_PATH itself counts")
        if self.label and not os.path.exists(self.label):
            raise AbicheckError(f"{self.label}: no such file or folder")


def _is_lock_file(path: Path) -> bool:
    is_named_so = path.suffix in _LOCK_SUFFIXES or "requirements" in path.name
    return is_named_so and not path.is_dir() and not has_interpreter_name(path)
