"""A Python environment for one project's build, in which the chosen TensorFlow can be imported."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from abicheck.base import cache, folders, progress
from abicheck.base.errors import AbicheckError
from abicheck.compilers.conda import Conda
from abicheck.hosts.host import Host
from abicheck.inputs.environment import environment_at
from abicheck.inputs.index import parse_requirement
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.backends.own.shell import Shell
from abicheck.rebuild.toolchain.old_sources import EXPECTED_FOLDERS
from abicheck.releases import names

# What `python setup.py bdist_wheel` and `pip wheel .` count on
_USUAL = ("setuptools", "wheel")


class BuildPython:
    """It sees the packages of TensorFlow's environment, and installs into its own."""

    def __init__(self, host: Host, conda: Conda, shell: Shell, project: Path) -> None:
        self._host, self._conda, self._shell = host, conda, shell
        key = [project, host.source.identity(), host.program]
        self.folder = cache.keyed("builds", "python", key)
        self._python = self.folder / "bin/python"

    def provision(self) -> None:
        with progress.task("Preparing the build's Python"):
            folders.ensure(self.folder, self._make)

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
        """A TensorFlow that the project pins gives way to the chosen one."""
        if wanted := sorted(text for text in requirements if not _is_tensorflow(text)):
            self._pip(self._python, wanted)

    def _pip(self, python: Path, requirements: Sequence[str]) -> None:
        self._shell.run([python, "-Im", "pip", "install", "--no-input", *requirements])

    def _make(self, folder: Path) -> None:
        host = self._host
        if files := host.source.installed:
            python = host.program or self._python_like(host.python)
            sites, package = host.environment.sites if host.environment else (), files.package
        else:
            python = str(self._installed() / "bin/python")
            sites = environment_at(Path(python)).sites
            package = sites[0] / "tensorflow"
        self._shell.run([python, "-Im", "venv", folder])
        self._pip(self._python, ["--upgrade", *_USUAL])
        site = environment_at(folder).sites[0]
        lines = (f"import site; site.addsitedir({str(each)!a})\n" for each in sites)
        (site / "abicheck.pth").write_text("".join(lines))
        _overlay(package, site / "tensorflow", [f"include/{name}" for name in EXPECTED_FOLDERS])

    def _installed(self) -> Path:
        """An environment with a TensorFlow that was named as a wheel or a requirement."""
        host = self._host

        def make(folder: Path) -> None:
            self._conda.announce(f"Installing {host} for the build's scripts to import, once")
            self._shell.run([sys.executable, "-Im", "venv", folder])
            try:
                self._pip(folder / "bin/python", [host.source.argument()])
            except BuildError:  # it may have no wheel for this Python
                tag = re.match(r"cp3(\d+)", "".join(host.headers.metadata.pythons))
                python = self._python_like(f"3.{tag[1]}" if tag else None)
                if python == sys.executable:
                    raise
                self._shell.run([python, "-Im", "venv", "--clear", folder])
                self._pip(folder / "bin/python", [host.source.argument()])

        return folders.ensure(cache.keyed("toolchains", "python", host.source.identity()), make)

    def _python_like(self, version: str | None) -> str:
        if version in (None, f"3.{sys.version_info.minor}"):
            return sys.executable
        return str(self._conda.provide(f"python={version}") / "bin/python")


def _is_tensorflow(text: str) -> bool:
    requirement = parse_requirement(text)
    return bool(requirement and names.DISTRIBUTION.fullmatch(canonicalize_name(requirement.name)))


def _overlay(original: Path, copy: Path, additions: Sequence[str]) -> None:
    """A folder of links to another's entries, with some more folders in it."""
    copy.mkdir()
    below: dict[str, list[str]] = {}
    for top, _, rest in (path.partition("/") for path in additions if path):
        below.setdefault(top, []).append(rest)
    for entry in original.iterdir() if original.is_dir() else ():
        if entry.name not in below:
            (copy / entry.name).symlink_to(entry)
    for name, rests in below.items():
        _overlay(original / name, copy / name, rests)
