"""Works out which of a project's build files to run, and in what order."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from abicheck.inputs.origin import MAKEFILES
from abicheck.rebuild.sources.file_kinds import is_build_input, is_cxx
from abicheck.rebuild.sources.tree import SourceTree, op_sources
from abicheck.util.files import read_text

BuildSystem = Literal["command", "python", "cmake", "make", "script"]

_SYSTEMS: dict[str, BuildSystem] = {
    **dict.fromkeys(["setup.py", "pyproject.toml"], "python"),
    "CMakeLists.txt": "cmake",
    **dict.fromkeys(MAKEFILES, "make"),
}
# A sign that such a file compiles, rather than only packs, lints or is part of another's build
_COMPILES = {
    "python": r"Extension\s*[()]|\bext.modules|build_ext|subprocess|os\.system"
    r"|(?i:cmake|meson|scikit.build)",
    "cmake": r"(?i)\bproject\s*\(|cmake_minimum_required",
    "make": r"-shared|\.so\s*:|\bcmake\b",
    "script": r"\s-?-shared\b",
}
_MAKE_RULE = re.compile(r"(?m)^(?P<goal>\w[\w./-]*)\s*:(?!=).*\n(?P<recipe>(?:\t.*\n?)+)")
_CXX_COMPILER = re.compile(r"\bCXX\b|\b(g|c|clang)\+\+")
_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_WILDCARD = re.compile(r"\*\.(cc|cpp|cxx)|(?i:glob)")
_UPWARDS = re.compile(r"(?:(?<![\w.])|(?<=-[IL]))((?:\.\./)+[\w-][\w.-]*)")
_INCLUDE_UPWARDS = re.compile(r'#\s*include\s*"((?:\.\./)+[\w.-]+)')


class BuildStep(NamedTuple):
    """A build file to run, and the build system that runs it."""

    system: BuildSystem
    file: Path  # from the tree's root. The step runs in its folder.
    is_fallback: bool = False  # needed only if the project's main build makes no op


_CMAKE = BuildStep("cmake", Path("CMakeLists.txt"))


def main_step(folder: Path) -> BuildStep | None:
    """Return the build that a folder has of its own, with its file's bare name."""
    return next(_steps_in(folder), None)


def plan(start: Path, output: Path) -> tuple[SourceTree, Path, list[BuildStep]]:
    """Return the files to copy, the path of `start` among them, and the steps."""
    tree = SourceTree(start, output)
    main = main_step(start)
    steps = []
    if main and (main.system != "python" or _compiles(tree, main)):
        steps.append(main)
    elif main:  # which only packs
        for step in _steps_in(start):
            if _compiles(tree, step):
                steps.append(step)
                break
    if not (steps and steps[0].system == "python"):
        has_main = bool(steps)
        builders = [step for step in _builders_of_ops(tree) if step not in steps]
        for step in builders:
            steps.append(step._replace(is_fallback=has_main))
    last = main or _enclosing_python_build(tree, steps)
    if last and last not in steps:
        steps.append(last)
    return with_neighbours(tree, steps)


def _builders_of_ops(tree: SourceTree) -> list[BuildStep]:
    """Return the builds anywhere in a tree that compile its ops' sources, each once."""
    builds = list(_compiling_steps(tree))
    builders = []
    for source in op_sources(tree):
        builder = _builder(tree, builds, source)
        if builder and builder not in builders:
            builders.append(builder)
    return builders


def _enclosing_python_build(tree: SourceTree, steps: list[BuildStep]) -> BuildStep | None:
    """Return the outermost Python build in a subfolder that holds all these steps, if any."""
    if not steps or any(step.system == "python" for step in steps):
        return None
    shared = Path(os.path.commonpath([step.file.parent for step in steps]))
    for folder in reversed([shared, *shared.parents]):
        step = main_step(tree.root / folder)
        if step and step.system == "python":
            return step._replace(file=folder / step.file)
    return None


def compiling_goals(makefile: str) -> list[str]:
    """List the first goal of a Makefile whose own recipe runs a C++ compiler, if it has one."""
    for rule in _MAKE_RULE.finditer(makefile):
        if _CXX_COMPILER.search(rule["recipe"]):
            return [rule["goal"]]
    return []


