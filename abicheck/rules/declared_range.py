from collections.abc import Iterator, Sequence

from abicheck.facts.case import Case
from abicheck.results import Finding
from abicheck.rules.rule import Fault, Rule

# The faults that another release of TensorFlow would not have
_RELEASE_FAULTS = {
    "cxx11-abi",
    "cxx-standard",
    "template-mangling",
    "tensorflow-release",
    "vtable-layout",
}


def review(case: Case, findings: Sequence[Finding]) -> Iterator[Fault]:
    tf, declared = case.tf, case.declared
    errors = {finding.rule for finding in findings if finding.severity == "error"}
    minors = case.origin.minors
    can_pin = minors and tf.minor not in minors
    # A range speaks of the published wheels, so another build of the right release is no proof.
    if errors & _RELEASE_FAULTS and declared.admits(tf.version) and (can_pin or tf.is_published):
        narrower = f"tensorflow=={minors[-1]}.*" if can_pin else "the release that it was built for"
        yield Fault(
            f"its metadata asks for {declared}, which wrongly admits {tf.version}",
            f"its maintainers should require {narrower}",
        )
    elif "tensorflow-flavor" in errors and _offers_this_flavour(case):
        yield Fault(
            f"its metadata offers {tf.distribution}, on which it fails",
            f"its maintainers should build for {tf.distribution}, or not offer it",
        )


def _offers_this_flavour(case: Case) -> bool:
    tf = case.tf
    return tf.distribution != "tensorflow" and case.declared.admits(tf.version, tf.distribution)


RULES = [
    Rule(
        "declared-range",
        "Requires-Dist admits a TensorFlow on which it fails",
        "pip believes a wheel's metadata, so a range that is too wide lets it install a pair that "
        "cannot work. One binary nearly always fits one minor release. abicheck wheel --matrix "
        "prints the range that the evidence supports.",
        review=review,
    )
]
