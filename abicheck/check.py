"""Runs every rule on one artifact and one TensorFlow, and reaches a verdict."""

from collections.abc import Iterator, Mapping, Sequence

from abicheck.artifacts.model import Artifact
from abicheck.errors import AbicheckError, Unreadable
from abicheck.facts.case import Case, Subject
from abicheck.facts.library import LibraryFacts
from abicheck.results import (
    BuiltFor,
    Finding,
    LibraryResult,
    Result,
    Skipped,
    Suppressed,
    TensorFlow,
    Verdict,
)
from abicheck.rules import all_rules, other_release
from abicheck.rules.rule import Rule
from abicheck.suppression import Suppressions
from abicheck.tf.profile import Profile
from abicheck.tf.releases import releases


class Checker:
    """Holds an artifact's facts, so that checking against many TensorFlows reads it once."""

    def __init__(
        self, artifact: Artifact, suppressions: Suppressions, without: frozenset[str] = frozenset()
    ) -> None:
        """`without` names rules that do not apply, as opposed to those that a user silenced."""
        self._rules = [rule for rule in all_rules().values() if rule.name not in without]
        self.artifact, self._suppressions = artifact, suppressions
        paths = [*(library.path for library in artifact.libraries), *artifact.unreadable]
        self._excluded = {path: None for path in paths if suppressions.excluded(path)}
        for path, problem in artifact.unreadable.items():
            if path not in self._excluded:
                raise AbicheckError(problem)
        self.libraries = [
            LibraryFacts(x) for x in artifact.libraries if x.path not in self._excluded
        ]
        if not self.libraries:
            why = "every library is excluded" if paths else "it holds no Linux shared library"
            raise AbicheckError(f"{artifact.label}: nothing to check: {why}")

    def case(self, tf: Profile, neighbours: Mapping[str, Sequence[str]] | None = None) -> Case:
        outside = self._suppressions
        return Case(
            self.artifact,
            self.libraries,
            tf,
            outside.external_library,
            outside.external_symbol,
            neighbours,
        )

    def judge(self, case: Case) -> Result:
        suppressed: list[Suppressed] = []

        def kept(findings: Iterator[Finding], path: str | None) -> Iterator[Finding]:
            for finding in findings:
                if entry := self._suppressions.ignored(finding.rule, path):
                    suppressed.append(Suppressed(finding.rule, path, entry))
                else:
                    yield finding

        found = {s: list(kept(_findings(s, self._rules), s.library.path)) for s in case.subjects}
        everything = [finding for findings in found.values() for finding in findings]
        package_errors = _errors(everything) if self.artifact.is_packaged else set()
        built_for = _built_for(case)
        libraries = []
        for subject, findings in found.items():
            errors = package_errors | _errors(findings)
            path = subject.library.path
            suppressed += [Suppressed(rule, path, entry) for rule, entry in subject.excused]
            libraries.append(
                LibraryResult(
                    path,
                    subject.loads,
                    subject.library.uses_tensorflow,
                    tuple(f for f in findings if not all_rules()[f.rule].superseded_by & errors),
                    tuple(Skipped(*skipped) for skipped in subject.skipped.items()),
                )
            )
        reviews = (r.finding(f) for r in self._rules for f in r.review(case, everything))
        overall = tuple(kept(reviews, None))
        verdict = verdict_of([*everything, *overall])
        return Result(
            artifact=self.artifact.label,
            name=self.artifact.metadata.name,
            version=self.artifact.metadata.version,
            tensorflow=TensorFlow(case.tf.distribution, case.tf.version, case.tf.source.label),
            verdict=verdict,
            findings=overall,
            libraries=tuple(libraries),
            built_for=built_for,
            notes=tuple(_notes(case, built_for, verdict)),
            excluded=tuple(self._excluded),
            suppressed=tuple(suppressed),
        )


def verdict_of(findings: Sequence[Finding]) -> Verdict:
    if _errors(findings):
        return "incompatible"
    return "unproven" if any(f.rule == other_release.NAME for f in findings) else "compatible"


def _errors(findings: Sequence[Finding]) -> set[str]:
    return {finding.rule for finding in findings if finding.severity == "error"}


def _findings(subject: Subject, rules: Sequence[Rule]) -> Iterator[Finding]:
    is_helper = subject.library.path in subject.case.helpers
    for rule in rules:
        try:
            for fault in rule.check(subject):
                if is_helper and rule.is_about_loading:
                    note = "It does load as a dependency of another library here."
                    fault = fault._replace(severity="warning", evidence=[*fault.evidence, note])
                yield rule.finding(fault)
        except Unreadable as error:
            subject.skipped[rule.name] = str(error)


def _built_for(case: Case) -> BuiltFor:
    origin, tf = case.origin, case.tf
    return BuiltFor(
        releases=tuple(origin.minors),
        evidence=tuple(map(str, origin.clues)),
        pin=releases().pin(origin.working, tf.distribution),
    )


def _notes(case: Case, built_for: BuiltFor, verdict: Verdict) -> Iterator[str]:
    yield from case.tf.source.warnings
    if case.runtime.system.is_stand_in:
        yield f"checked against {case.runtime.system.description}, not this machine's libraries"
    if not any(subject.library.uses_tensorflow for subject in case.subjects):
        yield "no library here uses TensorFlow, so only loading was checked"
    elif verdict == "compatible" and not case.cxx_subjects:
        yield "it uses only TensorFlow's stable C API"
    elif verdict == "compatible" and built_for.releases != (case.tf.minor,):
        if all(subject.stamp for subject in case.cxx_subjects):
            return
        fits = f" (the evidence fits {case.origin})" if built_for.releases else ""
        yield (
            f"the files do not show that it was built for {case.tf.minor}{fits}; "
            "a build for a nearby release can pass this check and still crash"
        )
