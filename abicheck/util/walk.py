"""Walks a folder of the user's, to a bounded depth."""

import os
from collections.abc import Iterator
from pathlib import Path

from abicheck import limits
from abicheck.errors import AbicheckError, reason

Level = tuple[str, list[str], list[str]]  # a folder, its subfolders and its files


def walk(top: Path, *, must_read: bool = False) -> Iterator[Level]:
    """Yield what `os.walk` does, sorted. It recurses, so a deep folder would overflow the stack."""

    def refuse(error: OSError) -> None:
        raise AbicheckError(f"{error.filename}: {reason(error)}")

    for parent, folders, names in os.walk(top, onerror=refuse if must_read else None):
        if parent.count(os.sep) - str(top).count(os.sep) > limits.FOLDER_DEPTH:
            raise AbicheckError(f"{top}: deeper than the limit of {limits.FOLDER_DEPTH} folders")
        folders.sort()
        yield parent, folders, sorted(names)
