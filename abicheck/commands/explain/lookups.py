"""What the catalogue adds to a kind of error. Each function edits the kind's own details."""

import re
from collections.abc import Callable
from dataclasses import replace

from abicheck.commands.explain.context import ErrorContext
from abicheck.commands.explain.explanation import FIND_IT, Details
from abicheck.commands.explain.pairs import advise_pair, availability, get_pair
from abicheck.db import catalogue
from abicheck.db.catalogue import Package, Release
from abicheck.db.releases import FLAVORS, releases
from abicheck.inputs.index import parse_requirement
from abicheck.platforms.target import LINUX, WINDOWS, TargetPython, spans
from abicheck.results import Fix

_SERVER = r'(?i)tensorflow[_ /-]serving|servable|model_server|triton|external/org_tensor|"error":'
_OTHER_LANGUAGE = r"org\.tensorflow|tfjs|\.go:\d|TensorFlow\.NET|TF_LoadSession"
_WSL = Fix("use WSL 2 or a Linux container, where the Linux wheels work")


def owner_of_op(match: re.Match[str], context: ErrorContext, details: Details) -> None:
    op = next(filter(None, match.groups()))
    owner = next((each for each in catalogue.extensions() if each.registering(op)), None)
    tensorflow = catalogue.package(FLAVORS[0])
    built_in = {release.minor for release in tensorflow.registering(op)} if tensorflow else set()
    if owner and not built_in:
        _advise_import(op, owner, context, details)
    elif built_in:
        is_everywhere = built_in == set(releases().minors(releases().everything))
        details.evidence.append(f"It is TensorFlow's own op, in {spans(built_in)}.")
        details.causes = [
            *["The model was saved by another TensorFlow than the one that loads it."]
            * (not is_everywhere),
            "The program has a trimmed TensorFlow: a mobile build, or one linked statically "
            "without --whole-archive.",
        ]
        details.fixes = [Fix("load the model with a full TensorFlow or server of such a release")]


def _advise_import(op: str, owner: Package, context: ErrorContext, details: Details) -> None:
    first, *_, last = owner.registering(op) * 2
    since = f", from {first.version}" if first != owner.releases[0] else ""
    until = f", up to {last.version}" if last != owner.releases[-1] else ""
    details.evidence.append(f"It is an op of {owner.name}{since}{until}.")
    module = owner.modules[0]
    in_python = f"The program did not import {module} before it loaded the model."
    in_server = (
        f"A server runs the model, and was built without {owner.name}, or with an older one."
    )
    build_in = Fix(f"use a newer server, or build it with the ops of {owner.name}")
    if context.says(_SERVER):
        details.causes, details.fixes = [in_server], [build_in]
    elif context.says(_OTHER_LANGUAGE):
        details.causes = [f"The program did not load the libraries of {owner.name} first."]
        details.fixes = [Fix("load them with TF_LoadLibrary, from the release for this TensorFlow")]
    else:
        failed = "It was imported, but is too old, or its libraries failed to load with a warning."
        details.causes = [in_python, failed, in_server]
        details.fixes = [Fix("before loading the model", f"import {module}"), build_in]
        limit = f"<={last.version}" if until else ""
        details.fixes.insert(1, get_pair(owner, context.target, limit))


def wheels_of(match: re.Match[str], context: ErrorContext, details: Details) -> None:
    requirement = parse_requirement(next(filter(None, match.groups())))
    package = requirement and catalogue.package(requirement.name)
    if not (requirement and package):
        return
    wanted = [r for r in package.releases if requirement.specifier.contains(r.version)]
    name = f"{package.name}{requirement.specifier}"
    if not wanted:
        newest = package.releases[-1].version
        details.evidence.append(f"abicheck knows no wheel of {name}. The newest is {newest}.")
        details.causes.insert(0, "That release was never published as a wheel.")
    else:
        details.evidence += [f"The wheels of {name}:", *availability(wanted)]
    if wanted and not any(
        TargetPython(system=WINDOWS).accepts(release.wheels) for release in wanted
    ):
        details.fixes.append(replace(_WSL, advice=f"on Windows, {_WSL.advice}"))
    if package.name not in FLAVORS:
        details.fixes.append(get_pair(package, context.target))


def on_windows(match: re.Match[str], context: ErrorContext, details: Details) -> None:
    """Add the last Windows release of the package, or of each if the message names none."""
    windows, oldest = TargetPython(system=WINDOWS), releases().builds[0].minor
    package, anyone = context.package, [] if context.module else catalogue.extensions()
    last = {each.name: _newest(each, windows) for each in ([package] if package else anyone)}
    details.evidence += [
        f"{release} is the last for Windows, and is for TensorFlow {minor}."
        for minor, release in filter(None, last.values())
    ]
    if package and not (newest := last[package.name]):
        details.evidence.append(
            f"{package.name} has no Windows wheel for TensorFlow {oldest} or later."
        )
    elif package and _newest(package, context.target):
        details.fixes.append(replace(get_pair(package, context.target), aside=""))
    elif package and newest:
        aside = f"it takes Python {spans(windows.pythons(newest[1].wheels))}"
        details.fixes.append(replace(get_pair(package, windows), aside=aside))
    details.fixes.append(_WSL)


def _newest(package: Package, target: TargetPython) -> tuple[str, Release] | None:
    return next(iter(package.pairs(target).items()), None)


def pairs_of_package(match: re.Match[str], context: ErrorContext, details: Details) -> None:
    details.fixes += [FIND_IT] if context.target.system == LINUX else []
    advise_pair(context, details)


def hidden_import(match: re.Match[str], context: ErrorContext, details: Details) -> None:
    if context.package:
        line = f'python -c "import {context.package.modules[0]}" 2>&1 | abicheck explain -'
        details.fixes.append(Fix("see the real error", line))
    pairs_of_package(match, context, details)


BY_NAME: dict[str, Callable[[re.Match[str], ErrorContext, Details], None]] = {
    lookup.__name__: lookup
    for lookup in (owner_of_op, wheels_of, on_windows, pairs_of_package, hidden_import)
}
