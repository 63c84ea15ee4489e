"""An interpreter, and folders of packages in the cache from which it can import a TensorFlow."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from abicheck import cache
from abicheck.cache import folders
from abicheck.compilers.conda import Conda
from abicheck.inputs.environment import environment_at
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.backends.project.shell import Shell
from abicheck.rebuild.toolchain.mirror import Mirror
from abicheck.tensorflow.host import Host

VENV = ("-IBSm", "venv")  # neither runs nor compiles anything of that interpreter's packages
PIP_INSTALL = ("install", "--no-input", "--no-compile", "--disable-pip-version-check")


class TensorFlowPackages(NamedTuple):
    """An interpreter, the folders of packages that it needs, and TensorFlow's folder in them."""

    python: str
    sites: Sequence[Path]
    tensorflow: Path


def provide(host: Host, version: str | None, conda: Conda, shell: Shell) -> TensorFlowPackages:
    """Return a Python and packages with this TensorFlow, copied or installed into the cache.

    `version` chooses the Python for a TensorFlow that is not installed.
    """
    files = host.source.installed
    if not files:
        python = _environment_with(host, version, conda, shell) / "bin/python"
        mirror = Mirror(environment_at(python).sites[0])  # which later builds get too
        mirror.refresh()
        return TensorFlowPackages(str(python), [mirror.folder], mirror.folder / "tensorflow")
    mirrors = {site: Mirror(site) for site in user_sites(host)}
    for site, mirror in mirrors.items():
        if _has_distributions(site):
            mirror.refresh()
        else:
            # A folder with no distributions, as a source tree is, may hold anything beside it.
            mirror.refresh(lambda name: name == files.package.name)
    return TensorFlowPackages(
        host.program or _python_like(host.python, conda),
        [mirror.folder for mirror in mirrors.values()],
        Mirror(files.package.parent).folder / files.package.name,
    )


def user_sites(host: Host) -> list[Path]:
    """List the user's folders of installed packages. Editable projects are left out."""
    files, environment = host.source.installed, host.environment
    if not (files and files.has_python):
        return []
    sites = []
    if environment:
        sites = [site for site in environment.sites if _has_distributions(site)]
    return list(dict.fromkeys([*sites, files.package.parent.resolve()]))


def _environment_with(host: Host, version: str | None, conda: Conda, shell: Shell) -> Path:
    """Return an environment with a TensorFlow that was named as a wheel or a requirement."""

    def install(python: str, folder: Path) -> None:
        """Make a virtual environment in `folder`, and install TensorFlow into it."""
        shell.run([python, *VENV, "--clear", folder])
        shell.run([folder / "bin/python", "-Im", "pip", *PIP_INSTALL, host.source.argument()])

    def make(folder: Path) -> None:
        """Install TensorFlow with the first Python, or else with the one that it likely needs."""
        conda.announce(f"Installing {host} into the cache, once")
        try:
            install(first, folder)
        except BuildError:  # it may have no wheel for this Python
            if version:
                raise
            other = _python_like(host.likely_python, conda)
            if other == first:
                raise
            install(other, folder)

    first = _python_like(version, conda)
    key = host.source.identity(), first
    return folders.make_once(cache.keyed("toolchains", "python", key), make)


def _python_like(version: str | None, conda: Conda) -> str:
    """Return the path of a Python of this version: the running one, or else conda-forge's."""
    if version in (None, f"3.{sys.version_info.minor}"):
        return sys.executable
    return str(conda.provide(f"python={version}") / "bin/python")


def _has_distributions(site: Path) -> bool:
    """Whether a folder has installed packages, by their .dist-info folders."""
    return any(site.glob("*.dist-info"))
