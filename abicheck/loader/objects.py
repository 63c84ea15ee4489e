"""A file in the loader's eyes: something with dependencies that provides symbols."""

from dataclasses import dataclass
from typing import Literal, Protocol

from abicheck.elf.shared_object import Linkage, SharedObject
from abicheck.elf.symbols import satisfies


class Provider(Protocol):
    @property
    def linkage(self) -> Linkage: ...

    def definition(self, name: str) -> str | None:
        """The versions under which a symbol is defined, as in `SymbolTable.exports`."""


@dataclass(frozen=True, eq=False)
class Object:
    location: str
    provider: Provider
    # "checked" is under test, "host" the program that loads it, "system" everything else
    role: Literal["checked", "host", "system"]

    def provides(self, name: str, version: str) -> bool:
        return satisfies(self.provider.definition(name), version)

    @property
    def elf(self) -> SharedObject | None:
        return self.provider if isinstance(self.provider, SharedObject) else None
