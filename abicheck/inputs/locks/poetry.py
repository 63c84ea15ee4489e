"""Reads poetry.lock, which has the hashes of files, and leaves their addresses to the index."""

from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from abicheck.inputs.locks.declarations import Section, declarations, read_project
from abicheck.inputs.locks.editing import PoetryEditor
from abicheck.inputs.locks.files import NOT_FROM_A_WHEEL, links, sha256_in
from abicheck.inputs.locks.model import LockedPackage, LockFile, Selection, Table
from abicheck.urls import Url


def read(path: Path, document: Table, selection: Selection) -> LockFile:
    metadata = document["metadata"]
    python = selection.python_for(path, _specifier(metadata.get("python-versions", "")))
    editor = PoetryEditor(path.parent / "pyproject.toml", _sections(path, document))
    lock = LockFile(path, python, editor=editor)
    extras = document.get("extras", {})
    groups = (group for x in document.get("package", []) for group in x.get("groups", []))
    selection.require_offered(path, [*extras, *groups])
    asked = {canonicalize_name(x.split()[0]) for e in selection.extras for x in extras.get(e, [])}
    for package in document.get("package", []):
        name, markers = canonicalize_name(package["name"]), package.get("markers", "")
        # Before version 2.1 there are no markers, and nothing shows what an extra leads to.
        is_wanted = bool(markers or not package.get("optional") or asked)
        by_group = markers if isinstance(markers, dict) else {}
        choices = (
            [by_group.get(group) for group in package.get("groups", ())] if by_group else [markers]
        )
        if is_wanted and any(selection.holds(marker, python) for marker in choices):
            files = package.get("files") or metadata.get("files", {}).get(package["name"], [])
            lock.packages.append(_locked(name, package, files, path))
        elif package.get("optional"):
            lock.left_out.add(name)
    return lock


def _sections(lock: Path, document: Table) -> dict[str, Section]:
    """Map each package that `poetry add` can pin, and change nothing else, to its list."""
    places: dict[str, list[Section | None]] = {}
    for name, section in _entries(read_project(lock.parent)):
        places.setdefault(canonicalize_name(name), []).append(section)
    for package in document.get("package", []):
        name = canonicalize_name(package["name"])
        if name not in places and not package.get("optional"):  # another package requires it
            groups = package.get("groups", [])
            places[name] = [Section()] if "main" in groups else [Section(group=x) for x in groups]
    sections = {}
    for name, found in places.items():
        if len(found) == 1 and found[0] is not None:
            sections[name] = found[0]
    return sections


def _entries(project: Table) -> Iterator[tuple[str, Section | None]]:
    """Yield each declared package with its list, or with None if it has more than a version."""
    for section, requirement in declarations(project):
        is_plain = not (requirement.extras or requirement.marker or requirement.url)
        yield requirement.name, section if is_plain else None
    own = project.get("tool", {}).get("poetry", {})
    tables = {Section(): own.get("dependencies", {})}
    for group, table in own.get("group", {}).items():
        tables[Section(group=group)] = table.get("dependencies", {})
    for section, table in tables.items():
        for name, entry in table.items():
            yield name, section if isinstance(entry, str) else None


def _specifier(constraint: str) -> str:
    """Of Poetry's own forms for the project's Python, such as ^3.10, only the lower end is kept."""
    if "|" in constraint or constraint == "*":
        return ""
    if constraint.startswith("~") and not constraint.startswith("~="):
        return f"=={'.'.join(constraint[1:].split('.')[:2])}.*"
    return f"=={constraint}" if constraint[:1].isdigit() else constraint.replace("^", ">=")


def _locked(name: str, package: Table, files: list[Table], lock: Path) -> LockedPackage:
    source, pin = package.get("source", {}), f"=={package['version']}"
    hashes = [sha256_in(file["hash"]) for file in files]
    if source.get("type") in ("file", "url"):
        file = Url.of(source["url"], lock.parent), "".join(hashes[:1])
        return LockedPackage(name, pin, links(name, [file]))
    if source.get("type") in ("git", "directory"):
        return LockedPackage(name, unreadable=NOT_FROM_A_WHEEL)
    index = Url.of(source["url"], lock.parent) if source.get("url") else None
    return LockedPackage(name, pin, None, frozenset(filter(None, hashes)), index)
