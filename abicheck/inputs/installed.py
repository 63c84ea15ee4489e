"""Opens installed distributions as artifacts."""

import csv
import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from abicheck.abi import names
from abicheck.binary.formats import (
    HEAD_BYTES,
    WINDOWS_SUFFIXES,
    has_library_name,
    may_be_renamed_library,
    starts_like_library,
)
from abicheck.errors import AbicheckError
from abicheck.inputs import windows_layout
from abicheck.inputs.artifact import Artifact, Metadata
from abicheck.inputs.environment import pth_folders
from abicheck.inputs.files import add_files
from abicheck.inputs.metadata import read_metadata
from abicheck.util.files import names_in, read_if_there
from abicheck.util.paths import normal
from abicheck.util.root import THIS_MACHINE, Root
from abicheck.util.walk import walk

_MAPPED_PATH = re.compile(r"""['"][\w.]+['"]: ['"](/[^'"]+)['"]""")
_EGG_INFO = "EGG-INFO"
_NOT_SOURCE = ("build", "dist", "node_modules", "abicheck-out", "__pycache__")


@dataclass(frozen=True)
class Distribution:
    """A package that is installed in a folder of packages, with the paths of its libraries."""

    site: Path
    info: Path  # its .dist-info or .egg-info folder, which may not exist
    libraries: tuple[str, ...]
    folders: tuple[Path, ...] = ()  # those that hold the files that its RECORD does not list
    root: Root = THIS_MACHINE

    @property
    def files(self) -> list[str]:
        """Where its libraries can be read: in an image, an absolute link leads into the image."""
        if self.root:
            return [self.root.real(library) for library in self.libraries]
        return list(self.libraries)

    @property
    def is_from_an_index(self) -> bool:
        """Whether an installer put it there by name, and not from a URL or a path."""
        return (self.info / "INSTALLER").exists() and not (self.info / "direct_url.json").exists()

    @property
    def origin(self) -> str:
        """The wheel or the folder that it was installed from, or else its pin on the index."""
        direct = file_reader(self.info)("direct_url.json").decode(errors="replace")
        if direct:
            found = re.search(r'"url":\s*"file://([^"]+)"', direct)
            return unquote(found[1]) if found else ""
        if (self.info / "INSTALLER").exists():
            return self.metadata.pin
        return ""

    @cached_property
    def metadata(self) -> Metadata:
        read = file_reader(self.info)
        found = read_metadata(lambda name: read(name) or read(name.replace("METADATA", "PKG-INFO")))
        return dataclasses.replace(found, name=found.name or self.info.stem, platforms=())

    def open(self) -> Artifact:
        """Read its libraries into an artifact."""
        artifact = Artifact(self.metadata.name, self.metadata, is_packaged=True, origin=self.origin)
        artifact.python_sources = self.python_sources
        shown = (file.removeprefix(f"{normal(self.site)}/") for file in self.libraries)
        add_files(artifact, zip(shown, self.files, strict=True))
        return artifact

    def python_sources(self) -> dict[str, str]:
        """Map the path of each of its .py files, relative to its site, to the text."""
        paths = list(_recorded_paths(file_reader(self.info)("RECORD"), b".py,"))
        for folder in self.folders:
            paths += [path for path in _files_below(folder) if path.endswith(".py")]
        read = file_reader(self.site)
        top = f"{normal(self.site)}/"
        return {path.removeprefix(top): read(path).decode(errors="replace") for path in paths}


def file_reader(folder: Path) -> Callable[[str], bytes]:
    """Return a function that reads a folder's files by name, an absent one as empty."""
    return lambda name: read_if_there(folder / name)


def distributions(site: Path, root: Root = THIS_MACHINE) -> Iterator[Distribution]:
    """Yield the distributions with libraries.

    A library that none of them lists goes to the one that has its folder. Failing that, the
    libraries of each top folder count as a distribution.
    """
    found = _listed_distributions(site, root)
    unlisted = _unlisted_libraries(site, root, found)
    for distribution in found:
        libraries = (*distribution.libraries, *unlisted.pop(distribution.info, ()))
        if libraries:
            yield dataclasses.replace(distribution, libraries=libraries)
    for info, files in unlisted.items():
        yield Distribution(site, info, tuple(files), (site / info.stem,), root)


