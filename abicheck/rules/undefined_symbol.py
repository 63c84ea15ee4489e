"""Rules about symbols that the library's own link left open."""

import shlex
from collections.abc import Iterator

from abicheck.facts.case import Subject
from abicheck.facts.missing import Absence
from abicheck.rules.advice import REBUILD, missing_symbols
from abicheck.rules.rule import Fault, Rule


def check_linked(subject: Subject) -> Iterator[Fault]:
    by_holder: dict[str, list[Absence]] = {}
    for absence in subject.missing.get("not-linked", []):
        by_holder.setdefault(absence.held_by, []).append(absence)
    for holder, absences in by_holder.items():
        yield missing_symbols(
            absences,
            f"uses {holder} but is not linked to it",
            f"link with -l:{holder} after the object files\nor rebuild it: {REBUILD}",
        )


def check_undefined(subject: Subject) -> Iterator[Fault]:
    absences = subject.missing.get("undefined-symbol")
    if not absences:
        return
    case, first = subject.case, absences[0].symbol
    holder = next((p for p, found in case.runtime.objects.items() if found.provides(first, "")), "")
    name = case.artifact.metadata.name
    mend = f"link it to {holder}" if holder else "link in the code that defines it"
    help = f"to mend the build, {mend}"
    if name and case.artifact.metadata.version:
        help = (
            f"the fault is in {name}, not in TensorFlow; try another release of it:\n"
            f"pip install {shlex.quote(f'{name}!={case.artifact.metadata.version}')}\n{help}"
        )
    yield missing_symbols(
        absences, "needs something that is in neither TensorFlow nor its own files", help
    )


RULES = [
    Rule(
        "not-linked",
        "TensorFlow has the symbol, but the library is not linked to the file that holds it",
        "Most releases keep their symbols out of the global scope, so a library sees only those "
        "of the files that it is linked to. Link with tf.sysconfig.get_link_flags(), "
        "placed after the object files: the linker may drop a library that comes before them.",
        check_linked,
        is_about_loading=True,
    ),
    Rule(
        "undefined-symbol",
        "Nothing provides the symbol, and no other rule explains it",
        "Linking a shared library succeeds even when a source file or a dependency was left out, "
        "and loading it then fails, even if the symbol is never used. The fault is in the "
        "extension's build. If something that is loaded earlier supplies the symbol, list it under "
        "external-symbols.",
        check_undefined,
        is_about_loading=True,
    ),
]
