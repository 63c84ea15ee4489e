"""Sets up the loader model: an artifact installed beside a TensorFlow that has been imported."""

import os
import platform
from collections.abc import Sequence

from abicheck import manylinux
from abicheck.artifacts.model import Artifact
from abicheck.loader.objects import Object
from abicheck.loader.process import Process
from abicheck.loader.search import Search
from abicheck.loader.system import PolicySystem, System
from abicheck.tf.profile import Profile

# Stands for the environment that a TensorFlow wheel would be installed in
_NOWHERE = "/nonexistent/lib/python3/site-packages"


class Runtime:
    def __init__(self, artifact: Artifact, tf: Profile) -> None:
        installed = tf.source.installed
        site = str(installed.package.parent) if installed else _NOWHERE
        self.objects = {
            library.path: Object(_place(site, library.location), library.elf, "checked")
            for library in artifact.libraries
            if library.elf.machine == tf.traits.machine
        }
        host = [
            Object(installed.locate(x.path) if installed else _place(site, x.path), x, "host")
            for x in tf.libraries
        ]
        # A wheel replaces an installed copy of itself, whose files must not fill its gaps.
        tops = {library.location.partition("/")[0] for library in artifact.libraries}
        replaced = [_place(site, top) for top in tops - {"", "..", "tensorflow"}]
        self.system = _system(tf, artifact.metadata.platforms)
        environment = None if self.system.is_stand_in else tf.source.environment
        python = str(environment.python) if environment and environment.python else None
        search = Search(self.system, [*self.objects.values(), *host], replaced)
        self.process = Process(search, python, host, tf.texts.global_scope)


def _place(site: str, location: str) -> str:
    return os.path.normpath(os.path.join(site, location))


def _system(tf: Profile, platforms: Sequence[str]) -> System:
    machine = tf.traits.machine
    local = System(platform.machine())
    if machine == local.machine and local.find("libc.so.6"):
        return local
    minors = [
        manylinux.glibc_minor(platforms),
        tf.baseline.glibc_minor if tf.baseline else None,
        17,
    ]
    return PolicySystem(machine, manylinux.policy(max(filter(None, minors)), machine), local)
