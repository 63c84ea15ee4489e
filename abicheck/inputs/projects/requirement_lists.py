"""A project's lists of requirements: the main one, its extras and its groups."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from abicheck.inputs.installed import file_reader
from abicheck.inputs.packages import Table
from abicheck.inputs.projects import poetry_tables
from abicheck.inputs.projects.metadata import metadata_of_folder, with_marker


def read_project(folder: Path) -> Table:
    """Return a folder's pyproject.toml, or an empty table if it has none."""
    return tomli.loads(file_reader(folder)("pyproject.toml").decode("utf-8-sig"))


@dataclass(frozen=True)
class RequirementLists:
    name: str  # of the project. All names are normalised
    main: list[str] | None  # None where only running its build would tell
    extras: dict[str, list[str]]
    groups: dict[str, list[str]]
    has_unread_extras: bool

    @staticmethod
    def of(folder: Path) -> "RequirementLists":
        project, metadata = read_project(folder), metadata_of_folder(folder)
        tools = project.get("tool", {})
        standard = project.get("dependency-groups", {})
        groups: dict[str, list[str]] = {}
        for table in (
            {name: _group_lines(name, standard) for name in standard},
            poetry_tables.group_requirements(tools.get("poetry", {}), folder),
            tools.get("pdm", {}).get("dev-dependencies", {}),
            {"dev": tools.get("uv", {}).get("dev-dependencies", [])},
        ):
            for name, lines in table.items():
                if lines:
                    groups.setdefault(canonicalize_name(name), []).extend(lines)
        extras: dict[str, list[str]] = {
            canonicalize_name(x): metadata.extras[x] for x in metadata.extras
        }
        is_package = "project" in project or "poetry" in tools or (folder / "setup.py").exists()
        is_package |= metadata.requires is not None
        main = metadata.requires if is_package else []
        return RequirementLists(
            canonicalize_name(metadata.name), main, extras, groups, metadata.has_unread_extras
        )

    @property
    def are_whole(self) -> bool:
        """Whether they list something, and all that the project requires."""
        has_lines = any([self.main, *self.extras.values(), *self.groups.values()])
        return has_lines and self.main is not None and not self.has_unread_extras

    def lines(self, chosen: Collection[str]) -> list[str]:
        """List the requirements with some extras and groups, and the extras that those name."""
        pending = list(self.main or [])
        for name in sorted(chosen):
            pending += [*self.extras.get(name, []), *self.groups.get(name, [])]
        lines, followed = [], set(chosen)
        while pending:
            line = pending.pop(0).removeprefix("-e ")
            requirement = (
                None if "://" in line or line.startswith((".", "/")) else Requirement(line)
            )
            if not requirement or canonicalize_name(requirement.name) != self.name:
                lines.append(line)
                continue
            for extra in set(map(canonicalize_name, requirement.extras)) - followed:
                followed.add(extra)
                marker = str(requirement.marker or "")
                pending += [with_marker(each, marker) for each in self.extras.get(extra, [])]
        return lines


def _group_lines(name: str, groups: Table) -> list[str]:
    """List a standard group's requirements, with those of the groups that it includes."""
    (entries,) = (groups[x] for x in groups if canonicalize_name(x) == canonicalize_name(name))
    lines = []
    for entry in entries:
        lines += [entry] if isinstance(entry, str) else _group_lines(entry["include-group"], groups)
    return lines
