"""What one TensorFlow has in place of a symbol."""

from collections.abc import Iterator
from dataclasses import dataclass

from abicheck.abi import names
from abicheck.analysis.missing_symbols import signatures
from abicheck.analysis.missing_symbols.decision import Cause
from abicheck.db.releases import releases
from abicheck.tensorflow.host import Host


@dataclass(frozen=True)
class MissingSymbolInfo:
    symbol: str
    held_by: str = ""  # the library of TensorFlow's that exports it after all
    abi_variant: str = ""  # the same function, compiled another way
    differences: frozenset[Cause] = frozenset()  # from that variant
    overloads: tuple[str, ...] = ()

    @property
    def nearest(self) -> str:
        return self.abi_variant or signatures.nearest(self.symbol, list(self.overloads))


def look_up(symbol: str, host: Host) -> MissingSymbolInfo:
    def exports(prefix: str) -> Iterator[str]:
        for library in host.framework_first():
            yield from (name for name, _ in library.exports.starting_with(prefix))

    if library := host.exporter(symbol):
        return MissingSymbolInfo(symbol, held_by=library.name)
    if not (names.is_cxx_symbol(symbol) or releases().exporting(symbol)):
        return MissingSymbolInfo(symbol)
    overloads = tuple(signatures.overloads(symbol, host.profile.abseil, exports))
    abi_variants = [
        (found, name) for name in overloads if (found := signatures.differences(symbol, name))
    ]
    if not abi_variants:
        return MissingSymbolInfo(symbol, overloads=overloads)
    differences, abi_variant = min(abi_variants, key=lambda pair: len(pair[0]))
    return MissingSymbolInfo(
        symbol, abi_variant=abi_variant, differences=differences, overloads=overloads
    )
