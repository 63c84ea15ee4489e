"""Where a checked library came from: a release, a wheel, or a project that lies around it."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from abicheck.inputs.artifact import Artifact
from abicheck.inputs.installed import Distribution, distributions, file_reader

BAZEL_FILES = ("WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel")
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_PACKAGING_FILES: Sequence[str] = ("pyproject.toml", "setup.py", "setup.cfg")
_BUILD_FILES = (*BAZEL_FILES, *MAKEFILES, *_PACKAGING_FILES, "CMakeLists.txt")
_MOST_LEVELS = 5
_PIN = re.compile(r"[A-Za-z0-9][\w.-]*==[\w.!]+")


def rebuild_arguments(artifact: Artifact, location: str) -> list[str]:
    """Return what tells `abicheck rebuild` to make a library anew, or nothing if unknown."""
    if artifact.is_packaged:
        return _arguments_for_origin(artifact.origin)
    file = Path(location)
    for folder in file.parents:
        if folder.name.endswith("-packages"):
            return _arguments_for_installed(file, folder)
    stem = file.name.partition(".")[0].removeprefix("lib").strip("_")
    if stem:
        project = project_around(file, stem)
        if project:
            return ["--workspace", str(project)]
    beside = (file.with_name(stem + suffix) for suffix in (".cc", ".cpp", ".cu.cc", ".cu"))
    return [str(source) for source in beside if os.path.isfile(source)]


def _arguments_for_installed(library: Path, site: Path) -> list[str]:
    """Return `rebuild`'s arguments for the distribution in a site that owns a library."""
    for distribution in _distributions(site):
        if str(library) in distribution.libraries:
            return _arguments_for_origin(distribution.origin)
    return []


def _arguments_for_origin(origin: str) -> list[str]:
    """Return `rebuild`'s arguments for a project's folder, a wheel or a pin, or else none."""
    if os.path.isdir(origin):
        return ["--workspace", origin]
    if os.path.isfile(origin) or _PIN.fullmatch(origin):
        return [origin]
    return []


@lru_cache
def _distributions(site: Path) -> list[Distribution]:
    """List a site's distributions that have libraries, reading each site only once."""
    return list(distributions(site))


def project_around(file: Path, name: str) -> Path | None:
    """Return the nearest folder above a file whose build makes a package or library of a name."""
    is_its_project = states_name if file.suffix == ".whl" else _builds_library
    for folder in Path(os.path.abspath(file)).parents[:_MOST_LEVELS]:
        if folder.name.endswith("-packages"):
            break
        if is_its_project(folder, name):
            return folder
    return None


def states_name(project: Path, name: str) -> bool:
    """Whether a project's packaging files give it this name, however they spell it."""
    mention = rf"""(?i)\bname["']?\s*[=:]\s*["']?{_in_any_spelling(name)}(?![\w.-])"""
    return any(re.search(mention, text) for text in _texts(project, _PACKAGING_FILES))


def _builds_library(project: Path, name: str) -> bool:
    """Whether a project's build files mention a library of this name."""
    mention = rf"(?i)(?<![a-z0-9])(lib)?{_in_any_spelling(name)}\b"
    files = ("BUILD", "BUILD.bazel", *_BUILD_FILES)
    return any(re.search(mention, text) for text in _texts(project, files))


def _in_any_spelling(name: str) -> str:
    """Return a pattern for a name with any of `-`, `_` and `.` between its words."""
    return "[-_.]".join(map(re.escape, re.split("[-_.]", name)))


def stated_versions(project: Path) -> list[str]:
    """List the versions that a project's packaging files spell out."""
    texts = "\n".join(_texts(project, _PACKAGING_FILES))
    return re.findall(r"""(?<![\w-])version\s*=\s*["']?(\d[\w.!+]*)""", texts)


def _texts(folder: Path, files: Sequence[str]) -> list[str]:
    """Return the text of each named file in a folder, "" for an absent one."""
    return [file_reader(folder)(name).decode(errors="replace") for name in files]
