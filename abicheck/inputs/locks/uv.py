"""Reads uv.lock: a graph, of which `uv sync` installs what the project's own packages reach."""

from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from abicheck.errors import AbicheckError
from abicheck.inputs.locks.declarations import Declaration, Section, declarations, read_project
from abicheck.inputs.locks.editing import UvEditor
from abicheck.inputs.locks.files import NOT_FROM_A_WHEEL, links, sha256_in
from abicheck.inputs.locks.model import LockedPackage, LockFile, Selection, Table
from abicheck.urls import Url


def read(path: Path, document: Table, selection: Selection) -> LockFile:
    if document["version"] != 1:
        raise AbicheckError(f"{path}: version {document['version']} of uv.lock is too new for this")
    python = selection.python_for(path, document.get("requires-python", ""))
    selection.require_supported(path, document.get("supported-markers", []), python)
    graph = _Graph(document, selection, python)
    selection.require_offered(path, graph.extras | graph.groups)
    chosen = set(selection.extras)
    project = read_project(path.parent)
    reached = graph.reached(chosen, chosen | _default_groups(project, graph.groups))
    every = graph.reached(graph.extras, graph.groups)
    optional = {each["name"] for each in every} - {each["name"] for each in reached}
    lock = LockFile(path, python, [_locked(each, path) for each in reached], optional)
    if path.name == "uv.lock":  # any other is a script's
        lock.editor = _editor(path, document, graph)
    return lock


def _default_groups(project: Table, every: set[str]) -> set[str]:
    groups = project.get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    return every if groups == "all" else set(map(canonicalize_name, groups))


def _editor(lock: Path, document: Table, graph: "_Graph") -> UvEditor:
    declared = list(declarations(read_project(lock.parent)))
    for member, folder in graph.members.items():
        declared += declarations(read_project(lock.parent / folder), member)
    declared = [each for each in declared if graph.holds(each.requirement.marker)]

    manifest = document.get("manifest", {})
    rules = [*manifest.get("overrides", []), *manifest.get("constraints", [])]
    fixed = {rule["name"] for rule in rules}
    for package in document.get("package", []):
        if "registry" not in package["source"]:
            fixed.add(package["name"])

    def sections_reaching(name: str) -> list[Section]:
        sections = [each.section for each in declared if name in graph.brought_by(each)]
        # An extra or a group is installed together with the main list of its project.
        main = [each for each in sections if not (each.extra or each.group)]
        return list(dict.fromkeys(main or sections))

    return UvEditor(lock.parent / "pyproject.toml", declared, sections_reaching, fixed)


class _Graph:
    def __init__(self, document: Table, selection: Selection, python: str) -> None:
        self._every: list[Table] = document.get("package", [])
        self._by_name: dict[str, list[Table]] = {}
        for package in self._every:
            self._by_name.setdefault(package["name"], []).append(package)
        self._selection, self._python = selection, python
        # A script, and a workspace with no project of its own, have their needs in the manifest.
        self._manifest = manifest = document.get("manifest", {})
        members = manifest.get("members", [])
        self._own = [x for x in self._every if x["name"] in members or "." in x["source"].values()]
        self._groups = [manifest.get("dependency-groups", {})]
        self._groups += [project.get("dev-dependencies", {}) for project in self._own]
        self.groups: set[str] = {name for each in self._groups for name in each}
        self.extras: set[str] = {
            name for x in self._own for name in x.get("optional-dependencies", {})
        }

    @property
    def members(self) -> dict[str, str]:
        """The folder of each project in the workspace, other than the root."""
        folders = {}
        for project in self._own:
            (folder,) = project["source"].values()
            if folder != ".":
                folders[project["name"]] = folder
        return folders

    def holds(self, marker: object, extras: Collection[str] = ()) -> bool:
        return not marker or self._selection.holds(str(marker), self._python, extras)

    def brought_by(self, declaration: Declaration) -> set[str]:
        """Name the packages that one requirement installs."""
        if declaration.name not in self._by_name:
            return set()
        edge = {"name": declaration.name, "extra": list(declaration.requirement.extras)}
        return {package["name"] for package in self._follow([edge], ())}

    def reached(self, extras: set[str], groups: set[str]) -> list[Table]:
        """List the packages that these extras and groups install, less the project's own."""
        edges = [{"name": project["name"], "extra": list(extras)} for project in self._own]
        edges += self._manifest.get("requirements", [])
        edges += [edge for each in self._groups for name in groups for edge in each.get(name, [])]
        # Extras and groups that conflict are in markers, under names of uv's making.
        chosen = [
            f"{kind}-{len(project['name'])}-{project['name']}-{name}"
            for project in self._own
            for kind, names in (("extra", extras), ("group", groups))
            for name in names
        ]
        return self._follow(edges, chosen)

    def _follow(self, edges: list[Table], chosen: Collection[str]) -> list[Table]:
        found, seen = {}, set()
        while edges:
            edge = edges.pop()
            if not self.holds(edge.get("marker"), chosen):
                continue
            package = self._target(edge)
            found[id(package)] = package
            for extra in ("", *edge.get("extra", []), *edge.get("extras", [])):
                if (id(package), extra) not in seen:
                    seen.add((id(package), extra))
                    optional = package.get("optional-dependencies", {})
                    edges += optional.get(extra, []) if extra else package.get("dependencies", [])
        return sorted(
            (x for x in found.values() if x not in self._own), key=lambda package: package["name"]
        )

    def _target(self, edge: Table) -> Table:
        """An edge has a version and a source only where several packages have its name."""
        keys = [key for key in ("version", "source") if key in edge]
        for package in self._by_name.get(edge["name"], ()):
            if all(package.get(key) == edge[key] for key in keys):
                return package
        raise ValueError(f"it needs {edge['name']}, and does not lock it")


def _locked(package: Table, lock: Path) -> LockedPackage:
    name, source = package["name"], package["source"]
    if not {"registry", "url", "path"} & source.keys():
        folder = source.get("editable") or source.get("directory") or source.get("virtual")
        return LockedPackage(
            name, unreadable=NOT_FROM_A_WHEEL, folder=folder and lock.parent / folder
        )

    files = []
    for wheel in [*package.get("wheels", []), *filter(None, [package.get("sdist")])]:
        if "path" in wheel:  # of a registry that is a folder
            place = f"{source['registry']}/{wheel['path']}"
        else:
            place = wheel.get("url") or source["path"]
        files.append((Url.of(place, lock.parent), sha256_in(wheel.get("hash", ""))))
    index = Url.of(source["registry"], lock.parent) if "registry" in source else None
    return LockedPackage(name, f"=={package['version']}", links(name, files), index=index)
