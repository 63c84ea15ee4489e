"""Checks the extensions that share one TensorFlow, and advises on all of them together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from abicheck import gate
from abicheck.analysis.context import CheckContext
from abicheck.analysis.extension import has_extension
from abicheck.analysis.ops import op_owners
from abicheck.analysis.prefetch import prefetch_tables
from abicheck.db.releases import FLAVORS
from abicheck.engine.checker import Checker, NothingToCheck, whole_result
from abicheck.engine.session import Closing, Session
from abicheck.errors import AbicheckError, Unreadable
from abicheck.imports.environment import import_faults
from abicheck.inputs.artifact import Artifact
from abicheck.outcomes import NotExamined
from abicheck.platforms.target import TargetPython
from abicheck.results import Result
from abicheck.rules import failed_import, flags_of, tensorflow_itself
from abicheck.rules.rule import RuleFlag
from abicheck.sources.items import Installation, Package
from abicheck.tensorflow.host import Host

if TYPE_CHECKING:
    from abicheck.advice.candidates import WheelChecker

_CURED_BY_ANOTHER_TENSORFLOW = (
    RuleFlag.NEEDS_OTHER_FLAVOR | RuleFlag.NEEDS_OTHER_SYMBOLS | RuleFlag.PROVES_OTHER_RELEASE
)


def check_installation(session: Session, installation: Installation) -> None:
    session.has_seen_tensorflow = True
    session.strict_warnings += installation.tensorflow.warnings
    if installation.lock and not installation.packages:  # so its wheel need not be fetched
        return
    host, errors = Host(installation.tensorflow, installation.lock), len(session.errors)
    if installation.checks_tensorflow:
        _check_tensorflow_itself(session, host)
    if installation.environment and host.source.installed and host.has_python:
        _check_imports(session, installation, host)

    checked, excluded = [], list[str]()
    found = extensions(session, installation.packages, host, installation.versions, excluded)
    for checker, context in found:
        prefetch_tables(checker.libraries)
        if result := session.judge(checker, context):
            checked.append((context, result))
    if excluded and not checked:
        raise AbicheckError("nothing to check: every extension is excluded")

    summary = [f"{name} was not checked: all of it is excluded." for name in excluded]
    if not (checked or installation.lock) and len(session.errors) == errors:
        summary.append(f"No extension is {installation.place}, beside {host}.")
    advice = _advise(session, installation, host, checked)
    session.closings.append(Closing([*summary, *advice.summary], advice.fix))
    if session.upcoming and checked:
        _check_upcoming(session, installation, host)


def extensions(
    session: Session,
    packages: Iterable[Package],
    host: Host,
    versions: Mapping[str, str] | None = None,
    excluded: list[str] | None = None,
) -> Iterator[tuple[Checker, CheckContext]]:
    """Yield each package that is an extension, in a process with those before it.

    The names of those whose every library is excluded are added to `excluded`.
    """
    ops: dict[str, list[str]] = {}
    for package in packages:
        with session.attempt(package.label):
            artifact = package.open()
            try:
                checker = Checker(artifact, session.suppressions, RuleFlag.ABOUT_PORTABILITY)
            except NothingToCheck:
                if artifact.paths and excluded is not None:
                    excluded.append(artifact.metadata.name or artifact.label)
                continue
            context = checker.context(host, ops, versions)
            if has_extension(context):
                ops = op_owners(context)
                yield checker, context


def _check_upcoming(session: Session, installation: Installation, host: Host) -> None:
    from abicheck.engine.upcoming import early_warning, upcoming_requirement
    from abicheck.inputs.listing import listing

    flavor = host.distribution if host.distribution in FLAVORS else FLAVORS[0]
    with early_warning(session, flavor):
        requirement = upcoming_requirement(flavor, listing(flavor), host.machine)
        if upcoming := session.host(requirement, host.machine):
            for checker, context in extensions(session, installation.packages, upcoming):
                session.judge(checker, context)


def _check_tensorflow_itself(session: Session, host: Host) -> None:
    place = host.environment.label if host.environment else host.label
    context = CheckContext(Artifact(place), [], host, session.suppressions)
    said = tensorflow_itself.review(context)
    session.record(whole_result(f"TensorFlow itself in {place}", host, said, session.suppressions))


def _check_imports(session: Session, installation: Installation, host: Host) -> None:
    """Record a result if TensorFlow cannot be imported beside the other packages."""
    environment, versions = installation.environment, installation.versions
    assert environment
    label, faults, skipped = f"TensorFlow itself in {environment.label}", [], []
    try:
        faults = import_faults(environment, failed_import.roots_of(host))
    except Unreadable as error:
        skipped.append(NotExamined("imports", str(error), error.remedy))
    said = list(failed_import.review_mixture(host))
    if faults:
        blames = [failed_import.blame(fault, host, versions) for fault in faults]
        said += failed_import.review(blames, host, versions)
    if said or skipped:
        result = whole_result(label, host, said, session.suppressions)
        verdict = gate.verdict([*result.findings, *skipped])
        session.record(replace(result, verdict=verdict, skipped=tuple(skipped)))


def _advise(
    session: Session,
    installation: Installation,
    host: Host,
    checked: Sequence[tuple[CheckContext, Result]],
) -> Closing:
    """Find one change for all the extensions, and give it to each of their results."""
    summary, fix = list[str](), None
    if not all(result.passes() for _, result in checked):
        summary, fix = _remedy(installation, host, checked)
    if summary:
        session.mend_jointly(len(checked), " ".join(summary).removesuffix(":"), fix or "")
    files = host.source.installed
    if files and files.rivals and not fix:
        from abicheck.advice.destination import Destination

        return Closing([*summary, f"To keep only {host}:"], Destination.of(host).line(None))
    return Closing(summary, fix)


def _remedy(
    installation: Installation, host: Host, checked: Sequence[tuple[CheckContext, Result]]
) -> tuple[list[str], str | None]:
    # A sound environment need not wait for these imports.
    from abicheck.advice.remedy import Checked, remedy
    from abicheck.engine.wheel_checker import IndexChecker

    def open_index(target: TargetPython) -> "WheelChecker":
        return IndexChecker(target, host.index_settings())

    members = []
    for context, result in checked:
        flags = flags_of(finding for _, finding in result.all_findings())
        members.append(Checked(context, result, bool(flags & _CURED_BY_ANOTHER_TENSORFLOW)))
    return remedy(members, host, set(map(canonicalize_name, installation.public)), open_index)
