"""A repository: each of its dependency files that git does not ignore."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from abicheck import limits
from abicheck.errors import AbicheckError
from abicheck.inputs import git
from abicheck.inputs.locks import is_usual_path
from abicheck.inputs.locks.conda import NotCondas
from abicheck.inputs.locks.model import read_toml, reading
from abicheck.inputs.locks.project_locks import PROJECT_FILES, lock_of
from abicheck.inputs.requirement_lines import RequirementLines
from abicheck.results import Failure
from abicheck.sources.items import Item, Project, Remark
from abicheck.sources.project import ListsNothing, ProjectFile, ProjectOptions
from abicheck.util import progress
from abicheck.util.threads import map_in_threads
from abicheck.util.walk import walk
from abicheck.util.words import counted

_INSTALLED = re.compile(r"(^|/)(site-packages|dist-packages|node_modules|[^/]+\.(egg|dist)-info)/")


@dataclass(frozen=True)
class Repository:
    label: str  # its folder
    options: ProjectOptions
    is_excluded: Callable[[str], object]  # by the user, given a file's path in the repository

    def collect(self) -> Iterator[Item]:
        files = []
        for path in dependency_files(Path(self.label)):
            if self.is_excluded(os.path.relpath(path, self.label)):
                yield Remark(f"{path} was not checked: it is excluded.")
            else:
                files.append(path)
        item_of = partial(self._item_of, included=_included_by_another(files))
        with progress.task(f"Resolving {counted(len(files), 'dependency file')}"):
            items = list(filter(None, map_in_threads(item_of, files, limits.INSTALLERS_AT_ONCE)))
        yield from items
        projects = [item for item in items if isinstance(item, Project)]
        if not projects:
            raise AbicheckError(
                f"{self.label}: not a Python environment, nor a project with dependencies"
            )
        used = {name for project in projects for way in project.ways for name in way.extras}
        if unknown := sorted(self.options.extras - used):
            raise AbicheckError(f"{self.label}: no file was checked with {unknown[0]}")

    def _item_of(self, path: Path, included: set[Path]) -> Item | None:
        """Return a file's project, or None if it turns out to list no package."""
        source = ProjectFile(str(path), self.options, path.resolve() in included)
        try:
            file = source.open()
            # Each file takes those of the chosen extras that it has.
            options = replace(self.options, extras=self.options.extras.intersection(file.optional))
            return replace(source, options=options).project(file)
        except (ListsNothing, NotCondas):
            return None
        except AbicheckError as error:
            return Project(str(path), [Failure(str(error), str(path))])


def dependency_files(top: Path) -> list[Path]:
    """List a repository's dependency files, less those that a lock or another file stands for."""
    names = [x for x in _files_not_ignored(top) if is_usual_path(x) and not _INSTALLED.search(x)]
    paths = {top / name for name in names if os.path.lexists(top / name)}
    return sorted(path for path in paths if not _is_stood_for(path, paths))


def _is_stood_for(path: Path, others: set[Path]) -> bool:
    lock = lock_of(path)
    if lock and any(lock.resolve() == other.resolve() for other in others):
        return True
    if path.name in PROJECT_FILES:  # the three are read as one
        present = [x for x in map(path.with_name, PROJECT_FILES) if x in others]
        declaring = [x for x in present if _declares_a_project(x)] or present[-1:]
        return path != declaring[0]
    if path.suffix == ".in":
        return path.with_suffix(".txt") in others
    if path.name in ("environment.yml", "environment.yaml"):
        return path.with_name("conda-lock.yml") in others
    return "constraint" in path.name.lower() and "requirement" not in path.name.lower()


def _declares_a_project(path: Path) -> bool:
    """Whether it is a pyproject.toml with more than the settings of tools."""
    if path.name != "pyproject.toml":
        return False
    with suppress(AbicheckError), reading(path):
        document = read_toml(path)
        return bool({"project", "dependency-groups"} & document.keys()) or "poetry" in document.get(
            "tool", {}
        )
    return True  # so that its fault is said


def _included_by_another(files: Sequence[Path]) -> set[Path]:
    included = set()
    for path in files:
        if path.suffix in (".txt", ".in", ".pip"):
            with suppress(AbicheckError), reading(path):
                included.update(RequirementLines.of_file(path).included)
    return included


def _files_not_ignored(top: Path) -> list[str]:
    """Ask git, which also reads the .gitignore files of a folder that is no repository."""
    if not shutil.which("git"):
        return list(_all_files(top))
    list_files = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    listed = b""
    with suppress(AbicheckError):
        listed = git.run("-C", top, *list_files)
    if not listed:
        with tempfile.TemporaryDirectory(prefix="abicheck-") as empty:
            git.run("init", "--quiet", "--template=", empty)
            listed = git.run("-C", top, f"--git-dir={empty}/.git", "--work-tree=.", *list_files)
    names = os.fsdecode(listed).split("\0")
    # git names a submodule, or any repository within another, and does not look into it.
    inner = [f"{x.rstrip('/')}/" for x in names if x and os.path.lexists(top / x / ".git")]
    inner = [folder for folder in inner if not (top / folder).is_symlink()]
    return names + [folder + name for folder in inner for name in _files_not_ignored(top / folder)]


def _all_files(top: Path) -> Iterator[str]:
    for parent, folders, names in walk(top):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (os.path.relpath(os.path.join(parent, name), top) for name in names)
