"""A Python environment for one project's build, in which the chosen TensorFlow can be imported."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from abicheck import cache
from abicheck.abi import names
from abicheck.cache import folders
from abicheck.compilers.conda import Conda
from abicheck.db.releases import FLAVORS
from abicheck.errors import AbicheckError
from abicheck.inputs.environment import environment_at
from abicheck.inputs.index import parse_requirement
from abicheck.inputs.index_settings import index_settings
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.backends.project.shell import Shell
from abicheck.rebuild.toolchain.mirror import Mirror
from abicheck.rebuild.toolchain.old_sources import EXPECTED_FOLDERS
from abicheck.tensorflow.host import Host
from abicheck.util import progress
from abicheck.util.writing import write_whole

# What `python setup.py bdist_wheel` and `pip wheel .` count on
_USUAL = ("setuptools", "wheel")
_PIP = '#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'
_QUICKLY = ("--no-input", "--no-compile", "--disable-pip-version-check")
_RECIPE = 3  # raise it when an environment that is already in the cache would be wrong
_VENV = ("-IBSm", "venv")  # neither runs nor compiles anything of that interpreter's packages


class BuildPython:
    """A build's Python. It sees a copy of the user's packages, and installs into its own."""

    def __init__(self, host: Host, conda: Conda, shell: Shell, project: Path) -> None:
        self._host, self._conda, self._shell = host, conda, shell
        key = [project, host.source.identity(), host.program, _RECIPE]
        self.folder = cache.keyed("builds", "python", key)
        self._python = self.folder / "bin/python"

    def provision(self) -> None:
        with progress.task("Preparing the build's Python"):
            python, sites, package = self._packages()
            folders.make_once(self.folder, partial(self._make, python))
            site = environment_at(self.folder).sites[0]
            tools = f"import site; site.addsitedir({str(self._packaging_tools(python))!a})"
            lines = [tools.encode(), *map(bytes, sites), b""]
            (site / "abicheck.pth").write_bytes(b"\n".join(lines))
            for name in EXPECTED_FOLDERS:
                (package / "include" / name).mkdir(parents=True, exist_ok=True)

    def environment(self) -> dict[str, str]:
        """Return the variables that keep a build's Python out of the user's packages."""
        sites = self._user_sites()
        path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        return {
            **index_settings().pip_variables(),
            "PIP_REQUIRE_HASHES": "0",  # no project lists the hashes of what its build requires
            "VIRTUAL_ENV": str(self.folder),
            "PYTHONPATH": os.pathsep.join(p for p in path if p and Path(p).resolve() not in sites),
            "PYTHONPYCACHEPREFIX": os.environ.get("PYTHONPYCACHEPREFIX")
            or str(cache.keyed("builds", "python", "bytecode")),
        }

    def build_wheel(self, source: Path, output: Path) -> None:
        import build

        try:
            builder = build.ProjectBuilder(source, str(self._python), self._shell.run)
            self._install(builder.build_system_requires)
            self._install(builder.get_requires_for_build("wheel"))
            builder.build("wheel", output)
        except build.BuildBackendException as error:
            if isinstance(error.exception, BuildError):
                raise error.exception from None
            raise AbicheckError(f"the project's build back end failed: {error}") from error
        except (build.BuildException, build.BuildSystemTableValidationError) as error:
            raise AbicheckError(f"cannot build the project's wheel: {error}") from error

    def _install(self, requirements: Iterable[str]) -> None:
        """A TensorFlow that the project needs, directly or not, gives way to the chosen one."""
        if not (wanted := sorted(text for text in requirements if not _is_tensorflow(text))):
            return
        pip: list[str | Path] = [self._python, "-m", "pip", "--no-input"]
        flavors = {"PYTHONPATH": str(self._other_flavors())}
        self._shell.run([*pip, "install", *_QUICKLY, *wanted], str(self.folder), flavors)
        site = environment_at(self.folder).sites[0]
        installed = (info.name.partition("-")[0] for info in site.glob("*.dist-info"))
        if rivals := list(filter(_is_tensorflow, installed)):
            self._shell.run([*pip, "uninstall", "--yes", *rivals], str(self.folder))

    def _other_flavors(self) -> Path:
        """Return a folder of metadata that tells pip that every flavor is there already."""
        version = self._host.version  # outside the environment, where pip will not uninstall them
        folder = cache.keyed("builds", "python", ["flavors", str(self._host)])
        for name in (name for name in FLAVORS if name != self._host.distribution):
            info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            write_whole(info / "METADATA", metadata.encode())
        return folder

    def _pip(self, python: Path, requirements: Sequence[str]) -> None:
        self._shell.run([python, "-Im", "pip", "install", *_QUICKLY, *requirements])

    def _make(self, python: str, folder: Path) -> None:
        self._shell.run([python, *_VENV, "--without-pip", folder])
        for name in ("pip", "pip3"):
            (folder / "bin" / name).write_text(_PIP)
            (folder / "bin" / name).chmod(0o755)

    def _packaging_tools(self, python: str) -> Path:
        """Return a folder with pip, setuptools and wheel, which all of a Python's builds share."""

        def make(folder: Path) -> None:
            self._shell.run([python, *_VENV, folder])
            self._pip(folder / "bin/python", ["--upgrade", *_USUAL])

        folder = cache.keyed("toolchains", "python", [os.path.realpath(python), _USUAL])
        return environment_at(folders.make_once(folder, make)).sites[0]

    def _packages(self) -> tuple[str, Sequence[Path], Path]:
        """Return an interpreter, and its sites and its TensorFlow, which are in the cache."""
        host = self._host
        if not (files := host.source.installed):
            python = self._installed() / "bin/python"
            sites = environment_at(python).sites
            return str(python), sites, sites[0] / "tensorflow"
        mirrors = {site: Mirror(site) for site in self._user_sites()}
        for site, mirror in mirrors.items():
            # A folder with no distributions, as a source tree is, may hold anything beside it.
            mirror.refresh(bool if _has_distributions(site) else files.package.name.__eq__)
        package = Mirror(files.package.parent).folder / files.package.name
        copies = [mirror.folder for mirror in mirrors.values()]
        return host.program or self._python_like(host.python), copies, package

    def _user_sites(self) -> list[Path]:
        """List the user's folders of installed packages. Editable projects are left out."""
        files, environment = self._host.source.installed, self._host.environment
        if not (files and files.has_python):
            return []
        sites = filter(_has_distributions, environment.sites if environment else ())
        return list(dict.fromkeys([*sites, files.package.parent.resolve()]))

    def _installed(self) -> Path:
        """An environment with a TensorFlow that was named as a wheel or a requirement."""
        host = self._host

        def make(folder: Path) -> None:
            self._conda.announce(f"Installing {host} for the build's scripts to import, once")
            self._shell.run([sys.executable, *_VENV, folder])
            try:
                self._pip(folder / "bin/python", [host.source.argument()])
            except BuildError:  # it may have no wheel for this Python
                tag = re.match(r"cp3(\d+)", "".join(host.metadata.pythons))
                python = self._python_like(f"3.{tag[1]}" if tag else None)
                if python == sys.executable:
                    raise
                self._shell.run([python, *_VENV, "--clear", folder])
                self._pip(folder / "bin/python", [host.source.argument()])

        return folders.make_once(cache.keyed("toolchains", "python", host.source.identity()), make)

    def _python_like(self, version: str | None) -> str:
        if version in (None, f"3.{sys.version_info.minor}"):
            return sys.executable
        return str(self._conda.provide(f"python={version}") / "bin/python")


def _is_tensorflow(text: str) -> bool:
    requirement = parse_requirement(text)
    return bool(requirement and names.DISTRIBUTION.fullmatch(canonicalize_name(requirement.name)))


def _has_distributions(site: Path) -> bool:
    return any(site.glob("*.dist-info"))
