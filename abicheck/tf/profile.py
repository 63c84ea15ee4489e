"""Everything that the checks know of one TensorFlow."""

import posixpath
from collections.abc import Iterator
from functools import cached_property

from abicheck import manylinux
from abicheck.artifacts.model import Metadata
from abicheck.elf.shared_object import Linkage
from abicheck.errors import AbicheckError, Unreadable
from abicheck.tf import headers, names
from abicheck.tf.layouts import Layout
from abicheck.tf.locate import locate
from abicheck.tf.parts import Parts
from abicheck.tf.releases import FLAVOURS
from abicheck.tf.sources import INCLUDE, Source
from abicheck.tf.store import Table
from abicheck.tf.traits import Traits


class TensorFlowLibrary:
    def __init__(self, path: str, linkage: Linkage, parts: Parts, number: int) -> None:
        self.path, self.name, self.linkage = path, posixpath.basename(path), linkage
        self._parts, self._number = parts, number

    @cached_property
    def exports(self) -> Table:
        return self._parts[f"symbols-{self._number}"].tables["rows"]

    @cached_property
    def layouts(self) -> Table:
        part = self._parts[f"classes-{self._number}"]
        if "unreadable" in part.facts:
            raise Unreadable(part.facts["unreadable"])
        return part.tables["rows"]

    def definition(self, name: str) -> str | None:
        return self.exports.get(name)


class Profile:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._parts = Parts(source)
        self._lines: dict[str, frozenset[int] | None] = {}
        binaries = self._parts["binaries"].facts
        self.traits = Traits(**binaries["traits"])
        self.libraries = [
            TensorFlowLibrary(path, _linkage(**linkage), self._parts, number)
            for number, (path, linkage) in enumerate(binaries["libraries"].items())
        ]
        self.framework = next(x for x in self.libraries if names.FRAMEWORK in x.name)
        if source.installed:
            metadata = source.installed.metadata
            self.texts = headers.read_text_facts(source.installed)
        else:
            metadata = Metadata(**self._parts["texts"].facts["metadata"])
            self.texts = headers.TextFacts(**self._parts["texts"].facts["texts"])
        self.installer = source.installed.installer if source.installed else "pip"
        self.distribution = metadata.name.replace("_", "-").lower() or "tensorflow"
        self.version = metadata.version or self.texts.version
        self.minor = names.minor_of(self.version)
        self._platforms = metadata.platforms
        if not self.version:
            raise AbicheckError(f"{source.label}: neither metadata nor headers give its version")

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"

    @property
    def is_published(self) -> bool:
        """Whether it is one of the two flavours that TensorFlow publishes as wheels."""
        return self.installer == "pip" and self.distribution in FLAVOURS

    @cached_property
    def baseline(self) -> manylinux.Policy | None:
        """The oldest system that this TensorFlow is meant to run on."""
        needed = manylinux.oldest_policy(self.traits.needs, self.traits.machine)
        minors = [manylinux.glibc_minor(self._platforms), needed.glibc_minor if needed else None]
        newest = max(filter(None, minors), default=None)
        return manylinux.policy(newest, self.traits.machine) if newest else None

    @cached_property
    def ops(self) -> frozenset[str]:
        if self.source.installed:
            return frozenset(headers.read_ops(self.source.installed))
        return frozenset(self._parts["texts"].facts["ops"])

    def framework_first(self) -> Iterator[TensorFlowLibrary]:
        """The framework answers nearly every question, and the others are ten times its size."""
        yield self.framework
        yield from (library for library in self.libraries if library is not self.framework)

    def exporter(self, symbol: str) -> TensorFlowLibrary | None:
        return next((x for x in self.framework_first() if x.definition(symbol) is not None), None)

    def layout(self, class_name: str, linked: frozenset[str]) -> Layout | None:
        """Looks in the framework, then in those of TensorFlow's libraries that are `linked`."""
        for library in self.framework_first():
            if library is self.framework or library.name in linked:
                text = library.layouts.get(class_name)
                if text:
                    return Layout.decode(text)
        return None

    @property
    def header_table(self) -> Table:
        """A wheel's `located_lines`, by header. An installed TensorFlow's are read in place."""
        return self._parts["texts"].tables["rows"]

    def located_lines(self, header: str) -> frozenset[int] | None:
        """Where a header has CHECKs and their like, or None if there is no such header."""
        if header not in self._lines:
            if self.source.installed:
                text = self.source.installed.read(INCLUDE + header)
                self._lines[header] = None if text is None else headers.located_lines(text)
            else:
                row = self.header_table.get(header)
                self._lines[header] = None if row is None else frozenset(map(int, row.split()))
        return self._lines[header]


def _linkage(
    soname: str,
    needed: list[str],
    rpath: list[str],
    runpath: list[str],
    defined_versions: list[str],
) -> Linkage:
    return Linkage(soname, tuple(needed), tuple(rpath), tuple(runpath), frozenset(defined_versions))


def profile_if_any(text: str | None) -> Profile | None:
    """For commands that can do without: only a TensorFlow that was asked for has to be readable."""
    try:
        return Profile(locate(text))
    except AbicheckError:
        if text is not None:
            raise
        return None
