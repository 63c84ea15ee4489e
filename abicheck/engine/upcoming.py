"""The early warning: a check on the TensorFlow that is yet to be released."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from abicheck.db.releases import FLAVORS
from abicheck.engine.session import Session
from abicheck.inputs.listing import ProjectWheels

NIGHTLIES = dict(zip(FLAVORS, ("tf-nightly", "tf-nightly-cpu"), strict=True))


def upcoming_requirement(flavor: str, listed: ProjectWheels, machine: str) -> str:
    """Name the next release's candidate among a flavor's wheels, or else its nightly."""
    versions = listed.versions(machine, prereleases=True)
    is_candidate = bool(versions) and versions[-1].is_prerelease
    return f"{flavor}=={versions[-1]}" if is_candidate else NIGHTLIES[flavor]


@contextmanager
def early_warning(session: Session, flavor: str) -> Iterator[None]:
    """Unless the user has asked for that, let nothing in the `with` block fail the gate."""
    results, errors = len(session.results), len(session.errors)
    with session.attempt(tensorflow=flavor):
        yield
    if session.upcoming == "warn":
        session.warnings += [f"no early warning: {x.message}" for x in session.errors[errors:]]
        del session.errors[errors:]
        for index in range(results, len(session.results)):
            session.results[index] = dataclasses.replace(session.results[index], is_advisory=True)
