"""The loader that suits a scene."""

from abicheck.binary.model import Architecture
from abicheck.loader.glibc.ld_so import Process
from abicheck.loader.model import Loader, Scene


def loader_for(scene: Scene) -> Loader:
    if Architecture(scene.machine).is_macos:
        from abicheck.loader.darwin.dyld import Dyld

        return Dyld(scene)
    return Process(scene)
