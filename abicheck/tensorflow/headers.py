"""A host's headers: read in place if it is installed, and otherwise from its cached profile."""

from functools import cache
from typing import Protocol

from abicheck.inputs.artifact import Metadata
from abicheck.tensorflow import texts
from abicheck.tensorflow.files import INCLUDE, HostFiles
from abicheck.tensorflow.host_cache import HostCache
from abicheck.tensorflow.texts import TextFacts
from abicheck.util.table_file import Table


class Headers(Protocol):
    metadata: Metadata
    facts: TextFacts

    def located_lines(self, header: str) -> frozenset[int] | None:
        """Where a header has CHECKs and their like, or None if there is no such header."""


class HeadersInPlace:
    def __init__(self, files: HostFiles) -> None:
        self._files = files
        self.metadata, self.facts = files.metadata, texts.read_text_facts(files)
        self._lines = cache(self._read_lines)

    def located_lines(self, header: str) -> frozenset[int] | None:
        return self._lines(header)

    def _read_lines(self, header: str) -> frozenset[int] | None:
        text = self._files.read(INCLUDE + header)
        return None if text is None else texts.located_lines(text)


class CachedHeaders:
    def __init__(self, parts: HostCache) -> None:
        self._part = parts["texts"]
        self.metadata = Metadata(**self._part.facts["metadata"])
        self.facts = TextFacts(**self._part.facts["texts"])
        self.lines: Table = self._part.tables["rows"]

    def located_lines(self, header: str) -> frozenset[int] | None:
        row = self.lines.get(header)
        return None if row is None else frozenset(map(int, row.split()))