def with_neighbours(
    tree: SourceTree, steps: list[BuildStep]
) -> tuple[SourceTree, Path, list[BuildStep]]:
    """Widen a project's tree to what it names outside its folder, such as ../include.

    Returns the new tree, the project's folder in it, and the steps from its root.
    """
    start = tree.root
    named = list(_named_outside(tree, steps))
    parents = {}  # the CMake projects to build first, by folder
    for path in named:
        if _is_parents_build(path, start, steps):
            parents[path.parent] = _CMAKE
    outside = _build_inputs_at(named, tree.output)
    if not (outside or parents):
        return tree, Path(), steps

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
    return SourceTree(root, tree.output, tuple(entries)), start.relative_to(root), moved_steps


def _build_inputs_at(paths: list[Path], output: Path | None) -> list[Path]:
    """Return the paths that are files, and then the build inputs below those that are folders."""
    files = [path for path in paths if path.is_file()]
    for folder in filter(os.path.isdir, paths):  # which may hold gigabytes of data too
        for entry in SourceTree(folder, output).entries:
            if is_build_input(entry):
                files.append(folder / entry)
    return files


def _is_parents_build(path: Path, start: Path, steps: list[BuildStep]) -> bool:
    """Whether a binding names the absent build folder of the CMake project that it is part of."""
    is_part = start.is_relative_to(path.parent) and not (start / ".git").exists()
    is_planned = all(step.system != "command" for step in steps)
    is_lacking = path.name == "build" and not path.exists()
    return is_part and is_planned and is_lacking and _compiles(SourceTree(path.parent), _CMAKE)


def _steps_in(folder: Path) -> Iterator[BuildStep]:
    """Yield a step for each build file directly in a folder: Python's, CMake's, then Make's."""
    for name, system in _SYSTEMS.items():
        text = read_text(folder / name)
        if os.path.isfile(folder / name) and (name != "pyproject.toml" or "[build-system]" in text):
            yield BuildStep(system, Path(name))


def _compiles(tree: SourceTree, step: BuildStep) -> bool:
    """Whether a step's build file shows that it compiles something."""
    files = [step.file]
    if step.system == "python":
        files.append(step.file.with_name("pyproject.toml"))
    return any(re.search(_COMPILES[step.system], tree.text(file)) for file in files)


def _compiling_steps(tree: SourceTree) -> Iterator[BuildStep]:
    """Yield a step for each build file or shell script in a tree that compiles something."""
    for path in tree.entries:
        system: BuildSystem | None = "script" if path.suffix == ".sh" else _SYSTEMS.get(path.name)
        if not system or _is_another_repository(tree, path):
            continue
        step = BuildStep(system, path)
        if _compiles(tree, step):
            yield step


def _builder(tree: SourceTree, builds: list[BuildStep], source: Path) -> BuildStep | None:
    """Choose the outermost build that leads to a source, or else any that names it."""

    def rank(step: BuildStep) -> tuple[bool, int, int, int]:
        """Return a sort key: builds above the source, outermost, by system, by shortest name."""
        kind = list(_COMPILES).index(step.system)
        return (
            step.file.parent not in source.parents,
            len(step.file.parts),
            kind,
            len(step.file.name),
        )

    def leads_there(step: BuildStep) -> bool:
        """Whether a build names the source or a folder above it, or builds what lies beside it."""
        text, folder = tree.text(step.file), step.file.parent
        if re.search(rf"\b{re.escape(source.name.partition('.')[0])}\b", text):
            return True
        if folder not in source.parents:
            return False
        inner = source.relative_to(folder).parts[0]
        is_beside = folder == source.parent and (step.system != "script" or _WILDCARD.search(text))
        return bool(is_beside) or (inner in text and step.system != "script")

    return min(filter(leads_there, builds), key=rank, default=None)


def _is_another_repository(tree: SourceTree, path: Path) -> bool:
    """Whether a file lies in a git clone below the tree's root.

    A folder of clones is no project, and their scripts are not for abicheck to run.
    """
    return any((tree.root / folder / ".git").is_dir() for folder in path.parents[:-1])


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
        if len(path.parts) == 1 and (path.suffix == ".sh" or path.name in _SYSTEMS):
            files.append(path)
    return files
