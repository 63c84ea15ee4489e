"""Tells by their paths which of a wheel's libraries the newly built ones replace."""

import os
from collections.abc import Iterable

from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact


def namesakes(libraries: Iterable[str], wheel: Artifact) -> dict[str, str]:
    """Map members to the library that replaces each: the one whose path ends most alike."""
    libraries = list(libraries)
    members = [*wheel.paths, *wheel.links]
    matched: dict[str, str] = {}
    for name in libraries:
        best = _most_alike(name, members)
        if len(best) > 1 or (best and best[0] in matched):
            raise AbicheckError(
                f"{wheel.label}: cannot tell where {name} goes: {' or '.join(best)}"
            )
        matched |= dict.fromkeys(best, name)
    if not matched:
        raise AbicheckError(
            f"{wheel.label}: it has no file named like {', '.join(libraries)} to replace"
        )
    return matched


def _most_alike(path: str, members: Iterable[str]) -> list[str]:
    """Return the members that share the most trailing parts with a path, and at least one."""
    reversed_parts = path.split("/")[::-1]
    scores = {}
    for member in members:
        shared = os.path.commonprefix([reversed_parts, member.split("/")[::-1]])
        if shared:
            scores[member] = len(shared)
    highest = max(scores.values(), default=0)
    return [member for member, score in scores.items() if score == highest]
