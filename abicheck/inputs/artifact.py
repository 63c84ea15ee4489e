"""The thing being checked, wherever it came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from abicheck.binary.files import Buffer
from abicheck.binary.formats import WINDOWS_SUFFIXES, is_flattened_link, open_slices
from abicheck.binary.model import Binary
from abicheck.errors import AbicheckError

if TYPE_CHECKING:
    from abicheck.inputs.links import WheelLink

_WORTH_CACHING = 32 << 10


@dataclass(frozen=True)
class Metadata:
    """A distribution's name, version, requirements and wheel tags."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()  # its wheel's tags, as in "cp311-abi3"

    @property
    def pin(self) -> str:
        """The requirement for its release on an index, which has no local versions."""
        return f"{self.name}=={self.version.partition('+')[0]}"


@dataclass(frozen=True, eq=False)
class Library:
    """One parsed native library of an artifact, and where it lies."""

    path: str  # as reports show it
    location: str  # absolute, or relative to the site-packages that a wheel will be installed in
    binary: Binary
    other_slices: tuple[Binary, ...] = ()  # of a universal file
    identity: str = ""  # what its facts are cached under, if they are worth it


@dataclass
class Artifact:
    """A wheel, an installed distribution or some loose files, with the libraries found there."""

    label: str
    metadata: Metadata = Metadata()
    libraries: list[Library] = field(default_factory=list)
    # By path. Kept rather than raised, so that a project can exclude a file that it knows is odd.
    unreadable: dict[str, str] = field(default_factory=dict)
    is_packaged: bool = False  # a wheel or an installed distribution, not loose files
    # For a wheel, where its members that are no libraries will be installed. Otherwise None.
    other_files: list[str] | None = None
    links: list[str] = field(default_factory=list)  # symbolic links, which install as text files
    origin: str = ""  # a package's: its wheel's path, its project's folder, or NAME==VERSION
    link: "WheelLink | None" = None  # the file that a dependency file chose
    is_just_built: bool = False  # by `rebuild`, which would do no better a second time
    provenance: int = 0  # the builds that the wheel it was made from can have been built for
    python_sources: Callable[[], Mapping[str, str]] = dict  # the text of each file, by its path

    @property
    def is_published(self) -> bool:
        """Whether it came from an index, and so is most likely another's work."""
        return self.origin == self.metadata.pin

    @property
    def paths(self) -> list[str]:
        """The paths of all its libraries, the unreadable ones included."""
        return [*(library.path for library in self.libraries), *self.unreadable]

    def add(self, path: str, location: str, data: Buffer, identity: str = "") -> None:
        """Parse a file that `may_be_library`, and record it as a library, a link or unreadable.

        Its `identity` changes whenever it does.
        """
        if self._is_for_another_system(path):
            return
        if self.is_packaged and is_flattened_link(data):
            self.links.append(path)
            return
        name = self.label if path == self.label else f"{self.label}: {path}"
        try:
            slices = open_slices(data, name)
        except AbicheckError as error:
            self.unreadable[path] = str(error)
            return
        if not slices:
            return
        if len(data) < _WORTH_CACHING:
            identity = ""
        self.libraries.append(Library(path, location, slices[0], tuple(slices[1:]), identity))

    def _is_for_another_system(self, path: str) -> bool:
        """Whether a file's suffix shows that nothing on the wheel's own platform loads it."""
        platforms = self.metadata.platforms
        if path.endswith(".dylib") and any("linux" in tag for tag in platforms):
            return True
        is_for_unix = any(tag.startswith(("linux", "manylinux", "macosx")) for tag in platforms)
        return is_for_unix and path.lower().endswith(WINDOWS_SUFFIXES)
