"""Runs every rule on one artifact and one TensorFlow, and reaches a verdict."""

import dataclasses
import posixpath
from collections.abc import Container, Iterator, Mapping, Sequence

from abicheck.analysis.context import Case, Subject
from abicheck.db.releases import releases
from abicheck.engine.suppression import Suppressions
from abicheck.errors import AbicheckError, Unreadable
from abicheck.inputs.artifact import Artifact
from abicheck.library.info import Fact, LibraryFacts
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
from abicheck.rules import all_rules, traits_of
from abicheck.rules.rule import Excused, Fault, Rule, Trait
from abicheck.tensorflow.host import Host


class Checker:
    """Holds an artifact's facts, so that checking against many TensorFlows reads it once."""

    def __init__(
        self,
        artifact: Artifact,
        suppressions: Suppressions,
        without: Trait = Trait.NONE,
        only: Trait = Trait.NONE,
    ) -> None:
        """`without` and `only` choose the rules that apply, as opposed to those a user silenced."""
        rules = all_rules().values()
        self._rules = [rule for rule in rules if only in rule.traits and not rule.traits & without]
        self._excluded = dict.fromkeys(
            filter(suppressions.excluded, artifact.paths + artifact.links)
        )
        links = [path for path in artifact.links if path not in self._excluded]
        self.artifact, self._suppressions = dataclasses.replace(artifact, links=links), suppressions
        for path, problem in artifact.unreadable.items():
            if path not in self._excluded:
                raise AbicheckError(problem)
        self.libraries = [
            LibraryFacts(x) for x in artifact.libraries if x.path not in self._excluded
        ]
        if not self.libraries:
            raise NothingToCheck(artifact)

    def case(self, host: Host, neighbours: Mapping[str, Sequence[str]] | None = None) -> Case:
        outside = self._suppressions.external_library, self._suppressions.external_symbol
        return Case(self.artifact, self.libraries, host, *outside, neighbours)

    def judge(self, case: Case, loaded: Container[Subject] | None = None) -> Result:
        """A library that was not `loaded` matters only if it proves its siblings' release wrong."""
        hearings = [_Hearing(subject, self._rules, self._suppressions) for subject in case.subjects]
        hearings = [
            each
            for each in hearings
            if loaded is None or each.subject in loaded or Trait.PROVES_OTHER_RELEASE in each.errors
        ]
        everything = [finding for each in hearings for finding in each.findings]
        errors = _error_traits(everything)
        suppressed = [entry for each in hearings for entry in each.suppressed]
        overall = []
        for rule in self._rules:
            for fault in rule.review(case, errors):
                if entry := self._suppressions.ignored(rule.name, None):
                    suppressed.append(Suppressed(rule.name, None, entry, rule.fails(fault)))
                else:
                    overall.append(rule.finding(fault))
        built_for, verdict = _built_for(case), _verdict([*everything, *overall])
        package_errors = errors if self.artifact.is_packaged else Trait.NONE
        return Result(
            artifact=self.artifact.label,
            name=self.artifact.metadata.name,
            version=self.artifact.metadata.version,
            tensorflow=TensorFlow(case.host.distribution, case.host.version, case.host.label),
            verdict=verdict,
            findings=tuple(overall),
            libraries=tuple(each.result(package_errors) for each in hearings),
            built_for=built_for,
            notes=tuple(_notes(case, built_for, verdict)),
            excluded=tuple(self._excluded),
            suppressed=tuple(suppressed),
        )


class NothingToCheck(AbicheckError):
    def __init__(self, artifact: Artifact) -> None:
        why = "every library is excluded" if artifact.paths else "it holds no shared library"
        if artifact.links and not artifact.paths:
            why = f"{artifact.links[0]} is a symbolic link, which pip installs as a text file"
        super().__init__(f"{artifact.label}: nothing to check: {why}")


