"""Reads uv.lock: a graph, of which `uv sync` installs what the project's own packages reach."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from abicheck.errors import AbicheckError
from abicheck.inputs.locks.files import NOT_FROM_A_WHEEL, links, sha256_in
from abicheck.inputs.locks.model import LockedPackage, LockFile, Selection, folder_option

Table = dict[str, Any]


def read(path: Path, document: Table, selection: Selection) -> LockFile:
    if document["version"] != 1:
        raise AbicheckError(f"{path}: version {document['version']} of uv.lock is too new for this")
    python = selection.python_for(path, document.get("requires-python", ""))
    every: list[Table] = document.get("package", [])
    members = document.get("manifest", {}).get("members", [])
    own = [x for x in every if x["name"] in members or "." in x["source"].values()]
    graph = _Graph(every, own, selection, python)
    # A script, and a workspace with no project of its own, have their needs in the manifest.
    manifest = document.get("manifest", {})
    loose = [
        *manifest.get("requirements", []),
        *graph.groups(manifest.get("dependency-groups", {})),
    ]
    reached = graph.reached(loose)
    packages = [_locked(each, path) for each in reached if each not in own]
    project = ["uv", *folder_option("--project", path)]
    add, remove = [*project, "add"], [*project, "remove"]
    optional = {x["name"] for x in graph.offered()} - {each["name"] for each in reached}
    return LockFile(path, python, packages, optional, add=add, remove=remove)


class _Graph:
    def __init__(
        self, every: list[Table], own: list[Table], selection: Selection, python: str
    ) -> None:
        self._every, self._own, self._selection, self._python = every, own, selection, python
        # Extras and groups that conflict are in markers, under names of uv's making.
        self._chosen = [
            f"{kind}-{len(project['name'])}-{project['name']}-{name}"
            for project in own
            for kind, names in (("extra", selection.extras), ("group", ("dev", *selection.extras)))
            for name in names
        ]

    def groups(self, groups: Table) -> list[Table]:
        return [x for name in ("dev", *self._selection.extras) for x in groups.get(name, [])]

    def offered(self) -> Iterator[Table]:
        for project in self._own:
            for key in ("optional-dependencies", "dev-dependencies"):
                yield from (edge for edges in project.get(key, {}).values() for edge in edges)

    def reached(self, edges: list[Table]) -> list[Table]:
        for project in self._own:
            edges.append({"name": project["name"], "extra": list(self._selection.extras)})
            edges += self.groups(project.get("dev-dependencies", {}))
        found, seen = {}, set()
        while edges:
            edge = edges.pop()
            if not self._selection.holds(edge.get("marker"), self._python, self._chosen):
                continue
            package = self._target(edge)
            found[id(package)] = package
            for extra in ("", *edge.get("extra", []), *edge.get("extras", [])):
                if (id(package), extra) not in seen:
                    seen.add((id(package), extra))
                    optional = package.get("optional-dependencies", {})
                    edges += optional.get(extra, []) if extra else package.get("dependencies", [])
        return sorted(found.values(), key=lambda package: package["name"])

    def _target(self, edge: Table) -> Table:
        """An edge has a version and a source only where several packages have its name."""
        keys = [key for key in ("name", "version", "source") if key in edge]
        for package in self._every:
            if all(package.get(key) == edge[key] for key in keys):
                return package
        raise ValueError(f"it needs {edge['name']}, and does not lock it")


def _locked(package: Table, lock: Path) -> LockedPackage:
    name, source = package["name"], package["source"]
    if not {"registry", "url", "path"} & source.keys():
        return LockedPackage(name, unreadable=NOT_FROM_A_WHEEL)

    def place(wheel: Table) -> str:
        if "path" in wheel:  # of a registry that is a folder
            return f"{source['registry']}/{wheel['path']}"
        return str(wheel.get("url") or source["path"])

    files = [(place(x), sha256_in(x.get("hash", ""))) for x in package.get("wheels", [])]
    return LockedPackage(name, f"=={package['version']}", links(name, files, lock))
