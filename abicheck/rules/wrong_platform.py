from collections.abc import Iterator

from abicheck.analysis.context import Subject
from abicheck.results import Fix
from abicheck.rules.rule import Fault, Rule


def check(subject: Subject) -> Iterator[Fault]:
    if not subject.fits_machine:
        theirs, ours = subject.binary.architecture, subject.host.machine
        option = "--platform" if theirs.is_macos else "--machine"
        options = f"--tf tensorflow=={subject.host.version} {option} {theirs}"
        yield Fault(
            f"built for {theirs}, but this TensorFlow is for {ours}",
            [
                Fix(f"install the {ours} build"),
                Fix(f"check against a TensorFlow for {theirs}: {options}"),
            ],
        )


RULES = [
    Rule(
        "wrong-platform",
        "Built for another architecture than this TensorFlow",
        "A process runs code for one processor only. The loader skips a library for another, "
        "often saying that the file does not exist. Install the build for this machine. To check "
        "a wheel for another machine, give --tf a TensorFlow for that machine.",
        check,
    )
]
