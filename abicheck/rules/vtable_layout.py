"""The rule for a class whose virtual methods are not where TensorFlow has them."""

from collections.abc import Iterator

from abicheck.advice.for_library import switch_or_rebuild
from abicheck.analysis import classes
from abicheck.analysis.context import LibraryContext
from abicheck.analysis.missing_symbols.in_library import reaches_tensorflow
from abicheck.cxx.mangling import DESTRUCTOR, demangle_type, plain_name
from abicheck.library.info import InfoKind
from abicheck.library.inheritance import Mismatch
from abicheck.rules.rule import Diagnostic, Rule, RuleFlag
from abicheck.rules.shared import once_loaded


def check(lib: LibraryContext) -> Iterator[Diagnostic]:
    """Yield an error for each base class whose vtable the library lays out differently."""
    # What cannot load has a plainer fault to report.
    if not reaches_tensorflow(lib):
        return
    mismatches = classes.harmful_mismatches(lib)
    # A change in one class shifts all that derive from it, so name only the first in each line.
    roots: dict[str, Mismatch] = {}
    for mismatch in sorted(mismatches, key=lambda found: len(found.inheritance.layout.methods)):
        roots.setdefault(mismatch.inheritance.derived, mismatch)
    by_base = {mismatch.inheritance.base: mismatch for mismatch in reversed(roots.values())}
    for base, mismatch in by_base.items():
        yield Diagnostic(
            f"built for another layout of {demangle_type(base)}",
            switch_or_rebuild(lib),
            [*_describe(mismatch), once_loaded(lib, "call the wrong method")],
        )


def _describe(mismatch: Mismatch) -> Iterator[str]:
    """Yield sentences that say which slots a derived class lacks, or which method has moved."""
    inheritance, slot = mismatch.inheritance, mismatch.slot
    slots, methods = inheritance.vtable.slots, inheritance.layout.methods
    derived = demangle_type(inheritance.derived)
    if "<" not in derived:
        derived = derived.rpartition("::")[2]
    if len(slots) < len(methods):
        yield (
            f"{derived} has {len(slots)} virtual methods; "
            f"in this TensorFlow its base has {len(methods)}."
        )
    if mismatch.kind == "moved":
        theirs, ours = plain_name(slots[slot]), methods[slot]
        line = f"{derived} has {_spell(theirs)} in slot {slot}, where TensorFlow has {_spell(ours)}"
        if theirs in methods:
            search_from = slot if theirs in methods[slot:] else 0
            line += f"; {_spell(theirs)} moved to {methods.index(theirs, search_from)}"
        yield f"{line}."


def _spell(method: str) -> str:
    """Return a method's name for a message, with "the destructor" for a destructor."""
    return "the destructor" if method == DESTRUCTOR else method


RULES = [
    Rule(
        "vtable-layout",
        "The library loads, but disagrees with TensorFlow about a class's virtual methods",
        "C++ calls a virtual (overridable) method by its position in a table. When a release adds "
        "or removes a method, the later positions shift, but no name changes. The library loads, "
        "and then either side calls the wrong method, which segfaults or gives a wrong answer. Use "
        "the release that the library was built for, or rebuild.",
        check,
        flags=RuleFlag.DEPENDS_ON_RELEASE | RuleFlag.PROVES_OTHER_RELEASE,
        reads=InfoKind.CLASSES,
    )
]
