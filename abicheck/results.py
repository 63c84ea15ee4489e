"""What a check returns. `docs/report.md` describes the JSON that mirrors these classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from abicheck.urls import hide_secrets

Severity = Literal["error", "warning"]
Verdict = Literal["compatible", "unproven", "incompatible"]


@dataclass(frozen=True)
class Fix:
    """One way to mend a fault. The fixes of a finding are alternatives, the best first."""

    advice: str = ""
    command: str = ""  # for a shell, if there is one
    aside: str = ""
    changes_releases: bool = False  # of TensorFlow or of the extension
    is_joint: bool = False  # it is for several results at once, and closes their report


def format_fixes(fixes: Sequence[Fix]) -> str:
    lines = []
    for number, fix in enumerate(fixes):
        lines.append("or " * bool(number) + ": ".join(filter(None, [fix.advice, fix.command])))
        lines += [f"({fix.aside})"] if fix.aside else []
    return "\n".join(lines)


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    help: str  # the fixes, worded
    evidence: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()  # mangled, and all of them: the evidence shows a sample
    fixes: tuple[Fix, ...] = ()
    # Its library is one that the package can do without, or it is a warning for maintainers alone.
    is_peripheral: bool = False


@dataclass(frozen=True)
class Skipped:
    check: str
    reason: str


@dataclass(frozen=True)
class Suppressed:
    rule: str
    library: str | None
    entry: str  # the setting that hid it
    would_fail: bool = False


@dataclass(frozen=True)
class LibraryResult:
    path: str
    loads: bool
    uses_tensorflow: bool
    findings: tuple[Finding, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    loads_after: tuple[str, ...] = ()  # what its package loads first, if it cannot load alone


@dataclass(frozen=True)
class TensorFlow:
    distribution: str
    version: str
    location: str

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"


@dataclass(frozen=True)
class BuiltFor:
    releases: tuple[str, ...] = ()  # the minor releases that fit all the evidence
    evidence: tuple[str, ...] = ()
    pin: str | None = None  # a requirement for a TensorFlow that exports all that it needs


@dataclass(frozen=True)
class OpProvider:
    op: str
    provider: str | None  # TensorFlow, a package or a library's path. None if nothing has the op.
    load_with: str = ""  # the Python that registers it


@dataclass(frozen=True)
class Result:
    artifact: str
    name: str
    version: str
    tensorflow: TensorFlow
    verdict: Verdict
    findings: tuple[Finding, ...]
    libraries: tuple[LibraryResult, ...]
    built_for: BuiltFor = BuiltFor()
    notes: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    suppressed: tuple[Suppressed, ...] = ()
    is_advisory: bool = False  # of a TensorFlow that is yet to come: it never fails the gate
    ops: tuple[OpProvider, ...] = ()  # a model's

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}" if self.name else self.artifact

    def all_findings(self) -> Iterator[tuple[str | None, Finding]]:
        """Yield each finding with its library's path, or None if it is about the artifact."""
        for library in self.libraries:
            yield from ((library.path, finding) for finding in library.findings)
        yield from ((None, finding) for finding in self.findings)

    @property
    def uses_tensorflow(self) -> bool:
        """With no libraries, it is a model or TensorFlow itself."""
        return not self.libraries or any(library.uses_tensorflow for library in self.libraries)

    def passes(self, strict: bool = False) -> bool:
        is_proven = self._is_clean() and self.uses_tensorflow
        return self.verdict == "compatible" and (is_proven or not strict)

    def _is_clean(self) -> bool:
        return not (any(self.all_findings()) or any(x.skipped for x in self.libraries))


@dataclass(frozen=True)
class Failure:
    """A check that could not be made."""

    message: str
    artifact: str | None = None
    tensorflow: str | None = None
    details: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("message", "artifact", "tensorflow"):  # what the user typed may be a URL
            if text := getattr(self, name):
                object.__setattr__(self, name, hide_secrets(text))


@dataclass(frozen=True)
class Matrix:
    artifact: str
    declared: tuple[str, ...]
    # Version, then distribution: a verdict, "not fetched" or "not published"
    grid: dict[str, dict[str, str]]
    requires_dist: tuple[str, ...]  # alternatives: each flavor installs the same package
    ignored: tuple[str, ...] = ()  # the requirements that pass only because a failure is ignored


@dataclass(frozen=True)
class Report:
    results: tuple[Result, ...] = ()
    errors: tuple[Failure, ...] = ()
    warnings: tuple[str, ...] = ()
    matrices: tuple[Matrix, ...] = ()
    summary: tuple[str, ...] = ()  # closing words about all the results together
    fix: str | None = None  # one shell command that mends them
    doubts: tuple[str, ...] = ()  # the warnings that fail a strict gate

    def exit_status(self, strict: bool = False) -> int:
        if self.errors:
            return 2
        binding = [result for result in self.results if not result.is_advisory]
        if strict and (self.doubts or not all(result._is_clean() for result in binding)):
            return 1
        return 0 if all(result.passes() for result in binding) else 1
