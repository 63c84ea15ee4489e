"""What every kind of lock file comes down to."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from abicheck.binary.files import digest_of, read_file
from abicheck.errors import AbicheckError
from abicheck.inputs.environment import active_environment
from abicheck.inputs.index_settings import IndexSettings
from abicheck.inputs.installed import file_reader
from abicheck.inputs.listing import WheelLink
from abicheck.platforms.target import marker_environment, pythons_of
from abicheck.urls import Url

Table = dict[str, Any]  # of TOML

# The ways in which markers ask for an extra or a group
_ASKS_FOR_EXTRA = re.compile(
    r"""\bextra\s*(==|!=)\s*["']([^"']*)["']"""
    r"""|["']([^"']*)["']\s*(not in|in)\s*(?:extras|dependency_groups)\b"""
)


@dataclass(frozen=True)
class LockedPackage:
    name: str  # normalised
    specifier: str = ""  # ==VERSION if it is pinned
    wheels: Sequence[WheelLink] | None = None  # None if the index has to be asked
    hashes: Collection[str] = ()  # the SHA-256 of each file that may be installed
    index: Url | None = None  # its own, in place of the usual ones
    unreadable: str = ""  # why no wheel of it can be had, as for a git URL
    folder: Path | None = None  # that it is built from, if it is on this machine
    extras: Collection[str] = ()  # of its own, where the file does not list what they bring

    def __post_init__(self) -> None:
        SpecifierSet(self.specifier)  # so that a bad one is an error of the file's

    @cached_property
    def version(self) -> str:
        """Its version if it is pinned, or else ""."""
        pins = (x for x in SpecifierSet(self.specifier) if x.operator in ("==", "==="))
        return next((pin.version for pin in pins if "*" not in pin.version), "")

    def require_locked_hash(self, link: WheelLink, file: Path) -> None:
        """Hash a file whose link has no hash. One that has was chosen by it, and verified."""
        if self.hashes and not link.sha256 and digest_of(read_file(file)) not in self.hashes:
            raise AbicheckError(f"{self}: {link.file_name} does not have a locked hash")

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name + self.specifier


@dataclass(frozen=True)
class Selection:
    """Which of a lock file's packages are meant."""

    machine: str
    python: str | None = None
    extras: Collection[str] = ()  # and groups, by their normalised names

    def python_for(self, lock: Path, requires: str = "") -> str:
        """Unless one is chosen: .python-version's, the active one, or the oldest allowed."""
        allowed = [x for x in pythons_of(["py3-none"]) if _admits(SpecifierSet(requires), x)]
        if self.python and self.python not in allowed:
            raise AbicheckError(f"{lock} is for Python {requires}, not {self.python}")
        pinned = re.findall(
            r"3\.\d+", file_reader(lock.parent)(".python-version").decode(errors="replace")
        )
        active = active_environment()
        likely = [
            self.python,
            *pinned,
            active and active.python_version,
            f"3.{sys.version_info.minor}",
        ]
        return next((x for x in likely if x in allowed), None) or allowed[0]

    def holds(self, marker: str | None, python: str, extras: Collection[str] = ()) -> bool:
        """Whether a marker holds for any patch release. `extras` count as chosen too."""
        if not marker:
            return True
        parsed = Marker(with_extras_decided(marker, {*self.extras, *extras}))
        patches = (marker_environment(self.machine, python, f"{python}.{n}") for n in (0, 99))
        return any(map(parsed.evaluate, patches))

    def require_offered(self, lock: Path, offered: Collection[str]) -> None:
        if unknown := sorted(set(self.extras) - set(map(canonicalize_name, offered))):
            raise AbicheckError(f"{lock} has no extra or group named {unknown[0]}")

    def require_supported(self, lock: Path, markers: Sequence[str], python: str) -> None:
        if markers and not any(self.holds(marker, python) for marker in markers):
            raise AbicheckError(
                f"{lock} is only for {' or '.join(markers)}. Choose with --python and --platform"
            )


class PinEditor(ABC):
    """The tool that keeps a lock file."""

    file: Path  # that declares what is locked

    @abstractmethod
    def command(self, pins: Sequence[str], replaced: str = "") -> str:
        """Return the shell line that changes these pins alone, or "" if the tool has none.

        `replaced` names a package that the first of the pins takes the place of.
        """


@dataclass
class LockFile:
    path: Path
    python: str
    packages: list[LockedPackage] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)  # locked, but only for an extra or a group
    unread: list[str] = field(default_factory=list)  # why each such line could not be read
    is_complete: bool = True  # a requirements file need not list what its packages require
    settings: IndexSettings = field(default_factory=IndexSettings)  # its own options for pip
    editor: PinEditor | None = None  # None where no tool is known to keep it

    @property
    def declaring_file(self) -> Path:
        """The file to edit by hand, to change a pin."""
        return self.editor.file if self.editor else self.path


def with_extras_decided(text: str, extras: Collection[str]) -> str:
    """Rewrite a marker or a requirement, so that each test of an extra is simply true or false."""
    chosen = set(map(canonicalize_name, extras))

    def decided(asked: re.Match[str]) -> str:
        is_chosen = canonicalize_name(asked[2] or asked[3] or "") in chosen
        is_negated = asked[1] == "!=" or asked[4] == "not in"
        return f'os_name {"==" if is_chosen != is_negated else "!="} "posix"'

    return _ASKS_FOR_EXTRA.sub(decided, text)


def _admits(requires: SpecifierSet, python: str) -> bool:
    return any(f"{python}.{patch}" in requires for patch in (*range(30), 99))
