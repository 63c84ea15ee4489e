"""Reads Pipfile.lock, and a Pipfile that has none."""

import json
import os
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from abicheck.inputs.index_settings import EXTRA_INDEXES, INDEX, IndexSettings, is_public
from abicheck.inputs.locks.model import DependencyFile, PackageSet, Selection, read_text, read_toml
from abicheck.inputs.locks.staleness import not_locked
from abicheck.inputs.locks.unlocked import UnlockedFile, option_lines
from abicheck.inputs.packages import Checkout, LockedPackage, Table, at_url
from abicheck.urls import Url

_NO_CATEGORIES = ("_meta", "source", "requires", "pipenv", "scripts", "pipfile")
_CATEGORY_NAMES = {"packages": "", "default": "", "dev-packages": "dev", "develop": "dev"}


class PipfileLock(DependencyFile):
    def __init__(self, path: Path, machine: str) -> None:
        super().__init__(path, machine)
        document = json.loads(read_text(path))
        self._sources = _sources(document["_meta"].get("sources", []))
        self.stated_python = _python_in(document["_meta"].get("requires", {}))
        self._categories = _categories(document)
        self.optional = self._categories.keys() - {""}
        self.is_empty = not any(self._categories.values())

    def package_set(self, selection: Selection) -> PackageSet:
        packages = {}
        for category in (*sorted(selection.extras), ""):  # the main one's version wins
            for name, entry in self._categories.get(category, {}).items():
                if selection.holds(entry.get("markers")) and entry.get("path") != ".":
                    packages[canonicalize_name(name)] = self._locked(name, entry)
        settings = self.settings.overridden(_settings_for(self._sources))
        return PackageSet(self.path, selection, settings, list(packages.values()))

    def not_locked(self, selection: Selection) -> list[str]:
        pipfile = self.path.with_name("Pipfile")
        if not pipfile.is_file():
            return []
        declared = [
            _line(*x) for table in _categories(read_toml(pipfile)).values() for x in table.items()
        ]
        locked = []
        for table in self._categories.values():
            locked += [
                (name, entry.get("version", "").lstrip("=")) for name, entry in table.items()
            ]
        return not_locked(declared, locked, selection)

    def _locked(self, name: str, entry: Table) -> LockedPackage:
        name, version = canonicalize_name(name), entry.get("version", "").lstrip("=")
        hashes = frozenset(entry.get("hashes", []))
        if "git" in entry:
            url = Url.with_variables(entry["git"].removeprefix("git+"))
            checkout = Checkout(url, "git", entry.get("ref", ""), entry.get("subdirectory", ""))
            return LockedPackage(name, version, checkout=checkout)
        if location := entry.get("file") or entry.get("path"):
            url = Url.with_variables(location, self.path.parent)
            return at_url(name, version, url, hashes)
        if not version:
            raise ValueError(f"{name} has no version")
        index = self._sources.get(entry.get("index", ""))
        own_index = index if index and not _is_public(index) else None
        return LockedPackage(name, version, hashes=hashes, index=own_index)


class Pipfile(UnlockedFile):
    def __init__(self, path: Path, machine: str) -> None:
        super().__init__(path, machine)
        document = read_toml(path)
        sources = _sources(document.get("source", []))
        # Pipenv asks any source but the first only for the packages that name it.
        self._options = option_lines(_settings_for(dict(list(sources.items())[:1])))
        self.stated_python = _python_in(document.get("requires", {}))
        self._categories = _categories(document)
        self.optional = self._categories.keys() - {""}
        self.is_empty = not any(self._categories.values())
        for table in self._categories.values():
            for name, entry in table.items():
                index = sources.get(entry.get("index", "")) if isinstance(entry, dict) else None
                if index and not _is_public(index):
                    self.own_indexes[canonicalize_name(name)] = index

    def lines(self, selection: Selection) -> list[str]:
        lines = list(self._options)
        for category in ("", *sorted(selection.extras)):
            lines += [_line(*each) for each in self._categories.get(category, {}).items()]
        return lines


def _categories(document: Table) -> dict[str, Table]:
    """Return each list of packages by its name, which is "" for the main one."""
    categories = {}
    for key, table in document.items():
        if key not in _NO_CATEGORIES and table:
            categories[_CATEGORY_NAMES.get(key, canonicalize_name(key))] = table
    return categories


def _python_in(requires: Table) -> str:
    stated = re.match(
        r"3\.\d+", requires.get("python_full_version") or requires.get("python_version", "")
    )
    return stated[0] if stated else ""


def _sources(sources: list[Table]) -> dict[str, Url]:
    """Pipenv expands $NAME as well as ${NAME}."""
    return {
        source.get("name", ""): Url.with_variables(re.sub(r"\$(\w+)", r"${\1}", source["url"]))
        for source in sources
    }


def _settings_for(sources: dict[str, Url]) -> IndexSettings:
    """The first source is the main index. For the public one, the user's mirror serves."""
    indexes = list(sources.values())
    urls = {EXTRA_INDEXES: indexes[1:]}
    if indexes and not _is_public(indexes[0]):
        urls[INDEX] = indexes[:1]
    return IndexSettings(urls)


def _is_public(index: Url) -> bool:
    """Older Pipfiles name the public index by the address that it had under Python's own domain."""
    return is_public(index) or index.host.endswith(".python.org")


def _line(name: str, entry: str | Table) -> str:
    """Spell an entry of a Pipfile as a line of a requirements file."""
    table = {"version": entry} if isinstance(entry, str) else entry
    extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
    markers = [
        table.get("markers"),
        *(f"{x} {table[x]}" for x in ("sys_platform", "platform_machine", "os_name") if x in table),
    ]
    marker = " and ".join(f"({each})" for each in markers if each)
    if "git" in table:
        revision = f"@{table['ref']}" if "ref" in table else ""
        within = f"#subdirectory={table['subdirectory']}" if "subdirectory" in table else ""
        line = f"{name}{extras} @ git+{table['git'].removeprefix('git+')}{revision}{within}"
    elif location := table.get("file") or table.get("path"):
        line = location if "://" in location else os.path.join(".", location) + extras
    else:
        version = table.get("version", "*")
        line = name + extras + ("" if version == "*" else re.sub(r"^(?=\d)", "==", version))
    return f"{line} ; {marker}" if marker else line
