"""Wheels and libraries that the user names: files, folders, globs and requirements."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass

from abicheck.inputs import arguments
from abicheck.sources.items import Package


@dataclass(frozen=True)
class Wheels:
    label: str
    machine: str = ""  # whose wheel a requirement means

    def collect(self) -> Iterator[Package]:
        for opener in arguments.wheels(self.label, self.machine):
            yield Package(self.label, opener)


@dataclass(frozen=True)
class Libraries:
    label: str
    may_be_glob: bool = True

    def collect(self) -> Iterator[Package]:
        for opener in arguments.libraries(
            self.label if self.may_be_glob else glob.escape(self.label)
        ):
            yield Package(self.label, opener)
