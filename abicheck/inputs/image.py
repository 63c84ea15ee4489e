"""Finds the Python environments of an unpacked image, without running anything in it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from abicheck.binary.formats import has_library_name
from abicheck.errors import AbicheckError
from abicheck.inputs.environment import PYTHON_OF_SITE, Environment, pth_folders, shared_home
from abicheck.loader.model import SystemImage
from abicheck.util.root import Root
from abicheck.util.walk import walk

_MARKS = ("etc/os-release", "usr/lib/os-release", "etc/ld.so.cache", "etc/ld.so.conf")
_NOT_IN_USE = {"proc", "sys", "dev"}
_CACHES = {"pip", "uv"}  # in .cache, where Poetry keeps real environments
_METADATA = (".dist-info", ".egg-info")


def root_around(path: Path) -> Path | None:
    """Return the unpacked image that a path is or lies in, unless that is this machine's own."""
    path = Path(os.path.abspath(path))
    folders = (each for each in (path, *path.parents) if each != each.parent)
    found = (x for x in folders if any(os.path.lexists(x / mark) for mark in _MARKS))
    return next((x for x in found if (x / "usr").is_dir() and not os.path.samefile(x, "/")), None)


def environments_in(
    image: SystemImage, on_unreadable: Callable[[OSError], object]
) -> list[Environment]:
    """List each virtual or conda environment, each system Python, and each bare folder."""
    root, groups = image.root, defaultdict(list)
    for site in _sites(root, on_unreadable):
        named = PYTHON_OF_SITE.search(str(site))
        is_packages = site.name.endswith("-packages")
        is_in_prefix = is_packages and site.parents[2].is_relative_to(root.folder)
        prefix = _prefix(root, site) if is_in_prefix else site
        groups[prefix, "".join(named.groups()) if named else ""].append(site)
    shared = groups.pop((Path(root.outer("/usr")), ""), [])  # Debian's lib/python3/dist-packages
    found = []
    for (prefix, version), sites in groups.items():
        if home := shared_home(prefix):
            base = root.spelled(home).parent
            sites = [*sites, *groups.get((base, version), [])]
        sites = [*sites, *(shared if prefix == Path(root.outer("/usr")) else [])]
        found.append(_environment(image, prefix, version, sites))
    is_shown = not shared or any(shared[0] in each.sites for each in found)
    if not is_shown:
        found.append(_environment(image, Path(root.outer("/usr")), "", shared))
    # A bare folder that a .pth file names is a part of that environment.
    added = {os.path.normpath(site) for each in found for site in each.sites[1:]}
    return [each for each in found if each.python or str(each.sites[0]) not in added]


def require_plain_links(environment: Environment) -> None:
    """Refuse links that this machine would follow out of the image, and so misread."""
    root = environment.root
    for site in environment.sites:
        for parent, folders, files in walk(site):
            is_tensorflows = Path(parent).is_relative_to(site / "tensorflow")
            is_metadata = parent.endswith(_METADATA)
            for link in filter(os.path.islink, (f"{parent}/{x}" for x in (*folders, *files))):
                is_read = is_metadata or (is_tensorflows and has_library_name(link))
                if not (is_read or root.is_folder(link) or os.path.isdir(link)):
                    continue
                is_there = root.exists(link) or os.path.exists(link)
                if is_there and os.path.realpath(link) != root.real(link):
                    raise AbicheckError(
                        f"{root.inner(link)} is an absolute link, which abicheck follows only to "
                        "an extension's or the system's library. Unpack the image without links"
                    )


def _sites(root: Root, on_unreadable: Callable[[OSError], object]) -> Iterator[Path]:
    for parent, folders, _ in walk(Path(root.folder), on_unreadable):
        if any(name.endswith(".dist-info") for name in folders) or parent.endswith("-packages"):
            yield Path(parent)
            if parent.endswith("-packages"):
                folders.clear()
        left_out = {".git", *(_NOT_IN_USE if parent == root.folder else ())}
        left_out |= _CACHES if parent.endswith("/.cache") else set()
        left_out |= {"pkgs"} if "conda-meta" in folders else set()  # conda's cache
        folders[:] = sorted(set(folders) - left_out)


def _prefix(root: Root, site: Path) -> Path:
    """Debian's /usr/local, and a user's .local, are more folders of the system's Python."""
    prefix, usr = site.parents[2], Path(root.outer("/usr"))
    if prefix.name == ".local":
        has_own = root.exists(f"{usr}/local/bin/{site.parent.name}")
        return usr / "local" if has_own else usr
    return usr if prefix == usr / "local" and site.name == "dist-packages" else prefix


def _environment(image: SystemImage, prefix: Path, version: str, sites: list[Path]) -> Environment:
    root = image.root
    sites = sorted(sites, key=lambda x: (".local" not in x.parts, not x.is_relative_to(prefix)))
    added = (root.spelled(x) for site in sites for x in pth_folders(site))
    every = dict.fromkeys([*sites, *filter(os.path.isdir, added)])
    programs = (prefix / f"bin/python{each}" for each in (version, "3"))
    python = next((each for each in programs if root.exists(str(each))), None)
    return Environment(root.inner(str(prefix)), tuple(every), python, image)
