"""What one library says about itself, whichever TensorFlow it is checked against."""

import posixpath
from functools import cached_property

from abicheck.artifacts.model import Library
from abicheck.elf.classes import Class, read_classes
from abicheck.elf.code import Code
from abicheck.elf.pointers import Pointers
from abicheck.facts.markers import Marker, read_markers
from abicheck.facts.ops import Registrations, read_registrations
from abicheck.facts.stamp import Stamp, read_stamp
from abicheck.tf import names
from abicheck.tf.layouts import is_exposed


class LibraryFacts:
    """Each fact is read on first use, and may raise `Unreadable`."""

    def __init__(self, library: Library) -> None:
        self.path, self.location, self.elf = library.path, library.location, library.elf
        self.file_name = posixpath.basename(library.path)

    @cached_property
    def api_imports(self) -> list[str]:
        """The imports named like TensorFlow's. A sibling library may define some of them."""
        imports = self.elf.symbols.imports if self.elf.readable else []
        return [s.name for s in imports if not s.weak and names.is_api_symbol(s.name)]

    @cached_property
    def links_tensorflow(self) -> bool:
        return self.elf.readable and any(map(names.is_library, self.elf.linkage.needed))

    @cached_property
    def uses_tensorflow(self) -> bool:
        return self.links_tensorflow or any(map(names.is_own_api, self.api_imports))

    @cached_property
    def is_copy_of_tensorflow(self) -> bool:
        soname = self.elf.linkage.soname if self.elf.readable else ""
        return names.is_library(self.file_name) or names.is_library(soname)

    @cached_property
    def stamp(self) -> Stamp | None:
        return read_stamp(self.elf)

    @cached_property
    def classes(self) -> list[Class]:
        """Those that derive from a class of TensorFlow's."""
        return read_classes(self.elf, self._pointers, may_be_tensorflows, with_roots=False)

    @cached_property
    def markers(self) -> list[Marker]:
        return read_markers(self.elf, self._code)

    @cached_property
    def registrations(self) -> Registrations:
        return read_registrations(self.elf, self._code)

    @cached_property
    def _pointers(self) -> Pointers:
        return Pointers(self.elf)

    @cached_property
    def _code(self) -> Code:
        return Code(self.elf, self._pointers)


def may_be_tensorflows(found: Class) -> bool:
    """A library's own copy of protobuf or abseil is private to it, and may differ freely."""
    return is_exposed(found.name) if found.imported else names.is_own_type(found.name)
