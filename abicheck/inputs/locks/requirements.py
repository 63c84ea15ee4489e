"""Reads pip's requirements files, with those that they include or are constrained by."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from abicheck import limits
from abicheck.errors import AbicheckError
from abicheck.inputs.index_settings import EXTRA_INDEXES, FIND_LINKS, INDEX, IndexSettings
from abicheck.inputs.locks.declarations import declarations, read_project
from abicheck.inputs.locks.editing import CompileEditor
from abicheck.inputs.locks.files import NOT_FROM_A_WHEEL, links, sha256_in
from abicheck.inputs.locks.model import LockedPackage, LockFile, Selection
from abicheck.urls import Url, hide_secrets
from abicheck.util.files import open_regular, read_regular

_LOCATIONS = {"index_url": INDEX, "extra_index_urls": EXTRA_INDEXES, "find_links": FIND_LINKS}
_HEADER_BYTES = 1024
_COMPILED = re.compile(r"(?m)^#\s+((?:uv pip compile|pip-compile)\b.*)")
_OUTPUT = re.compile(r"\s(?:-o|--output-file)[= ]'?([^\s']+)")
_INPUT_SUFFIXES = (".in", ".txt", ".toml", ".cfg", ".py")


def read(path: Path, selection: Selection) -> LockFile:
    selection.require_offered(path, ())
    with open_regular(path) as file:
        header = file.read(_HEADER_BYTES).decode(errors="replace")
    compiled_for = re.search(r"with Python (3\.\d+)|--python-version[= ](3\.\d+)", header)
    python = selection.python or (compiled_for and (compiled_for[1] or compiled_for[2]))
    lock = LockFile(path, python or selection.python_for(path), is_complete=False)
    if compiled := _COMPILED.search(header):
        lock.editor = _editor(path, compiled[1])

    wanted: dict[str, list[Any]] = defaultdict(list)
    ranges: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
    for line, is_constraint in _Includes(lock).lines(path):
        if not selection.holds(line.marker and str(line.marker), lock.python):
            continue
        if not line.name:
            is_own = line.link and os.path.realpath(line.link.path or line.link.url) == os.getcwd()
            if not (is_own and compiled):  # which has listed the project's requirements too
                lock.packages.append(
                    LockedPackage(
                        hide_secrets(line.line),
                        unreadable=NOT_FROM_A_WHEEL,
                        folder=line.link and Url.of(line.link.url).path,
                    )
                )
            continue
        ranges[name := canonicalize_name(line.name)] &= str(line.specifier or "")
        wanted[name] += [] if is_constraint else [line]
    lock.packages += [_locked(name, lines, ranges[name]) for name, lines in wanted.items() if lines]
    return lock


def _editor(lock: Path, command: str) -> CompileEditor | None:
    """Describe how a file is compiled again, if its header records all that it takes."""
    if hide_secrets(command) != command:
        return None
    try:
        words = shlex.split(command)
    except ValueError:
        return None
    named = _OUTPUT.search(command)
    output = Path(named[1] if named else lock.name)
    folder = _folder_compiled_in(lock, output)
    if not folder:
        return None
    inputs = [folder / word for word in words if word.endswith(_INPUT_SUFFIXES) and "=" not in word]
    inputs = [each for each in inputs if each != folder / output] or [folder / "requirements.in"]
    if not all(each.is_file() for each in inputs):
        return None
    if not named:
        words += ["-o", str(output)]
    limited = {name for each in inputs for name in _limited_by(each)}
    return CompileEditor(inputs[0], words, folder, limited)


def _folder_compiled_in(lock: Path, output: Path) -> Path | None:
    """Find the folder from which `output` is the path of the lock file."""
    for folder in (Path(), *lock.parents, *lock.resolve().parents):
        if (folder / output).resolve() == lock.resolve():
            return folder
    return None


def _limited_by(source: Path) -> Iterator[str]:
    """Name the packages whose version an input of the compiler limits."""
    if source.name == "pyproject.toml":
        lines = [each.requirement for each in declarations(read_project(source.parent))]
    elif source.suffix in (".in", ".txt"):
        lines = [line for line, _ in _Includes(LockFile(source, "")).lines(source)]
    else:
        lines = []
    for line in lines:
        if line.name and line.specifier:
            yield canonicalize_name(line.name)


class _Includes:
    """Reads a requirements file and those that it includes. Their options go into `lock`."""

    def __init__(self, lock: LockFile) -> None:
        self._lock = lock
        self._bytes_read = 0

    def lines(
        self, path: Path, is_constraint: bool = False, including: tuple[Path, ...] = ()
    ) -> Iterator[tuple[Any, bool]]:
        """Yield each requirement, and whether it only constrains."""
        if path.resolve() in including:
            raise AbicheckError(f"{path}: it includes itself")
        parsed = self._parsed(path)
        for bad in parsed.invalid_lines:
            self._lock.unread.append(
                f"{path}:{bad.line_number}: not a requirement: {hide_secrets(bad.line)[:200]}"
            )
        for line in parsed.requirements:
            yield line, is_constraint
        for line in parsed.options:
            self._take_locations(line.options, path.parent)
            for key, constrains in (("requirements", False), ("constraints", True)):
                for name in map(os.path.expandvars, line.options.get(key, ())):
                    if "://" in name:
                        self._lock.unread.append(f"{path}: it includes a URL, which is not fetched")
                    else:
                        chain = (*including, path.resolve())
                        yield from self.lines(path.parent / name, constrains, chain)

    def _parsed(self, path: Path) -> Any:
        from pip_requirements_parser import RequirementsFile

        self._bytes_read += len(read_regular(path, limits.REQUIREMENTS_BYTES))
        if self._bytes_read > limits.REQUIREMENTS_BYTES:
            limit = limits.REQUIREMENTS_BYTES >> 20
            raise AbicheckError(
                f"{self._lock.path}: with what it includes, larger than the limit of {limit} MiB"
            )
        return RequirementsFile.from_file(str(path))

    def _take_locations(self, options: dict[str, Any], folder: Path) -> None:
        own = IndexSettings(options={"no-index": "1"} if options.get("no_index") else {})
        for key, option in _LOCATIONS.items():
            if values := options.get(key):
                locations = [values] if isinstance(values, str) else values
                own.urls[option] = [Url.with_variables(each, folder) for each in locations]
        self._lock.settings = self._lock.settings.overridden(own)


def _locked(name: str, lines: list[Any], specifier: SpecifierSet) -> LockedPackage:
    hashes = frozenset(filter(None, (sha256_in(x) for line in lines for x in line.hash_options)))
    extras = {canonicalize_name(extra) for line in lines for extra in line.extras}
    link = next((line.link for line in lines if line.link), None)
    if not link:
        return LockedPackage(name, str(specifier), None, hashes, extras=extras)
    place, _, digest = link.url.partition("#sha256=")
    # To pip, a path is from the current folder, and not from the file's.
    wheels = links(name, [(Url.with_variables(place), digest or min(hashes, default=""))])
    if not wheels:
        return LockedPackage(name, unreadable=NOT_FROM_A_WHEEL)
    return LockedPackage(name, f"=={wheels[0].version}", wheels, extras=extras)
