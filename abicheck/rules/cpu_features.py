from collections.abc import Iterator

from abicheck.analysis.context import Subject
from abicheck.results import Fix
from abicheck.rules.advice import rebuild
from abicheck.rules.rule import Fault, Rule, Trait


def check(subject: Subject) -> Iterator[Fault]:
    if not subject.fits_machine or subject.library.is_copy_of_tensorflow:
        return
    used = subject.library.features
    if used and not _is_chosen(subject):
        newest, names = used[0], " and ".join(feature.name for feature in used)
        yield Fault(
            f"uses {names} without asking whether the processor has it",
            [Fix(f"build it without {newest.flag}"), *rebuild(subject.host)],
            ["TensorFlow runs on processors that lack it. There, this library dies of SIGILL."],
            severity="warning",
        )


def _is_chosen(subject: Subject) -> bool:
    """Something may pick its code by processor: itself, a library beside it, or its package."""
    linked = filter(subject.is_linked_with, subject.case.subjects)
    return bool(subject.other_builds) or any(each.library.dispatches for each in linked)


RULES = [
    Rule(
        "cpu-features",
        "Uses instructions that TensorFlow's own baseline lacks",
        "A warning. TensorFlow's x86-64 wheels need AVX and no more. A library that was built "
        "with -march=native uses whatever its build machine had, loads anywhere, and dies of "
        "SIGILL on an older processor. Build without that flag, or choose the code at run time.",
        check,
        traits=Trait.EXPLAINS_SIGILL,
        method="It looks for AVX2, FMA, BMI, F16C, AVX-512 and AMX, and on aarch64 for SVE. It is "
        "silent for a library that uses `cpuid`, a resolver or a function that asks, or is linked "
        "with one that does, or is one of several builds. So it misses one that both asks and "
        "assumes.",
    )
]
