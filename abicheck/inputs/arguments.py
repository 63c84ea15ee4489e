"""Turns what a user typed into artifacts."""

import glob
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.files import open_path
from abicheck.inputs.wheel import open_wheel

# Artifacts are opened one at a time, so that a bad one cannot hide the others.
Opener = Callable[[], Artifact]


def wheels(text: str, machine: str = "") -> list[Opener]:
    """A wheel, a folder of wheels, a glob or a requirement."""
    if not os.path.lexists(text) and is_requirement(text):
        return [partial(_fetch, text, machine)]
    openers: list[Opener] = []
    for path in expand(text):
        found = sorted(path.glob("*.whl")) if path.is_dir() else [path]
        if not found:
            raise AbicheckError(f"{path}: no wheel in this folder")
        openers += [partial(open_wheel, wheel) for wheel in found]
    return openers


def libraries(text: str) -> list[Opener]:
    """A library, a folder or a glob."""
    return [partial(open_wheel if p.suffix == ".whl" else open_path, p) for p in expand(text)]


def is_requirement(text: str) -> bool:
    # A bare word is likelier a mistyped folder, such as `dist`, than a stranger's project.
    if "/" in text or not any(operator in text for operator in "=<>"):
        return False
    from abicheck.inputs.find_wheel import parse_requirement

    return parse_requirement(text) is not None


def expand(text: str) -> list[Path]:
    """Return a path that exists, or else those that match it as a pattern."""
    if os.path.lexists(text):
        return [Path(text)]
    try:
        matches = sorted(glob.glob(os.path.expanduser(text), recursive=True))
    except RecursionError as error:
        raise AbicheckError(f"{text}: its folders are too deep to search") from error
    if not matches:
        cause = "no file matches this pattern" if glob.has_magic(text) else "no such file or folder"
        raise AbicheckError(f"{text}: {cause}")
    return [Path(match) for match in matches]


def _fetch(requirement: str, machine: str) -> Artifact:
    from abicheck.inputs.find_wheel import find_wheel
    from abicheck.inputs.index import download
    from abicheck.platforms.target import local_machine

    with download(find_wheel(requirement, machine or local_machine()), requirement) as wheel:
        return open_wheel(wheel, label=requirement)
