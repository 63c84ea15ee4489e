"""Ops built with this machine's GCC, against a real TensorFlow."""

import subprocess

from abicheck.cache import digest
from tests.support import downloads
from tests.support.build import FRAMEWORK, gcc_version


class HostBuilder:
    def __init__(self, python, folder, *flags):
        self.python, self._folder, self._flags = python, folder, flags
        self._package = next(python.parent.parent.glob("lib/*/site-packages/tensorflow"))

    def __call__(self, source, *flags, link=(), linked=True):
        library = self._folder / f"{len(list(self._folder.glob('*.so')))}.so"
        inputs = [self._object(source, flags), *link, *[self._package / FRAMEWORK] * linked]
        subprocess.run(["g++", "-shared", "-s", *inputs, "-o", library], check=True)
        return library

    def _object(self, source, flags):
        """Compiling takes ten seconds, so all the tests share what comes of it."""
        usual = "-c", "-w", "-fPIC", "-DNDEBUG", f"-I{self._package}/include", *self._flags
        command = ["g++", *usual, *flags, source]
        key = command, source.read_text(), gcc_version()

        def make(folder):
            subprocess.run([*command, "-o", folder / "op.o"], check=True)

        return downloads.ensure(downloads.KEPT / "objects" / digest(key)[:12], make) / "op.o"
