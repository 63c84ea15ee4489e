"""The work of `abicheck env`: tells what each argument is, and has it checked."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from abicheck.commands.env.extensions import Closing, candidates, check_installed, stranded
from abicheck.db import catalogue
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.environment import (
    default_environments,
    environment_at,
    has_interpreter_name,
    is_environment,
)
from abicheck.inputs.image import root_around
from abicheck.platforms.target import local_machine
from abicheck.results import Report
from abicheck.tensorflow.locate import NoTensorFlow, locate

_LOCK_SUFFIXES = (".txt", ".in", ".lock", ".toml", ".pip")


@dataclasses.dataclass(frozen=True)
class EnvOptions:
    tensorflows: Sequence[str] = ()  # to try in place of the installed or locked one
    offline: bool = False
    root: str | None = None
    library_path: Sequence[str] = ()
    python: str | None = None
    extras: Sequence[str] = ()


def check_places(session: Session, places: Sequence[str], options: EnvOptions) -> Report:
    """Check environments and lock files. With none: each TensorFlow's, or the active one."""
    closings: list[Closing] = []
    every: list[str | None] = [*places]
    for place in every or [None]:
        with session.attempt(place):
            closings += _check_place(session, place, options)
    # A report has room for one command, so any earlier one goes with its own words.
    fixes = [each for each in closings if each.fix]
    last = fixes[-1] if fixes else None
    summary = [
        line
        for each in sorted(closings, key=lambda each: each is last)
        for line in (*each.summary, *([f"  {each.fix}"] if each.fix and each is not last else []))
    ]
    return dataclasses.replace(
        session.report(), summary=tuple(summary), fix=last.fix if last else None
    )


def _check_place(session: Session, place: str | None, options: EnvOptions) -> list[Closing]:
    is_lock = bool(place) and _is_lock_file(Path(place or ""))
    if not is_lock and (options.python or options.extras or session.machine):
        raise AbicheckError("--python, --extra, --machine and --platform are for lock files")
    root = options.root or (root_around(Path(place)) if place and not is_lock else None)
    if root and not options.root and options.tensorflows:
        session.doubts.append(f"{place} is in an image, but this machine's libraries were used")
    elif root:
        if options.tensorflows or is_lock:
            raise AbicheckError("--root checks what the image has: leave out --tf and lock files")
        from abicheck.commands.env.image import check_image

        closings = check_image(session, Path(root), place, options.library_path, options.offline)
        said = (
            [] if options.root else [Closing([f"{root} is an image, so its libraries were used."])]
        )
        return [*said, *closings]
    if options.library_path:
        raise AbicheckError("--library-path is for --root. Here, LD_LIBRARY_PATH itself counts")
    if place and not os.path.exists(place):
        raise AbicheckError(f"{place}: no such file or folder")
    if place and not is_lock and not is_environment(Path(place)):
        raise AbicheckError(f"{place}: not a Python environment, an interpreter or a site-packages")
    closings = []
    tensorflows: list[str | None] = [*options.tensorflows]
    for text in tensorflows or [None]:
        with session.attempt(tensorflow=text or place):
            check = _check_lock if is_lock else _check_environment
            closings.append(check(session, place, text, options))
    return closings


def _is_lock_file(path: Path) -> bool:
    is_named_so = path.suffix in _LOCK_SUFFIXES or "requirements" in path.name
    return is_named_so and not path.is_dir() and not has_interpreter_name(path)


def _check_lock(
    session: Session, place: str | None, text: str | None, options: EnvOptions
) -> Closing:
    from abicheck.commands.env.locked import check_lock
    from abicheck.inputs.locks.model import Selection

    extras = set(map(catalogue.normalised, options.extras))
    selection = Selection(session.machine or local_machine(), options.python, extras)
    return check_lock(session, Path(place or ""), selection, text, options.offline)


def _check_environment(
    session: Session, place: str | None, text: str | None, options: EnvOptions
) -> Closing:
    text = text or place
    try:
        source = locate(text)
    except NoTensorFlow:
        environment = environment_at(Path(text)) if text else next(default_environments())
        if not environment.sites or any(candidates(environment)):
            raise
        session.found_nothing()
        session.doubts += stranded(environment)
        return Closing(
            [f"Neither TensorFlow nor an extension is installed in {environment.label}."]
        )
    if place:
        environment = environment_at(Path(place))
    else:
        environment = source.environment or next(default_environments())
    return check_installed(session, environment, source, options.offline)
