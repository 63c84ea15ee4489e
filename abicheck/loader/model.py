"""What every system's loader is given, and what it answers."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple, Protocol

from abicheck.binary.model import Binary, Import, Linkage


class Provider(Protocol):
    @property
    def linkage(self) -> Linkage: ...

    def definition(self, name: str) -> str | None:
        """The versions under which a symbol is defined, as in `Symbols.exports`."""


@dataclass(frozen=True, eq=False)
class Object:
    """A file in the loader's eyes: something with dependencies that provides symbols."""

    location: str
    provider: Provider
    # "checked" is under test, "host" the TensorFlow that loads it, "system" everything else
    role: Literal["checked", "host", "system"]
    binary: Binary | None = None  # None if only a profile or a policy describes it

    @staticmethod
    def of(binary: Binary, location: str, role: Literal["checked", "system"]) -> "Object":
        return Object(location, binary, role, binary)


@dataclass(frozen=True)
class Scene:
    """A process that has loaded its host, and the files that are about to be loaded into it."""

    machine: str
    program: str | None  # the executable's path, if it is known
    host: Sequence[Object]
    host_is_global: bool
    checked: Sequence[Object]  # these may not be on disk yet
    # A wheel is not installed yet: the files that it adds besides `checked`, and those of its older
    # copy. It will be installed on other machines, where this one's own folders are not.
    added: Set[str]
    removed: Set[str]
    is_shipped: bool
    platforms: Sequence[Sequence[str]]  # each side's tags, for when this machine is not like them
    is_hosts_symbol: Callable[[str], bool]  # by its name, and so never the system's


class Preload(NamedTuple):
    library: Object
    is_global: bool


class MissingLibrary(NamedTuple):
    needer: Object
    name: str
    only_here: str = ""  # a copy that this machine has, and a wheel's users will not


class Obstacle(Enum):
    """A reason, other than something missing, for the loader to refuse a file."""

    DEFECT = auto()
    NAMESAKE = auto()  # the search ends at a file that is no library
    NO_DLOPEN = auto()
    PAGE_SIZE = auto()
    EXECUTABLE_STACK = auto()
    PACKED_RELOCATIONS = auto()
    PROCESSOR_LEVEL = auto()
    SANITIZER = auto()
    STATIC_TLS = auto()
    VERSIONS_OF_STRANGER = auto()  # it needs versions of a library that it does not link to
    NO_VERSION_TABLE = auto()


class Refusal(NamedTuple):
    culprit: Object
    obstacle: Obstacle
    detail: str
    is_certain: bool = True  # if not, it loads on this system and fails on some others


class MissingVersion(NamedTuple):
    needer: Object
    version: str
    provider: Object


class MissingSymbol(NamedTuple):
    needer: Object
    name: str


@dataclass
class Load:
    """The outcome of one `dlopen` with immediate binding."""

    # The library and all that it needs, breadth first, each with the objects that its names mean
    scope: dict[Object, dict[str, Object]] = field(default_factory=dict)
    missing_libraries: list[MissingLibrary] = field(default_factory=list)
    missing_versions: list[MissingVersion] = field(default_factory=list)
    missing_symbols: list[MissingSymbol] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)

    @property
    def succeeds(self) -> bool:
        lacks = self.missing_libraries or self.missing_versions or self.missing_symbols
        return not (lacks or any(refusal.is_certain for refusal in self.refusals))


class Loader(Protocol):
    description: str  # of the system whose libraries it uses
    is_stand_in: bool  # a policy stands in for that system
    host_scope: list[Object]  # the host's libraries, and all that they need

    def load(self, library: Object, after: Sequence[Preload] = ()) -> Load:
        """Load one library, alone or `after` others. Nothing stays loaded."""

    def taken_over(self, definitions: Iterable[Import]) -> list[str]:
        """Those of a library's own symbols for which it would get the host's instead."""
