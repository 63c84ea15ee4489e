"""What the compilers did during a build, which may have gone on after an error of theirs."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from abicheck.rebuild.sources.tree import SourceTree, op_sources

_CMAKE_PROBE = re.compile(r"/CMakeFiles/CMake(Scratch|Tmp)/")


class Run(NamedTuple):
    """One run of a compiler, as its wrapper logs it."""

    status: int
    output: str
    inputs: list[str]
    is_link: bool
    flags: list[str]


class CompilerRuns:
    """The last run of a compiler for each output and its inputs, read from the wrappers' log."""

    def __init__(self, log: Path, tree: SourceTree, copy: Path) -> None:
        latest = {}  # a run may be repeated with other flags
        for line in log.read_text().splitlines():
            run = Run(*json.loads(line))
            if not _CMAKE_PROBE.search(run.output):  # a probe of the compiler is meant to fail
                latest[(run.output, *run.inputs)] = run
        self._runs = list(latest.values())
        self._tree, self._copy = tree, copy.resolve()
        self._own_files = self._made_from({str(self._copy / path) for path in tree.entries})

    @property
    def has_error(self) -> bool:
        """Whether one of the project's sources failed for good."""
        return any(run.status and self._own_files.intersection(run.inputs) for run in self._runs)

    @property
    def lacks_an_op(self) -> bool:
        """Whether a source that registers an op went into no successful link."""
        linked = {run.output for run in self._runs if run.is_link and not run.status}
        for path in op_sources(self._tree):
            if linked.isdisjoint(self._made_from({str(self._copy / path)})):
                return True
        return False

    @property
    def flags(self) -> list[str]:
        """The project's own choices of a standard and of macros, for its C++ sources."""
        flags = []
        for run in self._runs:
            if not self._own_files.intersection(run.inputs):
                continue
            if not all(name.endswith((".c", ".o")) for name in run.inputs):
                flags += run.flags
        return flags

    def _made_from(self, sources: set[str]) -> set[str]:
        """Return these sources, their objects, and the files that those were linked into."""
        files = set(sources)
        for run in sorted(self._runs, key=lambda run: run.is_link):
            if not run.status and files.intersection(run.inputs):
                files.add(run.output)
        return files
