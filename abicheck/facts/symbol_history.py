"""What the known releases say about a symbol whose library is not at hand."""

from abicheck.facts import signatures
from abicheck.facts.missing import Absence
from abicheck.tf import names
from abicheck.tf.releases import releases


def twins(symbol: str) -> list[tuple[frozenset[str], str]]:
    """The same function as some release compiled it, with the differences, closest first."""
    table, namespace = releases(), names.abseil_namespace(symbol)
    same_era = table.where(lambda build: build.abseil == namespace)
    overloads = signatures.overloads(symbol, namespace, table.symbols_starting_with)
    found = [
        (causes, name) for name in overloads if (causes := signatures.differences(symbol, name))
    ]
    return sorted(found, key=lambda t: (not (table.exporting(t[1]) or 0) & same_era, len(t[0])))


def likely_cause(symbol: str, here: Absence | None) -> str:
    """The rule behind "undefined symbol". The error may not come from the TensorFlow `here`."""
    table = releases()
    builds = table.exporting(symbol) or 0
    if names.has_libcxx(symbol) and names.is_api_symbol(symbol):
        return "cxx-stdlib"
    if names.is_gpu_symbol(symbol) or (builds and not builds & table.of_flavour("tensorflow-cpu")):
        return "tensorflow-flavor"
    twin_causes = [causes for causes, _ in twins(symbol)]
    is_old_abi_only = builds and not builds & table.where(lambda build: build.cxx11_abi)
    if is_old_abi_only and any("cxx11-abi" in causes for causes in twin_causes):
        return "cxx11-abi"
    if builds and here and here.differences in ({"cxx11-abi"}, {"template-mangling"}):
        return min(here.differences)
    if builds:
        is_current = builds & table.of_minor(table.builds[-1].minor)
        is_everywhere = table.minors(builds) == table.minors(table.everything)
        if is_everywhere or (is_current and here and here.held_by):
            return "not-linked"
        if is_current and not here and {"cxx11-abi"} in twin_causes:
            return "cxx11-abi"
        return "tensorflow-release"
    if here and here.held_by:
        return "not-linked"
    namespace = names.abseil_namespace(symbol)
    if namespace and not table.where(lambda build: build.abseil == namespace):
        return "tensorflow-release"
    if causes := (twin_causes[0] if twin_causes else here and here.differences):
        return min(causes)
    overloads = signatures.overloads(symbol, namespace, table.symbols_starting_with)
    return "tensorflow-release" if overloads else "undefined-symbol"
