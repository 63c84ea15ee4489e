"""Reads pip's requirements files, with those that they include or are constrained by."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from abicheck import limits
from abicheck.errors import AbicheckError
from abicheck.inputs.locks.files import NOT_FROM_A_WHEEL, links, sha256_in
from abicheck.inputs.locks.model import LockedPackage, LockFile, Selection
from abicheck.util.files import open_regular, read_regular

_LOCATIONS = {
    "index_url": "index-url",
    "extra_index_urls": "extra-index-url",
    "find_links": "find-links",
}
_HEADER_BYTES = 1024
_COMPILED = re.compile(r"(?m)^#\s+(uv pip compile|pip-compile)\b(.*)")
_INPUT = re.compile(r"(?<=\s)\w[\w./-]*\.(?:in|toml|cfg|py)(?!\S)")


def read(path: Path, selection: Selection) -> LockFile:
    selection.require_offered(path, ())
    with open_regular(path) as file:
        header = file.read(_HEADER_BYTES).decode(errors="replace")
    compiled_for = re.search(r"with Python (3\.\d+)|--python-version[= ](3\.\d+)", header)
    python = selection.python or (compiled_for and (compiled_for[1] or compiled_for[2]))
    lock = LockFile(path, python or selection.python_for(path), is_complete=False)
    if compiled := _COMPILED.search(header):
        lock.add = [*compiled[1].split(), *_INPUT.findall(compiled[2]), "-o", str(path)]
        lock.add += ["--generate-hashes"] if "--generate-hashes" in compiled[2] else []
        lock.before_each_pin = ["-P"]

    wanted: dict[str, list[Any]] = defaultdict(list)
    ranges: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
    for line, is_constraint in _Includes(lock).lines(path):
        if not selection.holds(line.marker and str(line.marker), lock.python):
            continue
        if not line.name:
            is_own = line.link and os.path.realpath(line.link.path or line.link.url) == os.getcwd()
            if not (is_own and compiled):  # which has listed the project's requirements too
                lock.packages.append(LockedPackage(line.line, unreadable=NOT_FROM_A_WHEEL))
            continue
        ranges[name := canonicalize_name(line.name)] &= str(line.specifier or "")
        wanted[name] += [] if is_constraint else [line]
    lock.packages += [_locked(name, lines, ranges[name]) for name, lines in wanted.items() if lines]
    return lock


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
                f"{path}:{bad.line_number}: not a requirement: {bad.line[:200]}"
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
        lock = self._lock
        for key, option in _LOCATIONS.items():
            values = options.get(key) or []
            for value in map(os.path.expandvars, [values] if isinstance(values, str) else values):
                place = value if "://" in value else (folder / value).absolute().as_uri()
                earlier = "" if key == "index_url" else lock.locations.get(option, "")
                lock.locations[option] = f"{earlier} {place}".strip()
        lock.locations |= {"no-index": "1"} if options.get("no_index") else {}


def _locked(name: str, lines: list[Any], specifier: SpecifierSet) -> LockedPackage:
    hashes = frozenset(filter(None, (sha256_in(x) for line in lines for x in line.hash_options)))
    extras = {canonicalize_name(extra) for line in lines for extra in line.extras}
    link = next((line.link for line in lines if line.link), None)
    if not link:
        return LockedPackage(name, str(specifier), None, hashes, extras=extras)
    place, _, digest = os.path.expandvars(link.url).partition("#sha256=")
    # To pip, a path is from the current folder, and not from the file's.
    wheels = links(name, [(place, digest or min(hashes, default=""))], Path("here"))
    if not wheels:
        return LockedPackage(name, unreadable=NOT_FROM_A_WHEEL)
    return LockedPackage(name, f"=={wheels[0].version}", wheels, extras=extras)
