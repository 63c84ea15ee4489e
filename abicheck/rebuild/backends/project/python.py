"""A Python environment for one project's build, in which the chosen TensorFlow can be imported."""

import importlib.metadata
import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from installer.scripts import Script
from packaging.utils import canonicalize_name

from abicheck import cache
from abicheck.abi import names
from abicheck.cache import folders
from abicheck.compilers.conda import NATIVE, Conda
from abicheck.db.releases import FLAVORS
from abicheck.errors import AbicheckError
from abicheck.inputs.environment import environment_at
from abicheck.inputs.find_wheel import parse_requirement
from abicheck.platforms.target import target_of
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.backends.project import packages
from abicheck.rebuild.backends.project.packages import PIP_INSTALL, VENV
from abicheck.rebuild.backends.project.shell import Shell
from abicheck.rebuild.toolchain.old_sources import add_expected_paths
from abicheck.rebuild.toolchain.sdk import same_release_for
from abicheck.tensorflow.declared_range import always_required
from abicheck.tensorflow.host import Host
from abicheck.urls import hide_secrets
from abicheck.util import progress
from abicheck.util.writing import write_whole

# What `python setup.py bdist_wheel` and `pip wheel .` count on
_USUAL_TOOLS = ("setuptools<81", "wheel")  # later ones have no pkg_resources
_CHOSEN_BY_TENSORFLOW = ("ml-dtypes", "numpy", "oldest-supported-numpy", "protobuf")
_PIP = '#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'
_VERSIONS = ("", "2", "2.7", "3", *(f"3.{minor}" for minor in range(5, 17)))  # that scripts name
_RECIPE = Path(__file__).read_text()  # so that a change here makes each environment anew