def _listed_distributions(site: Path, root: Root) -> list[Distribution]:
    """List every distribution in a site, with the libraries that its metadata leads to."""
    found = []
    for info, recorded, folders in _candidates(site, root):
        files = list(recorded)
        for folder in folders:
            files.extend(_files_below(folder))
        libraries = [path for path in map(normal, files) if has_library_name(path)]
        libraries.extend(_renamed_libraries(info, root))
        distinct = tuple(dict.fromkeys(libraries))
        home = info.parent if info.name == _EGG_INFO else site
        found.append(Distribution(home, info, distinct, tuple(folders), root))
    return found


def _renamed_libraries(info: Path, root: Root) -> Iterator[str]:
    """Yield the libraries in a distribution's RECORD that are not named like libraries."""
    for line in file_reader(info)("RECORD").splitlines():
        # Parsing every line as CSV would take longer than the rest of the check.
        listed, _, size = os.fsdecode(line).rpartition(",")
        path = listed.rpartition(",")[0].strip('"')
        if not may_be_renamed_library(path, int(size) if size.isdecimal() else None):
            continue
        file = normal(info.parent / path)
        with suppress(AbicheckError, ValueError):  # what cannot be opened cannot be loaded
            if starts_like_library(read_if_there(root.real(file), HEAD_BYTES)):
                yield file


def _unlisted_libraries(
    site: Path, root: Root, listed: Sequence[Distribution]
) -> dict[Path, list[str]]:
    """Group the libraries that no distribution lists by their likeliest owner's metadata folder."""
    owned: set[str] = set()
    for distribution in listed:
        owned.update(distribution.libraries)
    strays = [file for file in _libraries_in_site(site, root) if file not in owned]
    if not strays:
        return {}
    records = {}
    for distribution in listed:
        records[distribution.info] = b"\n" + file_reader(distribution.info)("RECORD")
    by_owner: dict[Path, list[str]] = defaultdict(list)
    for file in strays:
        by_owner[_owner(site, file, records)].append(file)
    return by_owner


def _libraries_in_site(site: Path, root: Root) -> Iterator[str]:
    """Yield the path of every library below a site, other than TensorFlow's own.

    A folder on the path that has no packages, such as a project's own, is not searched.
    """
    entries = names_in(site)
    has_packages = not root and any(name.endswith(".dist-info") for name in entries)
    top = site / names.PLUGINS
    if site.name.endswith("-packages") or has_packages:
        top = site
    if not top.is_dir():
        return
    is_for_windows = windows_layout.is_site(site)
    for parent, folders, files in walk(top):
        is_tensorflows = f"{normal(parent)}/".startswith(f"{normal(site)}/tensorflow/")
        skipped = ["__pycache__"]
        if is_tensorflows:
            skipped.append("include")
        folders[:] = [folder for folder in folders if folder not in skipped]
        for name in filter(has_library_name, files):
            is_foreign = name.lower().endswith(WINDOWS_SUFFIXES) and not is_for_windows
            # Another release of TensorFlow may have left its own modules behind.
            if not (is_foreign or names.is_library(name) or (is_tensorflows and "pywrap" in name)):
                yield normal(os.path.join(parent, name))


def _owner(site: Path, file: str, records: Mapping[Path, bytes]) -> Path:
    """Return the metadata of the distribution with files nearest to this one, or a name for it."""
    inner = Path(os.path.relpath(file, site))
    for folder in inner.parents[:-1]:
        # TensorFlow is never checked as an extension, and every plugin shares one folder.
        if inner.parts[0] == "tensorflow" or folder.name == names.PLUGINS:
            break
        row = os.fsencode(f"\n{folder.as_posix()}/")
        for info, record in records.items():
            if row in record:
                return info
    return site / f"{inner.parts[0].partition('.')[0]}.dist-info"


def _candidates(site: Path, root: Root) -> Iterator[tuple[Path, list[str], list[Path]]]:
    """Yield each distribution's metadata, the libraries that it lists, and its other folders."""
    entries = [site / name for name in names_in(site)]
    for info in _with_suffix(entries, ".dist-info"):
        read = file_reader(info)
        record = read("RECORD")
        folders = []
        if not record:  # system package managers leave it out
            folders = _top_level(site, info)
        if re.search(rb'"editable":\s*true', read("direct_url.json")):
            folders += map(root.spelled, _editable_folders(site, record))
        yield info, [os.path.join(site, row) for row in libraries_in(record, site)], folders
    # From `setup.py install`, and in some conda packages
    for info in _with_suffix(entries, ".egg-info"):
        yield info, [], _top_level(site, info)
    for egg in _with_suffix(entries, ".egg"):
        if egg.is_dir():
            yield egg / _EGG_INFO, [], [egg]
    for link in _with_suffix(entries, ".egg-link"):  # setup.py develop
        targets = [root.spelled(target) for target in pth_folders(site, link.name)]
        if targets:
            yield targets[0] / f"{link.stem.replace('-', '_')}.egg-info", [], [targets[0]]


