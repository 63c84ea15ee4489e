"""A reason for an import to fail."""

from typing import Literal, NamedTuple


class Fault(NamedTuple):
    kind: Literal["numpy", "protobuf", "name"]
    module: str  # that cannot be imported
    provider: str  # the top-level module of the package that it does not suit
    exception: str  # that Python would raise
    description: str  # follows the module's name, as in "was built for NumPy 1"
    needs: str = ""  # the versions of the provider that it does suit, such as "<2", if it says
    path: tuple[str, ...] = ()  # the modules that lead to it, the first import first
