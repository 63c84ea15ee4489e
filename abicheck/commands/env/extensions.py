"""Finds an environment's extensions, and checks each among the others."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from abicheck.abi.names import DISTRIBUTION, PLUGINS, is_plugin
from abicheck.analysis import loading
from abicheck.analysis.context import CheckContext
from abicheck.analysis.ops import op_owners
from abicheck.analysis.prefetch import prefetch_code, prefetch_tables
from abicheck.binary.files import read_file
from abicheck.binary.formats import HEAD_BYTES, may_be_library, open_slices, read_binary
from abicheck.engine.checker import Checker, NothingToCheck
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.environment import (
    Environment,
    default_environments,
    environment_at,
    is_environment,
)
from abicheck.inputs.installed import Distribution, distributions, file_reader
from abicheck.results import Report, Result
from abicheck.rules.rule import RuleFlag
from abicheck.tensorflow.files import ENTRY_POINTS
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import NoTensorFlow, locate


class Checked(NamedTuple):
    context: CheckContext
    result: Result


def may_use_tensorflow(file: str) -> bool:
    """A quick look at the names in a library, to pass over unrelated packages."""
    with suppress(AbicheckError):
        symbols = read_binary(file).symbols
        return any(map(symbols.mentions, ("tensorflow", "N3tsl", "\0TF_")))
    return False


def candidates(environment: Environment) -> Iterator[Distribution]:
    for site in environment.sites:
        for distribution in distributions(site, PLUGINS):
            files = distribution.libraries
            if f"{site}/{ENTRY_POINTS[0]}" in files:
                continue  # TensorFlow itself
            if any(is_plugin(file) or may_use_tensorflow(file) for file in files) or (
                _may_hide_an_extension(distribution)
            ):
                yield distribution


def _may_hide_an_extension(distribution: Distribution) -> bool:
    """A damaged library cannot say what it is, so whatever is left of it and its package has to."""
    damaged = list(filter(_is_damaged, distribution.libraries))
    if not damaged:
        return False
    requires = re.findall(
        rb"(?m)^Requires-Dist: *([\w-]+)", file_reader(distribution.info)("METADATA")
    )
    return (
        any(DISTRIBUTION.fullmatch(canonicalize_name(name.decode())) for name in requires)
        or any(b"tensorflow" in file_reader(distribution.site)(file) for file in damaged)
        or any("load_op_library" in text for text in distribution.python_sources().values())
    )


def _is_damaged(file: str) -> bool:
    try:
        data = read_file(file)
        if may_be_library(file, data[:HEAD_BYTES]):
            open_slices(data, file)
    except AbicheckError:
        return True
    return False


def contexts(
    session: Session, found: Iterable[Distribution], host: Host
) -> Iterator[tuple[Checker, CheckContext]]:
    """Yield each distribution that is an extension, set among those before it."""
    ops: dict[str, list[str]] = {}
    for distribution in found:
        with session.attempt(distribution.info.stem):
            artifact = distribution.open()
            try:
                checker = Checker(artifact, session.suppressions, RuleFlag.ABOUT_PORTABILITY)
            except NothingToCheck:
                session.left_out += [artifact.label] if artifact.paths else []
                continue
            context = checker.context(host, neighbours=ops)
            # JAX and others have their own copy of TensorFlow's support code, under the same names.
            if any(loading.is_extension(s) or is_plugin(s.path) for s in context.libraries):
                ops = op_owners(context)
                yield checker, context


def _check_all(session: Session, found: Sequence[Distribution], host: Host) -> list[Checked]:
    checked = []
    for checker, context in contexts(session, found, host):
        with session.attempt(checker.artifact.label):
            prefetch_tables(checker.libraries)
            prefetch_code(context)
            checked.append(Checked(context, checker.judge(context)))
    return checked


def check_environment(
    session: Session, place: str | None, tensorflows: Sequence[str], offline: bool = False
) -> Report:
    """Check the environment at `place`, or else each TensorFlow's, or the active one."""
    if place and not os.path.exists(place):
        raise AbicheckError(f"{place}: no such file or folder")
    if place and not is_environment(Path(place)):
        raise AbicheckError(f"{place}: not a Python environment, an interpreter or a site-packages")
    summary: list[str] = []
    fix = None
    choices: Sequence[str | None] = tensorflows or [place]
    for text in choices:
        with session.attempt(tensorflow=text):
            explanation, fix = _check_against(session, place, text, offline)
            summary += explanation
    return dataclasses.replace(session.report(), summary=tuple(summary), fix=fix)


def _check_against(
    session: Session, place: str | None, text: str | None, offline: bool
) -> tuple[list[str], str | None]:
    """The closing words for one TensorFlow, and the command that mends the environment."""
    try:
        source = locate(text)
    except NoTensorFlow:
        environment = environment_at(Path(text)) if text else next(default_environments())
        if not environment.sites or any(candidates(environment)):
            raise
        session.doubts += ["nothing was checked"] if session.config.strict else []
        return [f"Neither TensorFlow nor an extension is installed in {environment.label}."], None
    if place:
        environment = environment_at(Path(place))
    else:
        environment = source.environment or next(default_environments())
    host, errors = Host(source), len(session.errors)
    found = list(candidates(environment))
    checked = _check_all(session, found, host)
    session.results += [result for _, result in checked]
    if not checked and session.left_out:
        raise AbicheckError("nothing to check: every extension is excluded")
    # A stranger may own, on the index, the name of a package that came from elsewhere.
    public = {d.info.stem.partition("-")[0] for d in found if d.is_from_an_index and not offline}
    summary, fix = list[str](), None
    if not all(result.passes() for _, result in checked):
        from abicheck.commands.env.remedy import remedy  # a sound environment need not wait for it

        explanation, fix = remedy(checked, host, set(map(canonicalize_name, public)))
        summary += explanation
    summary += [f"{name} was not checked: all of it is excluded." for name in session.left_out]
    if not checked and len(session.errors) == errors:
        summary.append(
            f"No TensorFlow extension is installed beside {host} in {environment.label}."
        )
    session.doubts += source.warnings
    if source.installed and source.installed.rivals and not fix:
        from abicheck.tensorflow.destination import Destination

        summary.append(f"To keep only {host}:")
        fix = Destination.of(host).line(None)
    return summary, fix
