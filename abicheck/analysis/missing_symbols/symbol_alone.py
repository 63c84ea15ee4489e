"""The evidence about a missing symbol whose library is not at hand: the known releases."""

from abicheck.abi import names
from abicheck.abi.build_profile import LIBCXX
from abicheck.analysis.missing_symbols import signatures
from abicheck.analysis.missing_symbols.decision import Cause, decide
from abicheck.analysis.missing_symbols.lookup import MissingSymbolInfo
from abicheck.cxx.mangling import readable
from abicheck.db.releases import releases


def abi_variants(symbol: str) -> list[tuple[frozenset[Cause], str]]:
    """List the same function as releases compiled it, with the differences, closest first."""
    table, namespace = releases(), names.abseil_namespace(symbol)
    same_era = table.where(lambda build: build.profile.abseil == namespace)
    overloads = signatures.overloads(symbol, namespace, table.symbols_starting_with)
    found = [
        (causes, name) for name in overloads if (causes := signatures.differences(symbol, name))
    ]
    return sorted(found, key=lambda t: (not (table.exporting(t[1]) or 0) & same_era, len(t[0])))


def likely_cause(symbol: str, here: MissingSymbolInfo | None, stdlib: str) -> Cause:
    """The error may not come from the TensorFlow `here`, which is therefore only a hint.

    `stdlib` is the standard library of the TensorFlow that failed, or "" if that is not known.
    """
    return min(decide(_SymbolAlone(symbol, here, stdlib)))


class _SymbolAlone:
    def __init__(self, symbol: str, here: MissingSymbolInfo | None, stdlib: str) -> None:
        self._stdlib = stdlib
        self._symbol, self._here = symbol, here
        self._table = table = releases()
        self._builds = table.exporting(symbol) or 0
        self._is_current = bool(self._builds & table.of_minor(table.builds[-1].minor))
        self._twins = [differences for differences, _ in abi_variants(symbol)]
        self._namespace = namespace = names.abseil_namespace(symbol)
        self._has_unknown_abseil = bool(namespace) and not table.where(
            lambda build: build.profile.abseil == namespace
        )

    @property
    def is_exported(self) -> bool:
        if self.is_in_other_build or self._has_other_stdlib:
            return False
        if self._here and self._here.held_by and (self._is_current or not self._builds):
            return True
        return self._is_everywhere and not self.differences

    @property
    def differences(self) -> frozenset[Cause]:
        if self._has_other_stdlib:
            return frozenset([Cause.STANDARD_LIBRARY])
        if self.is_in_other_build or self._has_unknown_abseil:
            return frozenset()
        here = self._here.differences if self._here else frozenset()
        if not self._builds:
            return self._twins[0] if self._twins else here
        # Some release exports it, so only a setting that releases differ in can be to blame.
        if self._needs_other_strings:
            return frozenset([Cause.STRING_ABI])
        return here if here in ({Cause.STRING_ABI}, {Cause.TEMPLATE_MANGLING}) else frozenset()

    @property
    def is_in_other_build(self) -> bool:
        in_cpu_wheels = self._builds & self._table.of_flavor("tensorflow-cpu")
        return names.is_gpu_symbol(self._symbol) or bool(self._builds and not in_cpu_wheels)

    @property
    def is_in_other_release(self) -> bool:
        known = self._table.symbols_starting_with
        overloads = signatures.overloads(self._symbol, self._namespace, known)
        return bool(self._builds or self._has_unknown_abseil or overloads)

    @property
    def _has_other_stdlib(self) -> bool:
        symbol = self._symbol
        if self._stdlib == LIBCXX:
            is_other = "std::" in readable(symbol) or names.has_new_strings(symbol)
            return is_other and names.is_api_symbol(symbol) and not names.has_libcxx(symbol)
        return names.has_libcxx(symbol) and names.is_api_symbol(symbol)

    @property
    def _is_everywhere(self) -> bool:
        return self._table.whole_minors(self._builds) == self._table.everything

    @property
    def _needs_other_strings(self) -> bool:
        if not self._builds & self._table.where(lambda build: build.profile.cxx11_abi == 1):
            return any(
                differences == {Cause.STRING_ABI}
                and names.abseil_namespace(abi_variant) == self._namespace
                for differences, abi_variant in abi_variants(self._symbol)
            )
        is_unexplained = self._is_current and not self._here and not self._is_everywhere
        return is_unexplained and {Cause.STRING_ABI} in self._twins
