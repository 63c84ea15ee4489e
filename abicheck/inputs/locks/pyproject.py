"""Reads a project that has no lock: its pyproject.toml, or else its setup.cfg or setup.py."""

from dataclasses import replace
from pathlib import Path

from abicheck.errors import AbicheckError
from abicheck.inputs.index_settings import EXTRA_INDEXES, INDEX, IndexSettings
from abicheck.inputs.locks import pdm
from abicheck.inputs.locks.model import PackageSet, Selection, read_text
from abicheck.inputs.locks.poetry import with_poetrys_login
from abicheck.inputs.locks.unlocked import UnlockedFile, option_lines
from abicheck.inputs.packages import Table
from abicheck.inputs.projects import poetry_tables
from abicheck.inputs.projects.requirement_lists import RequirementLists, read_project
from abicheck.urls import Url


class ComputedRequirements(AbicheckError):
    """Only running the project's build would tell what it requires."""


class PythonProject(UnlockedFile):
    prefers_uv = True  # each extra takes a run of the installer, and pip's take ten times as long

    def __init__(self, path: Path, machine: str) -> None:
        super().__init__(path, machine)
        read_text(path)  # the other readers take a file that is not there for an empty one
        project = read_project(path.parent)
        self._tools = project.get("tool", {})
        self._lists = RequirementLists.of(path.parent)
        if self._lists.main is None or self._lists.has_unread_extras:
            raise ComputedRequirements(
                f"{path}: only running its build would tell what it requires"
            )
        self.optional = {*self._lists.extras, *self._lists.groups}
        self.is_empty = not self._lists.lines(self.optional)
        of_poetry = self._tools.get("poetry", {})
        self.requires_python = project.get("project", {}).get("requires-python", "")
        self.requires_python = self.requires_python or of_poetry.get("dependencies", {}).get(
            "python", ""
        )
        sources = _poetry_sources(of_poetry).overridden(pdm.sources_of(project, path.parent))
        self._options = option_lines(sources)

    def allows(self, python: str) -> bool:
        patches = (f"{python}.{patch}" for patch in (99, *range(30)))
        return any(poetry_tables.admits(self.requires_python, patch) for patch in patches)

    def lines(self, selection: Selection) -> list[str]:
        root = self.path.parent.absolute().as_uri()
        lines = [*self._options, *self._lists.lines(selection.extras)]
        return [line.replace("file:///${PROJECT_ROOT}", root) for line in lines]

    def package_set(self, selection: Selection) -> PackageSet:
        found = super().package_set(selection)
        if found.request and "uv" in self._tools:  # only uv knows what its table does to the rest
            options = [f"--extra={name}" for name in selection.extras if name in self._lists.extras]
            for name in selection.extras.intersection(self._lists.groups):
                options.append(f"--group={self.path.absolute()}:{name}")
            found.packages = None
            found.request = replace(found.request, wanted=self.path, options=options, needs_uv=True)
        return found


def _poetry_sources(table: Table) -> IndexSettings:
    """Return Poetry's sources as pip's indexes. A primary source takes the public one's place."""
    sources = table.get("source", [])
    has_public = any("url" not in source for source in sources)
    urls: dict[str, list[Url]] = {}
    for source in sources:
        if "url" in source:
            is_primary = source.get("priority", "primary") in ("primary", "default")
            is_main = is_primary and not (has_public or INDEX in urls or source.get("secondary"))
            url = with_poetrys_login(Url(source["url"]), source.get("name", ""))
            urls.setdefault(INDEX if is_main else EXTRA_INDEXES, []).append(url)
    return IndexSettings(urls)