class _Hearing:
    """What every rule says of one library."""

    def __init__(self, subject: Subject, rules: Sequence[Rule], suppressions: Suppressions) -> None:
        self.subject, self._suppressions = subject, suppressions
        self.findings: list[Finding] = []
        self.suppressed: list[Suppressed] = []
        self._skipped: dict[str, str] = {}
        for rule in rules:
            try:
                for said in rule.check(subject):
                    self._take(rule, said)
            except Unreadable as error:
                self._skipped[rule.name] = str(error)
        self.errors = _error_traits(self.findings)
        subject.library.release()

    def _take(self, rule: Rule, said: Fault | Excused) -> None:
        path = self.subject.library.path
        if isinstance(said, Excused):
            if (excused := Suppressed(rule.name, path, said.entry)) not in self.suppressed:
                self.suppressed.append(excused)
            return
        evidence, severity = [*said.evidence, *self._needers(said)], said.severity
        if (
            Trait.ABOUT_LOADING in rule.traits
            and severity == "error"
            and path in self.subject.case.helpers
        ):
            evidence.append("It does load as a dependency of another library here.")
            severity = "warning"
        fault = said._replace(evidence=evidence, severity=severity)
        if entry := self._suppressions.ignored(rule.name, path):
            self.suppressed.append(Suppressed(rule.name, path, entry, rule.fails(fault)))
        else:
            self.findings.append(rule.finding(fault))

    def _needers(self, fault: Fault) -> Iterator[str]:
        """Say so if the symbols are missing from a library that this one brings in."""
        symbols, missing = set(fault.symbols), self.subject.load.missing_symbols
        needers = list(dict.fromkeys(needer for needer, name in missing if name in symbols))
        if needers and all(needer.binary is not self.subject.binary for needer in needers):
            yield f"It needs that through {posixpath.basename(needers[0].location)}."

    def result(self, package_errors: Trait) -> LibraryResult:
        library, errors, rules = self.subject.library, package_errors | self.errors, all_rules()
        readers = {rule.reads: rule.name for rule in rules.values()}
        unread = {readers.get(fact, fact.value): why for fact, why in library.unreadable.items()}
        return LibraryResult(
            library.path,
            self.subject.loads and not self.subject.loads_after,
            library.uses_tensorflow,
            tuple(f for f in self.findings if not rules[f.rule].superseded_by & errors),
            tuple(
                Skipped(check, why)
                for check, why in (unread | self._skipped).items()
                if not self._suppressions.ignored(check, library.path)
            ),
            self.subject.loads_after,
        )


def _verdict(findings: Sequence[Finding]) -> Verdict:
    if any(finding.severity == "error" for finding in findings):
        return "incompatible"
    return "unproven" if Trait.LEAVES_UNPROVEN in traits_of(findings) else "compatible"


def _error_traits(findings: Sequence[Finding]) -> Trait:
    return traits_of(finding for finding in findings if finding.severity == "error")


def _built_for(case: Case) -> BuiltFor:
    origin, host = case.origin, case.host
    return BuiltFor(
        releases=tuple(origin.minors),
        evidence=tuple(map(str, origin.clues)),
        pin=releases().pin(origin.working, host.distribution),
    )


def _notes(case: Case, built_for: BuiltFor, verdict: Verdict) -> Iterator[str]:
    yield from case.host.warnings
    if case.host.is_macos:
        yield "macOS's own libraries, and their symbols, are assumed to be there"
    elif case.loader.is_stand_in:
        yield f"checked against {case.loader.description}, not this machine's libraries"
    if not any(subject.library.uses_tensorflow for subject in case.subjects):
        yield "no library here uses TensorFlow, so only loading was checked"
    elif verdict == "compatible" and not case.cxx_subjects:
        yield "it uses only TensorFlow's stable C API"
    elif verdict == "compatible" and built_for.releases != (case.host.minor,):
        yield from _doubts(case, built_for)


def _doubts(case: Case, built_for: BuiltFor) -> Iterator[str]:
    """For a pass whose files do not show that it was built for this very release."""
    host, is_known = case.host, not case.host.is_macos
    for subject in case.cxx_subjects:
        try:
            if subject.comparison and any(subject.comparison.changes.values()):
                return  # a rule has the details
        except Unreadable:
            is_known = False
        is_known &= bool(subject.open_minors or subject.library.stamp)
        is_known &= Fact.CODE not in subject.library.unreadable
    fits = f" ({case.origin})" if built_for.releases else ""
    if not is_known:
        yield (
            f"the files do not show that it was built for {host.minor}; "
            "a build for a nearby release can pass this check and still crash"
        )
    elif any(subject.comparison for subject in case.cxx_subjects):
        yield f"its code uses no member or method that differs among the releases it fits{fits}"
