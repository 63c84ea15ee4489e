"""Finds an environment's extensions, and checks each among the others."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abicheck.artifacts.environment import (
    Environment,
    default_environments,
    environment_at,
    is_environment,
)
from abicheck.artifacts.installed import Distribution, distributions
from abicheck.audit.optional import excuse_optional
from abicheck.audit.remedy import remedy
from abicheck.check import Checker
from abicheck.elf.image import read_file
from abicheck.elf.shared_object import SharedObject
from abicheck.errors import AbicheckError
from abicheck.facts.case import Case
from abicheck.results import Report, Result
from abicheck.session import Session
from abicheck.tf.locate import NoTensorFlow, locate
from abicheck.tf.names import PLUGINS
from abicheck.tf.profile import Profile
from abicheck.tf.sources import ENTRY_POINTS

# These judge where else a wheel would run, which says nothing about this environment.
PORTABILITY_RULES = frozenset(["platform-tag", "newer-than-tensorflow"])


class Checked(NamedTuple):
    case: Case
    result: Result


def may_use_tensorflow(file: str) -> bool:
    """A quick look at the names in a library, to pass over unrelated packages."""
    with suppress(AbicheckError):
        symbols = SharedObject(read_file(file), file).symbols
        return any(map(symbols.mentions, ("tensorflow", "N3tsl", "\0TF_")))
    return False


def candidates(environment: Environment) -> Iterator[Distribution]:
    for site in environment.sites:
        for distribution in distributions(site, PLUGINS):
            files = distribution.libraries
            if f"{site}/{ENTRY_POINTS[0]}" in files:
                continue  # TensorFlow itself
            if any(f"/{PLUGINS}/" in file or may_use_tensorflow(file) for file in files) or (
                _declares_tensorflow(distribution) and any(map(_is_damaged, files))
            ):
                yield distribution


def _declares_tensorflow(distribution: Distribution) -> bool:
    with suppress(OSError):
        return b"Requires-Dist: tensorflow" in (distribution.info / "METADATA").read_bytes()
    return False


def _is_damaged(file: str) -> bool:
    with suppress(AbicheckError):
        return not SharedObject(read_file(file), file).symbols
    return True


def check_distributions(
    session: Session, found: Iterable[Distribution], tf: Profile
) -> list[Checked]:
    checked = []
    ops: dict[str, list[str]] = {}
    for distribution in found:
        with session.attempt(distribution.info.stem):
            artifact = distribution.open()
            if not (artifact.libraries or artifact.unreadable):
                continue
            paths = [*(library.path for library in artifact.libraries), *artifact.unreadable]
            if all(map(session.suppressions.excluded, paths)):
                session.left_out.append(artifact.label)
                continue
            checker = Checker(artifact, session.suppressions, without=PORTABILITY_RULES)
            case = checker.case(tf, neighbours=ops)
            # JAX and others have their own copy of TensorFlow's support code, under the same names.
            if any(s.is_extension or f"{PLUGINS}/" in s.library.path for s in case.subjects):
                checked.append(Checked(case, excuse_optional(checker.judge(case), distribution)))
                ops = case.op_owners
    return checked


def audit(session: Session, place: str | None, tensorflows: Sequence[str]) -> Report:
    """Without a `place`, check the environment that holds each TensorFlow, or the active one."""
    if place and not os.path.exists(place):
        raise AbicheckError(f"{place}: no such file or folder")
    if place and not is_environment(Path(place)):
        raise AbicheckError(f"{place}: not a Python environment, an interpreter or a site-packages")
    summary: list[str] = []
    fix = None
    choices: Sequence[str | None] = tensorflows or [place]
    for text in choices:
        try:
            source = locate(text)
        except NoTensorFlow:
            environment = environment_at(Path(text)) if text else next(default_environments())
            if not environment.sites or any(candidates(environment)):
                raise
            summary.append(
                f"Neither TensorFlow nor an extension is installed in {environment.label}."
            )
            continue
        if place:
            environment = environment_at(Path(place))
        else:
            environment = source.environment or next(default_environments())
        tf = Profile(source)
        checked = check_distributions(session, candidates(environment), tf)
        session.results += [result for _, result in checked]
        explanation, fix = remedy(checked, tf)
        summary += explanation
        summary += [f"{name} was not checked: all of it is excluded." for name in session.left_out]
        if not checked and session.left_out:
            raise AbicheckError("nothing to check: every extension is excluded")
        if not checked and not session.errors:
            summary += source.warnings
            summary.append(
                f"No TensorFlow extension is installed beside {tf} in {environment.label}."
            )
    return dataclasses.replace(session.report(), summary=tuple(summary), fix=fix)
