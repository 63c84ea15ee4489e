"""Finds what a project's build needs from outside its own folder, such as ../include."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from abicheck.rebuild.sources.file_kinds import is_build_input, is_cxx
from abicheck.rebuild.sources.plan import BUILD_FILES, BuildStep, compiles
from abicheck.rebuild.sources.tree import SourceTree

_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_UPWARDS = re.compile(r"(?:(?<![\w.])|(?<=-[IL]))((?:\.\./)+[\w-][\w.-]*)")
_INCLUDE_UPWARDS = re.compile(r'#\s*include\s*"((?:\.\./)+[\w.-]+)')
_CMAKE = BuildStep("cmake", Path("CMakeLists.txt"))


class Widened(NamedTuple):
    """A project's files together with their neighbours."""

    tree: SourceTree
    folder: Path  # the project's own, from the tree's root
    steps: list[BuildStep]


def with_neighbours(tree: SourceTree, steps: list[BuildStep]) -> Widened:
    """Widen a project's tree to what it names outside its folder."""
    start = tree.root
    named = list(_named_outside(tree, steps))
    parents = {}  # the CMake projects to build first, by folder
    for path in named:
        if _is_parents_build(path, start, steps):
            parents[path.parent] = _CMAKE
    outside = _build_inputs_at(named, tree.output)
    if not (outside or parents):
        return Widened(tree, Path(), steps)

    files = [start / entry for entry in tree.entries]
    for folder in parents:
        for entry in SourceTree(folder, tree.output).entries:
            files.append(folder / entry)
    root = Path(os.path.commonpath([start, *parents, *(path.parent for path in outside)]))
    entries = dict.fromkeys(path.relative_to(root) for path in (*files, *outside))

    placed = [*parents.items(), *((start, step) for step in steps)]
    moved_steps = []
    for folder, step in placed:
        moved_steps.append(step._replace(file=(folder / step.file).relative_to(root)))
    wider = SourceTree(root, tree.output, tuple(entries))
    return Widened(wider, start.relative_to(root), moved_steps)


def _build_inputs_at(paths: list[Path], output: Path | None) -> list[Path]:
    """Return the paths that are files, and then the build inputs below those that are folders."""
    files = [path for path in paths if path.is_file()]
    for folder in filter(os.path.isdir, paths):  # which may hold gigabytes of data too
        for entry in SourceTree(folder, output).entries:
            if is_build_input(entry):
                files.append(folder / entry)
    return files


def _is_parents_build(path: Path, start: Path, steps: list[BuildStep]) -> bool:
    """Whether a path is the absent `build` folder of a CMake project around this one."""
    is_part = start.is_relative_to(path.parent) and not (start / ".git").exists()
    is_planned = all(step.system != "command" for step in steps)
    is_lacking = path.name == "build" and not path.exists()
    return is_part and is_planned and is_lacking and compiles(SourceTree(path.parent), _CMAKE)


def _named_outside(tree: SourceTree, steps: list[BuildStep]) -> Iterator[Path]:
    """Yield the paths outside a tree that its build files and #include lines name with `../`."""
    found = []
    for file in _files_that_run(tree, steps):
        found.append((file, _UPWARDS.findall(_COMMENT.sub("", tree.text(file)))))
    for file, text in tree.texts(is_cxx):
        found.append((file, _INCLUDE_UPWARDS.findall(text)))
    for file, names in found:
        for name in names:
            path = Path(os.path.normpath(tree.root / file.parent / name))
            # From a build folder, ../src is the project's own.
            is_own = (tree.root / path.name).exists() and not path.exists()
            if not (is_own or path.is_relative_to(tree.root) or tree.root.is_relative_to(path)):
                yield path


def _files_that_run(tree: SourceTree, steps: list[BuildStep]) -> list[Path]:
    """Return the steps' build files. A user's command may run any that is in the tree's root."""
    if all(step.system != "command" for step in steps):
        return [step.file for step in steps]
    files = []
    for path in tree.entries:
        if len(path.parts) == 1 and (path.suffix == ".sh" or path.name in BUILD_FILES):
            files.append(path)
    return files
