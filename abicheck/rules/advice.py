"""The evidence and the fixes that several rules share."""

import shlex
from collections.abc import Sequence
from functools import lru_cache

from abicheck.abi import names
from abicheck.analysis.built_for import Origin
from abicheck.analysis.context import Subject
from abicheck.analysis.missing_symbols.lookup import Absence
from abicheck.analysis.missing_symbols.signatures import readable
from abicheck.db import catalogue
from abicheck.db.catalogue import Release
from abicheck.db.releases import FLAVOURS, Build, releases
from abicheck.platforms.target import Target, spans, target_of
from abicheck.results import Fix
from abicheck.rules.rule import Fault
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.installer import Installer

REBUILD = Fix("rebuild it from its sources", "abicheck rebuild --config=manylinux2014")
SUPPLY_LIBRARY = Fix("install the package that provides it, or put its folder on LD_LIBRARY_PATH")


def other_builds(origin: Origin, host: Host) -> int:
    """The working builds, less the one at hand."""
    this = (host.distribution, host.version) if host.installer is Installer.PIP else None
    return origin.working & ~releases().where(lambda b: (b.distribution, b.version) == this)


def rebuild(host: Host, flag: str = "", purpose: str = "") -> list[Fix]:
    """`flag` is what the cure comes down to."""
    advice = f"{REBUILD.advice} {purpose}".strip()
    if host.machine != "x86_64":  # which is all that abicheck builds for
        return [Fix(f"{advice}, with {flag}" if flag else advice)]
    command = REBUILD.command
    if not host.has_python:  # which is never the default
        command += f" --tf {shlex.quote(host.source.argument())}"
    return [Fix(advice, command, flag and f"in your own build, use {flag}")]


def install_line(host: Host, pin: str | None, *extensions: Release) -> str:
    from abicheck.tensorflow.destination import Destination

    return Destination.of(host).line(pin, extensions)


def working_release(subject: Subject) -> list[Fix]:
    """The smallest change: another release of the extension, on this TensorFlow."""
    host, metadata = subject.host, subject.case.artifact.metadata
    tensorflow, target = (
        Release(host.distribution, host.version),
        target_of(host.python, host.machine),
    )
    for release in _made_for(metadata.name, tensorflow, target) if host.is_published else ():
        if release.version != metadata.version:
            return [
                Fix(f"{release} is made for this TensorFlow", install_line(host, None, release))
            ]
    return []


@lru_cache
def _made_for(name: str, tensorflow: Release, target: Target) -> list[Release]:
    package = catalogue.package(name)
    found = catalogue.surest_first(package.available(target) if package else (), tensorflow.minor)
    return [each for each in found if each.works_with(tensorflow.name, tensorflow.version)]


@lru_cache
def _pythons_of_builds(target: Target) -> dict[Build, list[str]]:
    wheels = {(r.name, r.version): r.wheels for r in catalogue.tensorflows(target)}
    return {
        b: target.pythons(wheels.get((b.distribution, b.version), {})) for b in releases().builds
    }


def search_for_release(subject: Subject, advice: str) -> list[Fix]:
    """For a package that the catalogue may not know."""
    metadata = subject.case.artifact.metadata
    if not (metadata.name and metadata.version and subject.host.has_python):
        return []
    others = f"{metadata.name}!={metadata.version}"
    words = ["abicheck", "match", others, "--tf", subject.host.source.argument()]
    words += ["--platform", subject.host.machine] if subject.host.is_macos else []
    return working_release(subject) or [Fix(advice, shlex.join(words))]


def switch_to(builds: int, host: Host, reason: str) -> list[Fix]:
    """One of these builds that has a wheel here, or else the Python that it takes."""
    table = releases()
    if not host.has_python:
        wheel = table.pin(builds, FLAVOURS[1])
        link = f"{reason}: link the program to the libraries inside the wheel {wheel}"
        return [Fix(link)] if wheel else []
    pythons = _pythons_of_builds(target_of(None, host.machine))
    installable = table.where(
        lambda b: host.python in pythons[b] if host.python else bool(pythons[b])
    )
    if pin := table.pin(builds & installable, names.flavour_of(host.distribution)):
        return [Fix(reason, install_line(host, pin))]
    if others := spans(python for build in table.members(builds) for python in pythons[build]):
        return [Fix(f"{reason}, which has no wheel for Python {host.python}: use {others}")]
    return []


def switch_or_rebuild(subject: Subject, flag: str = "") -> list[Fix]:
    """Another release of it, the TensorFlow that it was built for, and a rebuild."""
    host, origin, table = subject.host, subject.origin, releases()
    builds = other_builds(origin, host)
    if host.is_published and (flag or builds & ~table.of_minor(host.minor)):
        builds &= ~table.of_minor(host.minor)
    verb = "was built for" if origin.clues else "loads on"
    switch = switch_to(builds, host, f"it {verb} TensorFlow {table.describe(builds)}")
    if flag or any(fix.command for fix in switch):
        other = working_release(subject)
    else:
        other = search_for_release(subject, f"look for a release made for TensorFlow {host.minor}")
    return best_first(host, other, switch, flag)


def best_first(host: Host, other: list[Fix], switch: list[Fix], flag: str = "") -> list[Fix]:
    """Of another release of the extension, a switch of TensorFlow, and a rebuild."""
    if not host.has_python:  # a program is bound to its TensorFlow, and the op is what can change
        return [*rebuild(host, flag), *switch]
    return [*other, *switch, *rebuild(host, flag)]


def unless_unused(fault: Fault, subject: Subject) -> Fault:
    """For a fault that stops a library loading."""
    if fault.severity != "error" or not subject.is_unused:
        return fault
    message = "a library that no Python file of the package names cannot load"
    return as_optional(fault, message, "nothing to do, unless you load it yourself")


def as_optional(fault: Fault, message: str, advice: str) -> Fault:
    """The warning that stands for a fault in a library that its package can do without."""
    return Fault(message, [Fix(advice)], [f"it {fault.message}"], fault.symbols, "warning")


def missing_symbols(
    absences: Sequence[Absence], message: str, fixes: list[Fix], *context: str
) -> Fault:
    """A fault that shows one missing symbol, beside the nearest that TensorFlow does export."""
    clearest = min(
        absences,
        key=lambda a: (not a.twin, len(a.differences), not a.overloads, len(a.symbol), a.symbol),
    )
    others = f" (and {len(absences) - 1} more)" if len(absences) > 1 else ""
    evidence = [*context, f"it needs        {readable(clearest.symbol)}{others}"]
    if clearest.held_by and clearest.held_by not in message:
        evidence.append(f"TensorFlow has it in {clearest.held_by}, where it is not looked for")
    elif nearest := clearest.nearest:
        evidence.append(f"TensorFlow has  {readable(nearest)}")
    return Fault(message, fixes, evidence, [absence.symbol for absence in absences])


def external_options(libraries: Sequence[str]) -> str:
    return " ".join(f"--external-library {shlex.quote(name)}" for name in libraries)


def sample(items: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
