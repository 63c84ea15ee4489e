"""What a rule is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from abicheck.facts.case import Case, Subject
from abicheck.results import Finding, Severity


class Fault(NamedTuple):
    """A finding before it has its rule's name. Reports merge those with the same message."""

    message: str
    help: str
    evidence: Sequence[str] = ()
    symbols: Sequence[str] = ()
    severity: Severity = "error"


@dataclass(frozen=True)
class Rule:
    name: str
    summary: str
    explanation: str
    check: Callable[[Subject], Iterable[Fault]] = lambda subject: ()
    # Judges the artifact as a whole, from the findings that its libraries were left with
    review: Callable[[Case, Sequence[Finding]], Iterable[Fault]] = lambda case, findings: ()
    # Rules whose errors say the same more precisely
    superseded_by: frozenset[str] = frozenset()
    # Its faults stop a library loading alone, which a mere dependency of another never has to do
    is_about_loading: bool = False

    def finding(self, fault: Fault) -> Finding:
        evidence, symbols = tuple(fault.evidence), tuple(fault.symbols)
        return Finding(self.name, fault.severity, fault.message, fault.help, evidence, symbols)
