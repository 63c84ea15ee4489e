from collections.abc import Iterator

from abicheck.facts.case import Subject
from abicheck.rules.rule import Fault, Rule


def check(subject: Subject) -> Iterator[Fault]:
    if not subject.is_native:
        theirs, ours = subject.elf.machine, subject.tf.traits.machine
        yield Fault(
            f"built for {theirs}, but this TensorFlow is for {ours}",
            f"install the {ours} build, or check against a TensorFlow for {theirs}: "
            f"--tf tensorflow=={subject.tf.version} --machine {theirs}",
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
