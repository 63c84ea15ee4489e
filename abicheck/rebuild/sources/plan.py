"""Works out which of a project's build files to run, and in what order."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from abicheck.inputs.origin import MAKEFILES
from abicheck.rebuild.sources.tree import SourceTree, op_sources
from abicheck.util.files import read_text

BuildSystem = Literal["command", "python", "cmake", "make", "script"]

BUILD_FILES: dict[str, BuildSystem] = {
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
_WILDCARD = re.compile(r"\*\.(cc|cpp|cxx)|(?i:glob)")


class BuildStep(NamedTuple):
    """A build file to run, and the build system that runs it."""

    system: BuildSystem
    file: Path  # from the tree's root. The step runs in its folder.
    is_fallback: bool = False  # needed only if the project's main build makes no op


def main_step(folder: Path) -> BuildStep | None:
    """Return the build that a folder has of its own, with its file's bare name."""
    return next(_steps_in(folder), None)


def plan(tree: SourceTree) -> list[BuildStep]:
    """Return the steps that build a project, in order."""
    main = main_step(tree.root)
    steps = []
    if main and (main.system != "python" or compiles(tree, main)):
        steps.append(main)
    elif main:  # which only packs
        for step in _steps_in(tree.root):
            if compiles(tree, step):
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
    return steps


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
    """List the goals of a Makefile whose own recipe runs a C++ compiler."""
    rules = _MAKE_RULE.finditer(makefile)
    return [rule["goal"] for rule in rules if _CXX_COMPILER.search(rule["recipe"])]


def _steps_in(folder: Path) -> Iterator[BuildStep]:
    """Yield a step for each build file directly in a folder: Python's, CMake's, then Make's."""
    for name, system in BUILD_FILES.items():
        text = read_text(folder / name)
        if os.path.isfile(folder / name) and (name != "pyproject.toml" or "[build-system]" in text):
            yield BuildStep(system, Path(name))


def compiles(tree: SourceTree, step: BuildStep) -> bool:
    """Whether a step's build file shows that it compiles something."""
    files = [step.file]
    if step.system == "python":
        files.append(step.file.with_name("pyproject.toml"))
    return any(re.search(_COMPILES[step.system], tree.text(file)) for file in files)


def _compiling_steps(tree: SourceTree) -> Iterator[BuildStep]:
    """Yield a step for each build file or shell script in a tree that compiles something."""
    for path in tree.entries:
        system = BUILD_FILES.get(path.name)
        if path.suffix == ".sh":
            system = "script"
        if not system or _is_another_repository(tree, path):
            continue
        step = BuildStep(system, path)
        if compiles(tree, step):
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
