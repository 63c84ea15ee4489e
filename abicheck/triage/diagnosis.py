"""Checks the extensions that a crashed process had loaded against that process's TensorFlow."""

import dataclasses
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from abicheck.artifacts.files import open_path
from abicheck.artifacts.installed import distributions
from abicheck.audit.extensions import (
    PORTABILITY_RULES,
    check_distributions,
    may_use_tensorflow,
)
from abicheck.check import Checker, verdict_of
from abicheck.results import Report, Result
from abicheck.rules import all_rules, other_release
from abicheck.session import Session
from abicheck.tf import names
from abicheck.tf.profile import Profile
from abicheck.triage.workload import Incident

Conclusion = Literal["no-tensorflow", "no-extension", "no-abi-finding", "abi-finding", "unknown"]


@dataclass(frozen=True)
class Diagnosis:
    event: str  # a signal's name, or "timeout"
    conclusion: Conclusion
    python_stack: tuple[str, ...]
    native_stack: tuple[str, ...]
    extensions: tuple[str, ...]
    report: Report


def diagnose(incident: Incident, session: Session) -> Diagnosis:
    package = _tensorflow_folder(incident.loaded)
    extensions: list[str] = []
    conclusion: Conclusion = "no-tensorflow" if incident.was_observed else "unknown"
    if package:
        suspects = [
            os.path.realpath(path)
            for path in incident.loaded
            if not Path(path).is_relative_to(package)
            and not names.is_library(os.path.basename(path))
            and (may_use_tensorflow(path) or not os.path.exists(path))
        ]
        if suspects and (tf := session.profile(str(package))):
            extensions = _check(suspects, tf, session)
        if not all(result.passes() for result in session.results):
            conclusion = "abi-finding"
        else:
            conclusion = (
                "unknown" if session.errors else "no-abi-finding" if extensions else "no-extension"
            )
    return Diagnosis(
        _event(incident.signal),
        conclusion,
        tuple(incident.python_stack),
        tuple(incident.native_stack),
        tuple(extensions),
        Report(tuple(session.results), tuple(session.errors)),
    )


def _event(number: int | None) -> str:
    if number is None:
        return "timeout"
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def _tensorflow_folder(loaded: list[str]) -> Path | None:
    for path in map(Path, loaded):
        if path.name.startswith("_pywrap_tensorflow_internal"):
            return path.parent.parent
    return next((Path(path).parent for path in loaded if names.FRAMEWORK in Path(path).name), None)


def _check(suspects: list[str], tf: Profile, session: Session) -> list[str]:
    """An installed library is checked with its package, whose metadata and siblings tell more."""
    sites = {p for path in suspects for p in Path(path).parents if p.name.endswith("-packages")}
    owners = [
        distribution
        for site in sorted(sites)
        for distribution in distributions(site, names.PLUGINS)
        if not set(suspects).isdisjoint(map(os.path.realpath, distribution.libraries))
    ]
    extensions, ops = [], {}
    for case, result in check_distributions(session, owners, tf):
        loaded = [s for s in case.subjects if os.path.realpath(s.library.location) in suspects]
        extensions += [subject.library.location for subject in loaded if subject.is_extension]
        session.results.append(_only(result, {subject.library.path for subject in loaded}))
        ops = case.op_owners
    owned = {os.path.realpath(file) for distribution in owners for file in distribution.libraries}
    for path in (path for path in suspects if path not in owned):
        with session.attempt(path):
            checker = Checker(open_path(Path(path)), session.suppressions, PORTABILITY_RULES)
            case = checker.case(tf, ops)
            if case.subjects[0].is_extension:
                extensions.append(path)
                session.results.append(checker.judge(case))
                ops = case.op_owners
    return extensions


def _only(result: Result, paths: set[str]) -> Result:
    """A library that was never loaded matters only if it proves its siblings' release wrong."""
    proofs = all_rules()[other_release.NAME].superseded_by
    libraries = tuple(
        library
        for library in result.libraries
        if library.path in paths or any(finding.rule in proofs for finding in library.findings)
    )
    verdict = verdict_of([finding for library in libraries for finding in library.findings])
    findings = result.findings if verdict == "incompatible" else ()
    return dataclasses.replace(result, libraries=libraries, verdict=verdict, findings=findings)
