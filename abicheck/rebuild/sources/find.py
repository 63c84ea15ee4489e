"""Tells what kind of project the arguments mean."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from abicheck.errors import AbicheckError
from abicheck.inputs.origin import BAZEL_FILES
from abicheck.rebuild.request import LooseOptions, Request
from abicheck.rebuild.sources import loose, plan, sdist
from abicheck.rebuild.sources.file_kinds import HEADERS
from abicheck.rebuild.sources.loose import LooseSources
from abicheck.rebuild.sources.neighbours import with_neighbours
from abicheck.rebuild.sources.plan import BuildStep
from abicheck.rebuild.sources.tree import SourceTree, op_sources

_MARKS_OF_A_PROJECT = (".git", "README*", "LICEN[SC]E*", "*.sh")


@dataclass(frozen=True)
class Workspace:
    """A Bazel workspace, and the targets to build in it."""

    tree: SourceTree
    targets: tuple[str, ...]  # none means every shared library


@dataclass(frozen=True)
class SelfBuildingProject:
    """A project that is built by its own setup.py, CMake, Makefile or script."""

    tree: SourceTree
    folder: Path  # the project's own, in a tree that may have its neighbours too
    steps: list[BuildStep]
    targets: tuple[str, ...]


Project = Workspace | SelfBuildingProject | LooseSources


def find_project(request: Request) -> Project:
    """Return the project that a request means, and refuse options that do not suit it."""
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
    """Tell what a request builds: loose sources, a Bazel workspace or a self-building project."""
    named, arguments = request.workspace, list(request.targets)
    if len(arguments) == 1 and not named and _is_sdist(arguments[0]):
        named = arguments.pop()
    start = _start_folder(named)
    output = Path(os.path.abspath(request.output))
    if request.command:
        _refuse_root_folder(start)
        steps = [BuildStep("command", Path("command"))]
        return _self_building(SourceTree(start, output), steps, arguments)
    if files := _source_files(arguments, start):
        return loose.gather(files, request.loose)
    has_own_build = bool(plan.main_step(start))
    folders = [start]
    is_on_its_own = (
        named
        and (request.release or has_own_build)
        and not _has_any_file(start, "BUILD", "BUILD.bazel")
    )
    if not is_on_its_own:
        folders += start.parents
    for folder in folders:
        if _has_any_file(folder, *BAZEL_FILES):
            _refuse_root_folder(folder)
            package = start.relative_to(folder)
            targets = tuple(_absolute_label(target, package) for target in arguments)
            return Workspace(SourceTree(folder, output), targets)
    sources = []
    if named or has_own_build or _looks_like_a_project(start):
        _refuse_root_folder(start)
        tree = SourceTree(start, output)
        project = _self_building(tree, plan.plan(tree), arguments)
        if project.steps:
            return project
        sources = [os.path.relpath(start / path) for path in op_sources(project.tree)[:5]]
    if request.into and not named:
        raise AbicheckError(
            "--into needs a project, and there is none here. To have the sources found for you: "
            f"abicheck rebuild {shlex.quote(str(request.into))}"
        )
    raise AbicheckError(
        f"{named or start}: not in a Bazel workspace, and it has no pyproject.toml, setup.py, "
        "CMakeLists.txt or Makefile. Name a project with --workspace DIR, its script with "
        f"--command, or the sources: abicheck rebuild {shlex.join(sources or ['my_op.cc'])}"
    )


def _self_building(
    tree: SourceTree, steps: list[BuildStep], targets: list[str]
) -> SelfBuildingProject:
    """Return the project that these steps build, with what it needs from around its folder."""
    wider = with_neighbours(tree, steps)
    return SelfBuildingProject(wider.tree, wider.folder, wider.steps, tuple(targets))


def _refuse_root_folder(project: Path) -> None:
    """Raise if a project's folder is `/`, as after `COPY . .` in a Dockerfile with no WORKDIR."""
    if project.resolve() == Path("/"):
        raise AbicheckError(
            "the project is in /, and abicheck builds in a copy of its folder. "
            "Move it into a folder of its own"
        )


def _source_files(arguments: list[str], start: Path) -> list[Path]:
    """Return the absolute paths of the arguments that are source files. Refuse a mixture."""
    files = []
    for name in arguments:
        if name.endswith(loose.SOURCES + HEADERS) and ":" not in name:
            path = name if os.path.exists(name) else start / name
            files.append(Path(os.path.abspath(path)))
    if files and len(files) < len(arguments):
        raise AbicheckError("give either source files or Bazel targets, not both")
    return files


def _looks_like_a_project(folder: Path) -> bool:
    """Whether a folder has a `.git`, a README, a licence or a shell script."""
    return any(any(folder.glob(mark)) for mark in _MARKS_OF_A_PROJECT)


def _has_any_file(folder: Path, *names: str) -> bool:
    return any((folder / name).is_file() for name in names)


def _is_sdist(name: str) -> bool:
    return name.endswith(sdist.SUFFIXES) and os.path.isfile(name)


def _start_folder(named: str | None) -> Path:
    """Return the folder that was named, or the current one. An sdist is unpacked first."""
    path = Path(os.path.abspath(named or "."))
    if path.is_dir():
        return path
    if path.suffix == ".whl" and path.exists():
        line = shlex.join(["abicheck", "rebuild", str(named)])
        raise AbicheckError(f"{path.name}: a wheel has no sources. To have them found: {line}")
    if not _is_sdist(str(path)):
        raise AbicheckError(f"{named}: no such folder or sdist")
    return sdist.unpacked(path)


def _absolute_label(target: str, package: Path) -> str:
    """Return the label of a Bazel target that was given relative to `package`."""
    if target.startswith(("//", "@")) or package == Path():
        return target
    separator = "" if target.startswith(":") else "/"
    return f"//{package.as_posix()}{separator}{target}"