class BuildPython:
    """A build's Python. It sees a copy of the user's packages, and installs into its own."""

    def __init__(
        self, host: Host, conda: Conda, shell: Shell, project: Path, version: str | None
    ) -> None:
        """`version` chooses the Python for a TensorFlow that is not installed."""
        self._target, self._conda, self._shell, self._version = host, conda, shell, version
        key = [project, host.source.identity(), host.program, version, _RECIPE]
        self.folder = cache.keyed("builds", "python", key)
        self._python = self.folder / "bin/python"
        self._pip: list[str | Path] = [self._python, "-m", "pip", "--no-input"]

    def provision(self) -> None:
        """Make the virtual environment, and let it import TensorFlow, pip and setuptools."""
        with progress.task("Preparing the build's Python"):
            host, version = self._host, self._version
            if host is not self._target:
                version = version or self._target.likely_python
            python, sites, package = packages.provide(host, version, self._conda, self._shell)
            folders.make_once(self.folder, partial(self._make_environment, python))
            tools = f"import site; site.addsitedir({str(self._packaging_tools(python))!a})"
            lines = [tools.encode(), *map(bytes, sites), b""]
            (self.site / "abicheck.pth").write_bytes(b"\n".join(lines))
            add_expected_paths(package)

    @property
    def site(self) -> Path:
        """The environment's own site-packages folder."""
        return environment_at(self.folder).sites[0]

    @cached_property
    def _host(self) -> Host:
        """The TensorFlow that the build's scripts import.

        In a cross build, it is the same release for this machine, which they ask for flags.
        """
        if self._target.machine == NATIVE:
            return self._target
        return same_release_for(self._target, NATIVE, "tensorflow-cpu")

    def cross_environment(self) -> dict[str, str]:
        """Return the variables that make setuptools name its output for the target's machine."""
        if (machine := self._target.machine) == NATIVE:
            return {}
        version = (environment_at(self.folder).python_version or "").replace(".", "")
        return {
            "_PYTHON_HOST_PLATFORM": f"linux-{machine}",
            "SETUPTOOLS_EXT_SUFFIX": f".cpython-{version}-{machine}-linux-gnu.so",
        }

    def environment(self) -> dict[str, str]:
        """Return the variables that keep a build's Python out of the user's packages."""
        sites = packages.user_sites(self._target)
        python_path = []
        for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep):
            if folder and Path(folder).resolve() not in sites:
                python_path.append(folder)
        bytecode = os.environ.get("PYTHONPYCACHEPREFIX")
        if not bytecode:
            bytecode = str(cache.keyed("builds", "python", "bytecode"))
        return {
            **self._target.index_settings().pip_variables(),
            "PIP_CONFIG_FILE": os.devnull,  # pip.conf may name a folder of the user's to install to
            "PIP_REQUIRE_HASHES": "0",  # no project lists the hashes of what its build requires
            "VIRTUAL_ENV": str(self.folder),
            "PYTHONPATH": os.pathsep.join(python_path),
            "PYTHONPYCACHEPREFIX": bytecode,
        }

    def build_wheel(self, source: Path, output: Path) -> None:
        """Install a project's build requirements, and build its wheel into the folder `output`."""
        import build

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the project's own, which pip hides too
                builder = build.ProjectBuilder(source, str(self._python), self._shell.run)
                self.install(_not_from_tensorflow(builder.build_system_requires))
                further: set[str] = set()
                # A setup.py that goes on to use what it has built fails when it is only asked.
                with suppress(build.BuildBackendException):
                    further = builder.get_requires_for_build("wheel")
                self.install(_not_from_tensorflow(further))
                builder.build("wheel", output)
        except build.BuildBackendException as error:
            if isinstance(error.exception, BuildError):
                raise error.exception from None
            raise AbicheckError(f"the project's build back end failed: {error}") from error
        except (build.BuildException, build.BuildSystemTableValidationError) as error:
            raise AbicheckError(f"cannot build the project's wheel: {error}") from error

    def install(self, requirements: Iterable[str], *options: str) -> None:
        """Install requirements into the environment with pip.

        A TensorFlow that the project needs, directly or not, gives way to the chosen one.
        """
        wanted = sorted(text for text in requirements if not _is_tensorflow(text))
        if not wanted:
            return
        flavors = {"PYTHONPATH": str(self._other_flavors())}
        self._shell.run([*self._pip, *PIP_INSTALL, *options, *wanted], str(self.folder), flavors)
        for record in self.site.glob("*.dist-info/direct_url.json"):  # which keeps a signed link
            record.write_text(hide_secrets(record.read_text()))
        self._remove_other_tensorflows()

    def _remove_other_tensorflows(self) -> None:
        """Uninstall any TensorFlow that pip brought in, and restore the chosen one's needs."""
        rivals = []
        for info in self.site.glob("*.dist-info"):
            name = info.name.partition("-")[0]
            if _is_tensorflow(name):
                rivals.append(name)
        if not rivals:
            return
        self._shell.run([*self._pip, "uninstall", "--yes", *rivals], str(self.folder))
        # That one may have brought its own protobuf or NumPy.
        target = target_of(environment_at(self.folder).python_version, NATIVE)
        needs = list(map(str, always_required(self._host.metadata.requires, target)))
        if needs:
            self._shell.run([*self._pip, *PIP_INSTALL, *needs], str(self.folder))

    def add_scripts_of_copied_packages(self) -> None:
        """Write the console scripts of the user's copied packages into the environment's `bin`.

        pip takes those for installed, and so would leave `pytest` to whatever is on PATH.
        """
        sites = [str(site) for site in environment_at(self.folder).sites]
        for package in importlib.metadata.distributions(path=sites):
            for entry in package.entry_points.select(group="console_scripts"):
                program = self.folder / "bin" / Path(entry.name).name
                if entry.attr and not os.path.lexists(program):
                    script = Script(entry.name, entry.module, entry.attr, "console")
                    program.write_bytes(script.generate(str(self._python), "posix")[1])
                    program.chmod(0o755)

    def _other_flavors(self) -> Path:
        """Return a folder of metadata that tells pip that every flavor is there already."""
        version = self._host.version  # outside the environment, where pip will not uninstall them
        folder = cache.keyed("builds", "python", ["flavors", str(self._host)])
        for name in FLAVORS:
            if name == self._host.distribution:
                continue
            info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            write_whole(info / "METADATA", metadata.encode())
        return folder

    def _make_environment(self, python: str, folder: Path) -> None:
        """Make a virtual environment, with python and pip under each name that scripts use."""
        self._shell.run([python, *VENV, "--without-pip", folder])
        for version in _VERSIONS:
            (folder / f"bin/pip{version}").write_text(_PIP)
            (folder / f"bin/pip{version}").chmod(0o755)
            alias = folder / f"bin/python{version}"
            if not os.path.lexists(alias):
                alias.symlink_to("python")

    def _packaging_tools(self, python: str) -> Path:
        """Return a folder with pip, setuptools and wheel, which all of a Python's builds share."""

        def make(folder: Path) -> None:
            self._shell.run([python, *VENV, folder])
            self._shell.run(
                [folder / "bin/python", "-Im", "pip", *PIP_INSTALL, "-U", *_USUAL_TOOLS]
            )

        folder = cache.keyed("toolchains", "python", [os.path.realpath(python), _USUAL_TOOLS])
        return environment_at(folders.make_once(folder, make)).sites[0]


def _not_from_tensorflow(requirements: Iterable[str]) -> list[str]:
    """Return the build requirements, less those whose version TensorFlow has to choose.

    An older NumPy or protobuf would keep setup.py from importing it.
    """
    kept = []
    for text in requirements:
        requirement = parse_requirement(text)
        if not (requirement and canonicalize_name(requirement.name) in _CHOSEN_BY_TENSORFLOW):
            kept.append(text)
    return kept


def _is_tensorflow(text: str) -> bool:
    """Whether a requirement names TensorFlow itself, in any flavor."""
    requirement = parse_requirement(text)
    return bool(requirement and names.DISTRIBUTION.fullmatch(canonicalize_name(requirement.name)))
