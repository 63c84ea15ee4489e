"""The ways to reach a TensorFlow's files: on disk, in a wheel, or still on the index."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from abicheck import cache
from abicheck.binary.files import fingerprint
from abicheck.errors import AbicheckError
from abicheck.inputs.archive import Archive
from abicheck.inputs.artifact import Metadata
from abicheck.inputs.environment import Environment
from abicheck.tensorflow.files import ENTRY_POINTS, INCLUDE, HostFiles, InstalledFiles, WheelFiles
from abicheck.tensorflow.op_headers import ROOTS

if TYPE_CHECKING:
    from abicheck.inputs.listing import ProjectWheels, WheelLink

T = TypeVar("T")


class HostSource(ABC):
    """A way to reach a TensorFlow's files that costs nothing until it is used."""

    label: str
    environment: Environment | None = None
    installed: InstalledFiles | None = None
    warnings: tuple[str, ...] = ()

    def argument(self) -> str:
        """Return the value of `--tf` that means this TensorFlow from any folder."""
        return os.path.abspath(self.label) if os.path.exists(self.label) else self.label

    @abstractmethod
    def identity(self) -> object:
        """Something that changes whenever the files do."""

    @abstractmethod
    def read(self, reader: Callable[[HostFiles], T]) -> T:
        """Return what `reader` makes of the files. It is called again if one way to them fails."""


class InstalledSource(HostSource):
    def __init__(
        self, files: InstalledFiles, environment: Environment, warnings: list[str]
    ) -> None:
        self.installed = self._files = files
        self.label, self.environment, self.warnings = files.label, environment, tuple(warnings)

    def identity(self) -> object:
        # Headers can be replaced without the libraries, as in a source tree.
        headers = filter(self._files.has, (INCLUDE + root for root in ROOTS))
        return [
            fingerprint(self._files.locate(path)) for path in (*self._files.libraries, *headers)
        ]

    def read(self, reader: Callable[[HostFiles], T]) -> T:
        return reader(self._files)


class WheelSource(HostSource):
    def __init__(self, path: Path) -> None:
        self._path, self.label = path, str(path)

    def identity(self) -> object:
        return fingerprint(self.label)

    def read(self, reader: Callable[[HostFiles], T]) -> T:
        return _read_wheel(Archive(self._path, self.label), reader)


class IndexSource(HostSource):
    def __init__(
        self,
        requirement: str,
        machine: str,
        listing: "ProjectWheels | None" = None,
        *,
        follows: bool = True,
    ) -> None:
        """`follows` is false for the target of a forwarder, so that a circle of them ends."""
        self.label, self._machine = requirement, machine
        self._listing, self._follows = listing, follows

    def identity(self) -> object:
        return self.label, self._machine, self._indexes  # an index never replaces a file

    def read(self, reader: Callable[[HostFiles], T]) -> T:
        from abicheck.inputs.index import read_in_parts

        link = self._link()
        found = read_in_parts(link, self.label, lambda a: _read_wheel(a, reader, self._follows))
        cache.store(self._last_indexes, self._indexes.encode())
        return found

    @cached_property
    def _indexes(self) -> str:
        """Offline, and with no local copy, those that last served it are meant."""
        from abicheck.inputs.index_settings import index_settings

        settings = index_settings()
        try:
            if settings.has_no_index:
                self._link()
        except AbicheckError:
            with suppress(OSError, ValueError):
                return self._last_indexes.read_text()
        return cache.digest(settings.identity)

    def _link(self) -> "WheelLink":
        from abicheck.inputs.index import find_wheel

        return find_wheel(self.label, self._machine, listed=self._listing)

    @property
    def _last_indexes(self) -> Path:
        return cache.keyed("profiles", "index", [self.label, self._machine])


class LockedSource(HostSource):
    """The very file that a lock file pins."""

    def __init__(self, requirement: str, link: "WheelLink") -> None:
        self.label, self._link = requirement, link

    def identity(self) -> object:
        link = self._link
        return link.sha256 or (fingerprint(str(link.path)) if link.path else link.url.digest)

    def read(self, reader: Callable[[HostFiles], T]) -> T:
        from abicheck.inputs.index import read_in_parts

        return read_in_parts(self._link, self.label, lambda archive: _read_wheel(archive, reader))


def _read_wheel(archive: Archive, reader: Callable[[HostFiles], T], follows: bool = True) -> T:
    with archive.zip:
        files = WheelFiles(archive)
        may_forward = follows and not any(map(files.has, ENTRY_POINTS))
        if not (may_forward and (target := _forwarded_to(files.metadata))):
            return reader(files)

    def read_followed(followed: HostFiles) -> T:
        # Users install, and so know it by, the forwarder.
        followed.metadata = dataclasses.replace(followed.metadata, name=files.metadata.name)
        return reader(followed)

    return target.read(read_followed)


def _forwarded_to(metadata: Metadata) -> IndexSource | None:
    """Some wheels hold nothing, and require another."""
    from abicheck.platforms.target import machine_of
    from abicheck.tensorflow.declared_range import declared_range

    for machine in dict.fromkeys(filter(None, map(machine_of, metadata.platforms))):
        for requirement in declared_range(metadata, machine).requirements:
            for clause in (each for each in requirement.specifier if each.operator == "=="):
                return IndexSource(f"{requirement.name}{clause}", machine, follows=False)
    return None
