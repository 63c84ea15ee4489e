"""Reads pylock.toml, the standard lock file of PEP 751."""

from pathlib import Path

from packaging.utils import canonicalize_name

from abicheck.errors import AbicheckError
from abicheck.inputs.locks.files import NOT_FROM_A_WHEEL, links
from abicheck.inputs.locks.model import LockedPackage, LockFile, Selection, Table
from abicheck.urls import Url


def read(path: Path, document: Table, selection: Selection) -> LockFile:
    if not document["lock-version"].startswith("1."):
        raise AbicheckError(f"{path}: lock-version {document['lock-version']} is too new for this")
    python = selection.python_for(path, document.get("requires-python", ""))
    selection.require_supported(path, document.get("environments", []), python)
    lock, groups = LockFile(path, python), document.get("default-groups", [])
    offered = [*document.get("extras", []), *document.get("dependency-groups", [])]
    selection.require_offered(path, offered)
    for package in document.get("packages", []):
        name = canonicalize_name(package["name"])
        if package.get("directory", {}).get("path") == ".":
            continue  # the project itself
        if selection.holds(package.get("marker"), python, groups):
            lock.packages.append(_locked(name, package, path))
        elif selection.holds(package["marker"], python, offered):
            lock.left_out.add(name)
    return lock


def _locked(name: str, package: Table, lock: Path) -> LockedPackage:
    if {"vcs", "directory"} & package.keys():
        return LockedPackage(name, unreadable=NOT_FROM_A_WHEEL)
    files = [
        *package.get("wheels", []),
        *filter(None, [package.get("archive"), package.get("sdist")]),
    ]
    places = []
    for file in files:
        url = Url.of(file.get("path") or file["url"], lock.parent)
        places.append((url, file.get("hashes", {}).get("sha256", "")))
    wheels = links(name, places)
    version = package.get("version") or (wheels and wheels[0].version)
    index = Url(package["index"]) if "index" in package else None
    return LockedPackage(name, f"=={version}" if version else "", wheels, index=index)