def _with_suffix(paths: Sequence[Path], suffix: str) -> list[Path]:
    return [path for path in paths if path.suffix == suffix]


def _top_level(site: Path, info: Path) -> list[Path]:
    """List a distribution's top folders: those in top_level.txt, or else the one of its name."""
    tops = os.fsdecode(file_reader(info)("top_level.txt")).split() or [info.stem.partition("-")[0]]
    return [site / top for top in tops]


def installed_libraries(site: Path, name: str) -> Iterator[str]:
    """Yield one distribution's libraries, which installing another version removes."""
    for info in _dist_infos_of(site, name):
        for path in libraries_in(file_reader(info)("RECORD"), site):
            yield normal(site / path)


def _dist_infos_of(site: Path, name: str) -> Iterator[Path]:
    """Yield a distribution's .dist-info folders, however its name is spelled."""
    for info in site.glob("*.dist-info"):
        if canonicalize_name(info.name.partition("-")[0]) == canonicalize_name(name):
            yield info


def installed_versions(sites: Sequence[Path]) -> dict[str, str]:
    """Map each distribution's normalised name to its version, in the first folder that has it."""
    versions: dict[str, str] = {}
    for site in reversed(sites):
        for info in site.glob("*.dist-info"):
            name, _, version = info.stem.partition("-")
            versions[canonicalize_name(name)] = version
    return versions


def changed_file(site: Path, name: str) -> str:
    """Return a distribution's first library or module whose size differs from RECORD, or ""."""
    for info in _dist_infos_of(site, name):
        for path, _, size in record_rows(file_reader(info)("RECORD"), b","):
            is_code = has_library_name(path) or path.endswith(".py")
            with suppress(OSError):
                if size and is_code and str(os.path.getsize(site / path)) != size:
                    return path
    return ""


def record_rows(record: bytes, containing: bytes) -> Iterator[tuple[str, str, str]]:
    """Yield the path, hash and size in each line of a RECORD that contains some text.

    A damaged line is passed over.
    """
    if containing not in record:
        return
    for line in record.splitlines():
        if containing in line and b"\0" not in line:
            with suppress(csv.Error, ValueError):
                [(path, digest, size)] = csv.reader([os.fsdecode(line)])
                yield path, digest, size


def _recorded_paths(record: bytes, containing: bytes) -> Iterator[str]:
    """Yield the path in each line of a RECORD that contains some text."""
    return (path for path, _, _ in record_rows(record, containing))


def libraries_in(record: bytes, site: Path) -> list[str]:
    """List the files in a RECORD that may be libraries.

    Windows' libraries count only in a site for Windows. Elsewhere they merely come along.
    """
    suffixes = [b".so", b".dylib"]
    if windows_layout.is_site(site):
        suffixes += [b".pyd", b".dll", b".DLL"]
    paths: list[str] = []
    for suffix in suffixes:
        paths.extend(_recorded_paths(record, suffix))
    return paths


def _editable_folders(site: Path, record: bytes) -> Iterator[Path]:
    """Yield the source folders of an editable install, given its RECORD.

    Back ends point at the source with a .pth file, or with paths in an import hook.
    """
    for name in _recorded_paths(record, b".pth,"):
        yield from pth_folders(site, os.path.basename(name))
    for name in _recorded_paths(record, b"editable"):
        if name.endswith(".py"):
            yield from map(Path, _MAPPED_PATH.findall(os.fsdecode(file_reader(site)(name))))


def _files_below(folder: Path) -> Iterator[str]:
    """Yield the files of a source tree, leaving out hidden folders, builds and environments."""
    if not os.path.isdir(folder):
        return
    for parent, folders, files in walk(folder):
        if "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name not in _NOT_SOURCE
        )
        for name in files:
            yield normal(os.path.join(parent, name))
