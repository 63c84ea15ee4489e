"""What sources written for an earlier TensorFlow expect, and this one's headers no longer have."""

import re
from contextlib import suppress
from pathlib import Path

from abicheck.db.renames import CUDA_FOLDERS, MOVED_HEADERS
from abicheck.tensorflow.host import Host

# Build scripts insist on these, though nothing includes their headers any more.
_EXPECTED_FOLDERS = ("{package}/include/external/nsync/public", "external/nsync/public")
# TensorFlow 1 had the second name, and CMake's find_library looks for no other.
FRAMEWORK, OLD_FRAMEWORK = "libtensorflow_framework.so.2", "libtensorflow_framework.so"
_FIRST_WITHOUT_MACROS = 20


def expected_paths(package: Path) -> dict[Path, str]:
    """Map each path that old builds expect in or beside TensorFlow's folder to what it links to.

    A folder links to "", and comes after its parent.
    """
    paths = {}
    for pattern in _EXPECTED_FOLDERS:
        folder = package.parent
        for name in pattern.format(package=package.name).split("/"):
            folder /= name
            paths[folder] = ""
    if (package / FRAMEWORK).exists():
        paths[package / OLD_FRAMEWORK] = FRAMEWORK
    return paths


def add_expected_paths(package: Path) -> None:
    """Make the `expected_paths` that a copy of TensorFlow's folder lacks."""
    for path, target in expected_paths(package).items():
        with suppress(FileExistsError):
            if target:
                path.symlink_to(target)
            else:
                path.mkdir()


def link_moved_headers(folder: Path, include: Path, cuda_home: Path | None) -> None:
    """Fill `folder` with links from the old paths of moved headers to their present places.

    The compiler searches that folder after all the others.
    """
    links = {}
    if cuda_home:
        links = {old: cuda_home / new for old, new in CUDA_FOLDERS.items()}
    for old, places in MOVED_HEADERS.items():
        for place in places:
            if (include / place).exists():
                links[old] = include / place
                break
    for old, new in links.items():
        (folder / old).parent.mkdir(parents=True, exist_ok=True)
        (folder / old).symlink_to(new)


def version_flags(host: Host, include: Path) -> list[str]:
    """Return the flags that define TensorFlow's version macros, where its headers no longer do.

    Without them, `#if TF_MINOR_VERSION >= 10` takes its oldest branch.
    """
    if not host.is_at_least(_FIRST_WITHOUT_MACROS):
        return []
    numbers = re.findall(r"\d+", f"{host.version}.0")
    flags = []
    for part, number in zip(("MAJOR", "MINOR", "PATCH"), numbers, strict=False):
        flags.append(f"-DTF_{part}_VERSION={number}")
    header = include / "tensorflow/core/public/release_version.h"
    return [*flags, '-DTF_VERSION_SUFFIX=""', "-include", str(header)]
