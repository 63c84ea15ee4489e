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
    def __init__(self, log: Path, tree: SourceTree, copy: Path) -> None:
        """A probe of the compiler is meant to fail, and a run may be repeated with other flags."""
        every = (Run(*json.loads(line)) for line in log.read_text().splitlines())
        self._runs = {
            tuple(x.inputs): x for x in every if not _CMAKE_PROBE.search(x.output)
        }.values()
        self._tree, self._copy = tree, copy.resolve()
        self._own = self._made_from({str(self._copy / path) for path in tree.entries})

    @property
    def has_error(self) -> bool:
        """Whether one of the project's sources failed for good."""
        return any(run.status and self._own.intersection(run.inputs) for run in self._runs)

    @property
    def lacks_an_op(self) -> bool:
        linked = {run.output for run in self._runs if run.is_link and not run.status}
        made = (self._made_from({str(self._copy / path)}) for path in op_sources(self._tree))
        return any(map(linked.isdisjoint, made))

    @property
    def flags(self) -> list[str]:
        """The project's own choices of a standard and of macros, for its C++ sources."""
        runs = (run for run in self._runs if self._own.intersection(run.inputs))
        in_cxx = (run for run in runs if not all(x.endswith((".c", ".o")) for x in run.inputs))
        return [flag for run in in_cxx for flag in run.flags]

    def _made_from(self, sources: set[str]) -> set[str]:
        """Return these sources, their objects, and the files that those were linked into."""
        files = set(sources)
        for run in sorted(self._runs, key=lambda run: run.is_link):
            if not run.status and files.intersection(run.inputs):
                files.add(run.output)
        return files
