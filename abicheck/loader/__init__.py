"""What each system's dynamic loader would do. Knows nothing of TensorFlow."""

from abicheck.binary.model import Architecture
from abicheck.loader.glibc.ld_so import LdSo
from abicheck.loader.model import Loader, LoaderInput


def loader_for(inputs: LoaderInput) -> Loader:
    if Architecture(inputs.machine).is_macos:
        from abicheck.loader.darwin.dyld import Dyld

        return Dyld(inputs)
    return LdSo(inputs)
