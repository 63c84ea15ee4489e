"""Works out why a symbol is missing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from abicheck.elf.mangling import demangle, stem
from abicheck.facts import signatures
from abicheck.facts.built_for import exporting_all
from abicheck.tf import names
from abicheck.tf.profile import Profile
from abicheck.tf.releases import releases


@dataclass(frozen=True)
class Absence:
    """What one TensorFlow and the known releases have in place of a symbol."""

    symbol: str
    held_by: str = ""  # the library of TensorFlow's that exports it after all
    twin: str = ""  # the same function, compiled another way
    differences: frozenset[str] = frozenset()  # from the twin, as rule names
    overloads: tuple[str, ...] = ()

    @property
    def nearest(self) -> str:
        return self.twin or signatures.nearest(self.symbol, list(self.overloads))


def investigate(symbol: str, tf: Profile) -> Absence:
    def exports(prefix: str) -> Iterator[str]:
        for library in tf.framework_first():
            yield from (name for name, _ in library.exports.starting_with(prefix))

    if library := tf.exporter(symbol):
        return Absence(symbol, held_by=library.name)
    if not (names.is_cxx_symbol(symbol) or releases().exporting(symbol)):
        return Absence(symbol)
    overloads = tuple(signatures.overloads(symbol, tf.traits.abseil, exports))
    twins = [(found, name) for name in overloads if (found := signatures.differences(symbol, name))]
    if not twins:
        return Absence(symbol, overloads=overloads)
    differences, twin = min(twins, key=lambda pair: len(pair[0]))
    return Absence(symbol, twin=twin, differences=differences, overloads=overloads)


def assign_causes(
    absences: list[Absence], imports: list[str], tf: Profile
) -> dict[str, list[Absence]]:
    """Group a library's missing symbols by rule. `imports` is all that it wants of TensorFlow."""
    flags = {cause for absence in absences for cause in absence.differences}
    replacements = {}
    if _is_for_other_release(absences, imports, tf):
        replacements = dict.fromkeys(["cxx-standard", "not-linked"], "tensorflow-release")
    is_other_build = not tf.is_published and not tf.distribution.startswith("tf-nightly")
    fits_published = is_other_build and exporting_all(imports) & releases().of_minor(tf.minor)
    has_same_strings = tf.traits.cxx11_abi == any(map(names.has_new_strings, imports))
    grouped: dict[str, list[Absence]] = {}
    for absence in absences:
        symbol = absence.symbol
        causes = absence.differences or [_cause_without_twin(absence, tf, flags)]
        for cause in causes:
            cause = replacements.get(cause, cause)
            if cause == "cxx11-abi" and has_same_strings and not _takes_old_strings(symbol, tf):
                cause = "tensorflow-release"  # an ABI tag came or went because a type changed
            if cause == "undefined-symbol" and replacements and releases().exporting(symbol):
                cause = "tensorflow-release"  # something that its release happened to export
            if cause == "tensorflow-release" and (fits_published or _is_in_other_build(symbol, tf)):
                cause = "tensorflow-flavor"
            if grouped.setdefault(cause, [])[-1:] != [absence]:
                grouped[cause].append(absence)
    return grouped


def _is_for_other_release(absences: list[Absence], imports: list[str], tf: Profile) -> bool:
    """Another release explains another C++ standard, but a wrong standard imitates no release."""
    if any(_has_foreign_abseil(absence.symbol, tf) for absence in absences):
        return True
    table, fitting = releases(), exporting_all(imports)
    is_all_known = all(table.exporting(absence.symbol) for absence in absences if absence.twin)
    return bool(fitting) and not fitting & table.of_minor(_known_minor(tf)) and is_all_known


def _known_minor(tf: Profile) -> str:
    """A release that is not in the table is taken to resemble the newest that is."""
    return tf.minor if releases().of_minor(tf.minor) else releases().builds[-1].minor


def _takes_old_strings(symbol: str, tf: Profile) -> bool:
    """True of one badly compiled file among good ones."""
    return tf.traits.cxx11_abi and bool(re.search(r"std::string\b", demangle(symbol)))


def _has_foreign_abseil(symbol: str, tf: Profile) -> bool:
    namespace = names.abseil_namespace(symbol)
    return bool(namespace) and namespace != tf.traits.abseil and names.is_own_symbol(symbol)


def _cause_without_twin(absence: Absence, tf: Profile, flags: set[str]) -> str:
    symbol = absence.symbol
    if absence.held_by:
        return "not-linked"
    if not names.is_api_symbol(symbol):
        return "tensorflow-flavor" if _is_in_other_build(symbol, tf) else "undefined-symbol"
    if names.has_libcxx(symbol) and not tf.traits.libcxx:
        return "cxx-stdlib"
    if names.has_new_strings(symbol) and not tf.traits.cxx11_abi:
        return "cxx11-abi"
    if _is_in_other_build(symbol, tf):
        return "tensorflow-flavor"
    if names.is_gpu_symbol(symbol):
        return "undefined-symbol" if tf.texts.accelerator else "tensorflow-flavor"
    namespace = names.abseil_namespace(symbol)
    if releases().exporting(symbol) or (namespace and namespace != tf.traits.abseil):
        return "tensorflow-release"
    is_template = symbol.startswith("I", len(stem(symbol)))  # likely of the library's own types
    if absence.overloads and (flags or not is_template):
        # A wrong flag can change more of a signature than the spellings that are known.
        return min(flags - {"template-mangling"}, default="tensorflow-release")
    return "undefined-symbol"


def _is_in_other_build(symbol: str, tf: Profile) -> bool:
    """Whether another build of this very release exports it."""
    table = releases()
    minor = _known_minor(tf)
    exporters = [b for b in table.members(table.exporting(symbol) or 0) if b.minor == minor]
    flavours = {build.distribution for build in exporters}
    if minor != tf.minor:  # newer than the table: assume that the flavours still differ alike
        return flavours == {"tensorflow"} and not tf.texts.accelerator
    if tf.is_published:
        return bool(flavours) and tf.distribution not in flavours
    return bool(flavours) and not tf.distribution.startswith("tf-nightly")
