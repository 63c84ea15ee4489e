"""Tells what kind of project the arguments mean."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from abicheck.errors import AbicheckError
from abicheck.inputs.origin import BAZEL_FILES
from abicheck.rebuild.request import LooseOptions, Request
from abicheck.rebuild.sources import loose, plan, sdist
from abicheck.rebuild.sources.loose import LooseSources
from abicheck.rebuild.sources.plan import BuildStep
from abicheck.rebuild.sources.tree import SourceTree, op_sources

_MARKS_OF_A_PROJECT = (".git", "README*", "LICEN[SC]E*", "*.sh")


@dataclass(frozen=True)
class Workspace:
    tree: SourceTree
    targets: tuple[str, ...]  # none means every shared library


@dataclass(frozen=True)
class SelfBuildingProject:
    tree: SourceTree
    folder: Path  # the project's own, in a tree that may have its neighbours too
    steps: list[BuildStep]
    targets: tuple[str, ...]


Project = Workspace | SelfBuildingProject | LooseSources


def find_project(request: Request) -> Project:
    project = _find(request)
    if request.loose != LooseOptions() and not isinstance(project, LooseSources):
        raise AbicheckError("-I, -D, -l, -L and --name are for loose sources. Name those too")
    if isinstance(project, SelfBuildingProject):
        if request.bazel.arguments or request.bazel.stand_ins:
            raise AbicheckError("--stand-in and `--` are for Bazel. Use --command for this build")
        if project.targets and not {"cmake", "make"} & {step.system for step in project.steps}:
            raise AbicheckError(f"{project.targets[0]}: this build has no targets to choose from")
    return project


def _find(request: Request) -> Project:
    named, arguments = request.workspace, list(request.targets)
    if len(arguments) == 1 and not named and _is_sdist(arguments[0]):
        named = arguments.pop()
    start = _folder(named)
    output = Path(os.path.abspath(request.output))
    if request.command:
        steps = [BuildStep("command", Path("command"))]
        return SelfBuildingProject(
            *plan.with_neighbours(SourceTree(start, output), steps), tuple(arguments)
        )
    files = [n for n in arguments if n.endswith(loose.SOURCES + loose.HEADERS) and ":" not in n]
    if files:
        if len(files) < len(arguments):
            raise AbicheckError("give either source files or Bazel targets, not both")
        paths = [Path(os.path.abspath(n if os.path.exists(n) else start / n)) for n in files]
        return loose.gather(paths, request.loose)
    has_own = bool(plan.main_step(start))
    is_on_its_own = (
        named and (request.release or has_own) and not _has(start, "BUILD", "BUILD.bazel")
    )
    for folder in (start,) if is_on_its_own else (start, *start.parents):
        if _has(folder, *BAZEL_FILES):
            targets = tuple(_absolute(t, start.relative_to(folder)) for t in arguments)
            return Workspace(SourceTree(folder, output), targets)
    sources = ["my_op.cc"]
    if named or has_own or any(any(start.glob(mark)) for mark in _MARKS_OF_A_PROJECT):
        project = SelfBuildingProject(*plan.plan(start, output), tuple(arguments))
        if project.steps:
            return project
        sources = [os.path.relpath(start / x) for x in op_sources(project.tree)[:5]] or sources
    if request.into and not named:
        raise AbicheckError(
            "--into needs a project, and there is none here. To have the sources found for you: "
            f"abicheck rebuild {shlex.quote(str(request.into))}"
        )
    raise AbicheckError(
        f"{named or start}: not in a Bazel workspace, and it has no pyproject.toml, setup.py, "
        "CMakeLists.txt or Makefile. Name a project with --workspace DIR, its script with "
        f"--command, or the sources: abicheck rebuild {shlex.join(sources)}"
    )


def _has(folder: Path, *names: str) -> bool:
    return any((folder / name).is_file() for name in names)


def _is_sdist(name: str) -> bool:
    return name.endswith(sdist.SUFFIXES) and os.path.isfile(name)


def _folder(named: str | None) -> Path:
    path = Path(os.path.abspath(named or "."))
    if path.is_dir():
        return path
    if path.suffix == ".whl" and path.exists():
        line = shlex.join(["abicheck", "rebuild", str(named)])
        raise AbicheckError(f"{path.name}: a wheel has no sources. To have them found: {line}")
    if not _is_sdist(str(path)):
        raise AbicheckError(f"{named}: no such folder or sdist")
    return sdist.unpacked(path)


def _absolute(target: str, package: Path) -> str:
    if target.startswith(("//", "@")) or package == Path():
        return target
    return f"//{package.as_posix()}{'' if target.startswith(':') else '/'}{target}"
