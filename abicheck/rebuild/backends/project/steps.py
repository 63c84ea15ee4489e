"""Finds the compiler errors that a build went on from, as an optional Extension does."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from abicheck.rebuild.sources.tree import SourceTree, is_cxx

_REGISTRATION = re.compile(r"(?m)^\s*REGISTER_(OP|KERNEL_BUILDER)\b|\bTF_InitKernel\b")
_CMAKE_PROBE = re.compile(r"/CMakeFiles/CMake(Scratch|Tmp)/")


class Step(NamedTuple):
    """One run of a compiler, as its wrapper logs it."""

    status: int
    output: str
    inputs: list[str]
    is_link: bool


def op_sources(tree: SourceTree) -> list[Path]:
    """List the sources that register an op or a kernel."""
    return [path for path, text in tree.texts(is_cxx) if _REGISTRATION.search(text)]


def has_swallowed_error(
    log: Path, tree: SourceTree, copy: Path, is_every_error_fatal: bool
) -> bool:
    """Tell whether a project's source failed for good, and an op is missing for it.

    A probe of the compiler is meant to fail, and a step may be tried again with other flags.
    """
    every = (Step(*json.loads(line)) for line in log.read_text().splitlines())
    steps = {tuple(s.inputs): s for s in every if not _CMAKE_PROBE.search(s.output)}.values()
    copy = copy.resolve()
    own = _made_from({str(copy / path) for path in tree.entries}, steps)
    if not any(step.status and own.intersection(step.inputs) for step in steps):
        return False
    linked = {step.output for step in steps if step.is_link and not step.status}
    return is_every_error_fatal or any(
        linked.isdisjoint(_made_from({str(copy / path)}, steps)) for path in op_sources(tree)
    )


def _made_from(sources: set[str], steps: Collection[Step]) -> set[str]:
    """Return these sources, their objects, and the files that those were linked into."""
    files = set(sources)
    for step in sorted(steps, key=lambda step: step.is_link):
        if not step.status and files.intersection(step.inputs):
            files.add(step.output)
    return files
