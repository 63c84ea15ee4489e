"""Tells what kind of project the arguments mean."""

import os
import shutil
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from abicheck import cache
from abicheck.binary.files import fingerprint
from abicheck.cache import folders
from abicheck.errors import AbicheckError, reason
from abicheck.inputs.archive import Archive
from abicheck.inputs.metadata import source_links
from abicheck.rebuild.request import LooseOptions, Request
from abicheck.rebuild.sources import loose
from abicheck.rebuild.sources.loose import LooseSources
from abicheck.rebuild.sources.tree import SourceTree, read_text
from abicheck.rules.advice import REBUILD

BuildSystem = Literal["command", "python", "cmake", "make"]

_BAZEL = ("WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel")
_ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")


@dataclass(frozen=True)
class Workspace:
    tree: SourceTree
    targets: tuple[str, ...]  # none means every shared library


@dataclass(frozen=True)
class SelfBuildingProject:
    tree: SourceTree
    system: BuildSystem
    targets: tuple[str, ...]


Project = Workspace | SelfBuildingProject | LooseSources


def find_project(request: Request) -> Project:
    project = _find(request)
    if request.loose != LooseOptions() and not isinstance(project, LooseSources):
        raise AbicheckError("-I, -D, -l, -L and --name are for loose sources. Name those too")
    if isinstance(project, SelfBuildingProject):
        if request.bazel.arguments or request.bazel.stand_ins:
            raise AbicheckError("--stand-in and `--` are for Bazel. Use --command for this build")
        if project.targets and project.system not in ("cmake", "make"):
            raise AbicheckError(f"{project.targets[0]}: this build has no targets to choose from")
    return project


def _find(request: Request) -> Project:
    named, arguments = request.workspace, list(request.targets)
    if len(arguments) == 1 and not named and _is_package(arguments[0]):
        named = arguments.pop()
    start = _folder(named)
    output = Path(os.path.abspath(request.output))
    if request.command:
        return SelfBuildingProject(SourceTree(start, output), "command", tuple(arguments))
    files = [n for n in arguments if n.endswith(loose.SOURCES + loose.HEADERS) and ":" not in n]
    if files:
        if len(files) < len(arguments):
            raise AbicheckError("give either source files or Bazel targets, not both")
        paths = [Path(os.path.abspath(n if os.path.exists(n) else start / n)) for n in files]
        return loose.gather(paths, request.loose)
    system = _own_system(start)
    is_on_its_own = named and system and not _has(start, "BUILD", "BUILD.bazel")
    for folder in (start,) if is_on_its_own else (start, *start.parents):
        if _has(folder, *_BAZEL):
            targets = tuple(_absolute(t, start.relative_to(folder)) for t in arguments)
            return Workspace(SourceTree(folder, output), targets)
    if system:
        return SelfBuildingProject(SourceTree(start, output), system, tuple(arguments))
    if request.into and not named:
        raise _sources_needed(request.into)
    raise AbicheckError(
        f"{named or start}: not in a Bazel workspace, and it has no pyproject.toml, setup.py, "
        "CMakeLists.txt or Makefile. Name a project with --workspace DIR, its script with "
        f"--command, or the sources: {REBUILD.command} my_op.cc"
    )


def _has(folder: Path, *names: str) -> bool:
    return any((folder / name).is_file() for name in names)


def _is_package(name: str) -> bool:
    return name.endswith((".whl", *_ARCHIVES)) and os.path.isfile(name)


def _folder(named: str | None) -> Path:
    path = Path(os.path.abspath(named or "."))
    if path.is_dir():
        return path
    if not _is_package(str(path)):
        raise AbicheckError(f"{named}: no such folder or sdist")
    if path.suffix == ".whl":
        raise _sources_needed(path)

    def unpack(folder: Path) -> None:
        try:
            if path.suffix == ".zip":
                shutil.unpack_archive(path, folder)
            else:
                with tarfile.open(path) as archive:
                    archive.extractall(folder, filter="data")
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
            raise AbicheckError(f"{named}: cannot unpack it: {reason(error)}") from error

    folder = folders.make_once(cache.keyed("builds", "sdist", fingerprint(str(path))), unpack)
    tops = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder


def _own_system(folder: Path) -> BuildSystem | None:
    if _has(folder, "setup.py") or "[build-system]" in read_text(folder / "pyproject.toml"):
        return "python"
    if _has(folder, "CMakeLists.txt"):
        return "cmake"
    return "make" if _has(folder, "Makefile", "makefile", "GNUmakefile") else None


def _absolute(target: str, package: Path) -> str:
    if target.startswith(("//", "@")) or package == Path():
        return target
    return f"//{package.as_posix()}{'' if target.startswith(':') else '/'}{target}"


def _sources_needed(wheel: Path) -> AbicheckError:
    archive = Archive(wheel)
    with archive.zip:
        metadata = archive.metadata()
        links = source_links(archive.read(f"{archive.dist_info()}/METADATA") or b"")
    where = f"Its metadata points to {' and '.join(links)}" if links else "Its metadata has no link"
    return AbicheckError(
        f"{wheel.name}: a wheel cannot be rebuilt without its sources. {where}. Get those of "
        f"{metadata.name} {metadata.version}, and run: {REBUILD.command} --workspace SOURCES "
        f"--into {wheel.name}"
    )
