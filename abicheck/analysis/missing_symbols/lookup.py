"""What one TensorFlow has in place of a symbol."""

from collections.abc import Iterator
from dataclasses import dataclass

from abicheck.abi import names
from abicheck.analysis.missing_symbols import signatures
from abicheck.analysis.missing_symbols.decision import Cause
from abicheck.db.releases import releases
from abicheck.tensorflow.host import Host


@dataclass(frozen=True)
class Absence:
    symbol: str
    held_by: str = ""  # the library of TensorFlow's that exports it after all
    twin: str = ""  # the same function, compiled another way
    differences: frozenset[Cause] = frozenset()  # from the twin
    overloads: tuple[str, ...] = ()

    @property
    def nearest(self) -> str:
        return self.twin or signatures.nearest(self.symbol, list(self.overloads))


def investigate(symbol: str, host: Host) -> Absence:
    def exports(prefix: str) -> Iterator[str]:
        for library in host.framework_first():
            yield from (name for name, _ in library.exports.starting_with(prefix))

    if library := host.exporter(symbol):
        return Absence(symbol, held_by=library.name)
    if not (names.is_cxx_symbol(symbol) or releases().exporting(symbol)):
        return Absence(symbol)
    overloads = tuple(signatures.overloads(symbol, host.traits.abseil, exports))
    twins = [(found, name) for name in overloads if (found := signatures.differences(symbol, name))]
    if not twins:
        return Absence(symbol, overloads=overloads)
    differences, twin = min(twins, key=lambda pair: len(pair[0]))
    return Absence(symbol, twin=twin, differences=differences, overloads=overloads)
