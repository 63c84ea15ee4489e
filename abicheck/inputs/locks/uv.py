"""Reads uv.lock: a graph, of which `uv sync` installs what the project's own packages reach."""

import os
from collections.abc import Collection
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from packaging.utils import canonicalize_name

from abicheck.errors import AbicheckError
from abicheck.inputs.installers.request import CannotInstall
from abicheck.inputs.locks.declarations import Declaration, Section, declarations
from abicheck.inputs.locks.editing import UvEditor
from abicheck.inputs.locks.model import DependencyFile, PackageSet, Selection
from abicheck.inputs.locks.staleness import not_locked
from abicheck.inputs.packages import Checkout, LockedPackage, Table, at_url, listed_links
from abicheck.inputs.projects.requirement_lists import read_project
from abicheck.urls import Url


class UvLock(DependencyFile):
    is_uvs = True

    def __init__(self, path: Path, machine: str, document: Table) -> None:
        super().__init__(path, machine)
        if document["version"] != 1:
            raise AbicheckError(
                f"{path}: version {document['version']} of uv.lock is too new for this"
            )
        self._document = document
        self.requires_python = document.get("requires-python", "")
        graph = _Graph(document, Selection(machine, ""))
        self.optional = graph.extras | graph.groups
        self.is_empty = not document.get("package")
        self._is_a_scripts = path.name.endswith(".py.lock")
        if not self._is_a_scripts:
            self.default_groups = _default_groups(read_project(path.parent), graph.groups)
        self._locked: dict[int, LockedPackage] = {}  # by the identity of its table

    def package_set(self, selection: Selection) -> PackageSet:
        self.require_supported(self._document.get("supported-markers", []), selection)
        for conflict in self._document.get("conflicts", []):
            chosen = selection.extras & {x.get("extra") or x.get("group") for x in conflict}
            if len(chosen) > 1:
                raise CannotInstall(f"{self.path}: {' and '.join(sorted(chosen))} conflict")
        graph, packages = _Graph(self._document, selection), []
        for table in graph.reached():
            if id(table) not in self._locked:
                self._locked[id(table)] = _locked(table, self.path)
            packages.append(self._locked[id(table)])
        for member, folder in graph.members.items():
            packages.append(at_url(member, "", Url.of(folder, self.path.parent)))
        editor = None if self._is_a_scripts else _editor(self.path, self._document, graph)
        return PackageSet(self.path, selection, self.settings, packages, editor=editor)

    def not_locked(self, selection: Selection) -> list[str]:
        if self._is_a_scripts:
            return []
        manifest = self._document.get("manifest", {})
        overruled = {x["name"] for x in manifest.get("overrides", [])} | {
            *manifest.get("excludes", [])
        }
        declared = _declared(self.path, _Graph(self._document, selection))
        lines = [str(each.requirement) for each in declared if each.name not in overruled]
        locked = []
        for package in self._document["package"]:
            is_published = "registry" in package["source"]  # any other source has the last word
            locked.append((package["name"], package["version"] if is_published else ""))
        return not_locked(lines, locked, selection)


def _default_groups(project: Table, every: set[str]) -> set[str]:
    groups = project.get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    return every if groups == "all" else every.intersection(map(canonicalize_name, groups))


def _declared(lock: Path, graph: "_Graph") -> list[Declaration]:
    """List the requirements of a workspace's projects whose marker holds."""
    declared = list(declarations(read_project(lock.parent)))
    for member, folder in graph.members.items():
        declared += declarations(read_project(lock.parent / folder), member)
    return [each for each in declared if graph.holds(each.requirement.marker)]


def _editor(lock: Path, document: Table, graph: "_Graph") -> UvEditor:
    declared = _declared(lock, graph)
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
    def __init__(self, document: Table, selection: Selection) -> None:
        self._every: list[Table] = document.get("package", [])
        self._by_name: dict[str, list[Table]] = {}
        for package in self._every:
            self._by_name.setdefault(package["name"], []).append(package)
        self._selection = selection
        # A script, and a workspace with no project of its own, have their needs in the manifest.
        self._manifest = manifest = document.get("manifest", {})
        members = manifest.get("members", [])
        self._own = []
        for package in self._every:
            folder = package["source"].get("editable") or package["source"].get("virtual")
            if folder == "." or (folder and package["name"] in members):
                self._own.append(package)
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
        return self._selection.holds(marker, extras)

    def brought_by(self, declaration: Declaration) -> set[str]:
        """Name the packages that one requirement installs."""
        if declaration.name not in self._by_name:
            return set()
        edge = {"name": declaration.name, "extra": list(declaration.requirement.extras)}
        return {package["name"] for package in self._follow([edge], ())}

    def reached(self) -> list[Table]:
        """List the packages that the selection installs, less the project's own."""
        extras, groups = self.extras & self._selection.extras, self.groups & self._selection.extras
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
            package = self._target(edge, chosen)
            found[id(package)] = package
            for extra in ("", *edge.get("extra", []), *edge.get("extras", [])):
                if (id(package), extra) not in seen:
                    seen.add((id(package), extra))
                    optional = package.get("optional-dependencies", {})
                    edges += optional.get(extra, []) if extra else package.get("dependencies", [])
        return sorted(
            (x for x in found.values() if x not in self._own), key=lambda package: package["name"]
        )

    def _target(self, edge: Table, chosen: Collection[str]) -> Table:
        """Find the package that an edge leads to.

        Where several have its name, the edge has a version and a source. A script's own edges do
        not, and there each package's markers tell.
        """
        keys = [key for key in ("version", "source") if key in edge]
        fitting = []
        for package in self._by_name.get(edge["name"], ()):
            if all(package.get(key) == edge[key] for key in keys):
                fitting.append(package)
        if not fitting:
            raise ValueError(f"it needs {edge['name']}, and does not lock it")
        for package in fitting if len(fitting) > 1 else ():
            if any(self.holds(each, chosen) for each in package.get("resolution-markers", [])):
                return package
        return fitting[0]


def _locked(package: Table, lock: Path) -> LockedPackage:
    name, version, source = package["name"], package.get("version", ""), package["source"]
    if folder := source.get("editable") or source.get("directory") or source.get("virtual"):
        return LockedPackage(name, version, checkout=Checkout(Url.of(folder, lock.parent)))
    if "git" in source:  # as in URL?subdirectory=a&tag=b#COMMIT
        address = urlsplit(source["git"])
        url = Url(address._replace(query="", fragment="").geturl())
        subdirectory = dict(parse_qsl(address.query)).get("subdirectory", "")
        return LockedPackage(
            name, version, checkout=Checkout(url, "git", address.fragment, subdirectory)
        )

    files = [*package.get("wheels", []), *filter(None, [package.get("sdist")])]
    if "registry" not in source:
        hashes = [file["hash"] for file in files if "hash" in file]
        return at_url(
            name, version, Url.of(source.get("url") or source["path"], lock.parent), hashes
        )
    listed = []
    for file in files:
        place = file.get("url") or os.path.join(source["registry"], file["path"])
        listed.append((Url.of(place, lock.parent), "", [file["hash"]] if "hash" in file else []))
    index = Url.of(source["registry"], lock.parent)
    return LockedPackage(name, version, listed_links(listed), index=index)
