"""A Python for another processor, with a TensorFlow, that runs under qemu."""

import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from abicheck import cache
from abicheck.cache import folders
from abicheck.compilers.conda import Conda
from abicheck.platforms.target import tags_of
from abicheck.rebuild.backends.project.packages import PIP_INSTALL
from abicheck.rebuild.backends.project.shell import Shell
from abicheck.tensorflow.host import Host

_GLIBC_MINOR = 28  # of the system that it seems to run on


class EmulatedPython:
    """An environment whose `bin/python` runs another processor's Python under qemu."""

    def __init__(self, host: Host, conda: Conda, shell: Shell, folder: Path, version: str) -> None:
        self._host, self._conda, self._shell, self._version = host, conda, shell, version
        self.folder, self.site = folder, folder / "site-packages"
        key = [host.source.identity(), host.machine, version]
        self._tensorflow = cache.keyed("toolchains", "python", key)

    def environment(self) -> dict[str, str]:
        """Return the variables for the package index, and for keeping bytecode in the cache."""
        bytecode = cache.keyed("builds", "python", "bytecode")
        return {**self._host.index_settings().pip_variables(), "PYTHONPYCACHEPREFIX": str(bytecode)}

    def provision(self) -> None:
        """Fetch TensorFlow, Python, a sysroot and qemu, and write the script `bin/python`."""
        host, conda, machine = self._host, self._conda, self._host.machine
        wanted = f"tensorflow=={host.version}" if host.source.installed else host.source.argument()
        folders.make_once(self._tensorflow, lambda folder: self._pip(folder, [wanted]))
        python = conda.provide(f"python={self._version}", "libstdcxx", machine=machine)
        system = conda.provide(f"sysroot_linux-{machine}=2.{_GLIBC_MINOR}")
        name = f"qemu-{machine}"
        qemu = shutil.which(name) or conda.provide(f"qemu-execve-{machine}") / "bin" / name
        command = [qemu, "-L", system / f"{machine}-conda-linux-gnu/sysroot"]
        command += ["-E", f"LD_LIBRARY_PATH={python}/lib"]
        command += ["-E", f"PYTHONPATH={self.site}:{self._tensorflow}"]
        command.append(python / f"bin/python{self._version}")
        script = self.folder / "bin/python"
        script.parent.mkdir(parents=True)
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        script.chmod(0o755)

    def install(self, requirements: Iterable[str], *options: str) -> None:
        """Install requirements into this environment, passing `options` to pip."""
        if wanted := list(requirements):
            self._pip(self.site, [*options, *wanted])

    def _pip(self, folder: Path, arguments: list[str]) -> None:
        """Install the other processor's wheels into a folder, with this machine's pip."""
        platforms = [f"--platform={tag}" for tag in tags_of(self._host.machine)]
        foreign = [f"--python-version={self._version}", "--only-binary=:all:", *platforms]
        pip = [sys.executable, "-Im", "pip", *PIP_INSTALL, "--upgrade", f"--target={folder}"]
        self._shell.run([*pip, *foreign, *arguments])
