"""Finds the licence texts that have to go with a bundled library."""

import re
from pathlib import Path

from abicheck.compilers.conda import licenses_of

_TEXT = re.compile(r"(?i)(licen[sc]e|copying|notice)")
_MOST_LEVELS = 3  # from a project's build/lib/libx.so to its top


def licenses_for(library: Path) -> dict[str, Path]:
    """Map relative names to the texts of its conda package, or of the project that it lies in."""
    if texts := licenses_of(library):
        return texts
    for folder in library.parents[:_MOST_LEVELS]:
        if files := sorted(x for x in folder.glob("*") if _TEXT.match(x.name) and x.is_file()):
            return {path.name: path for path in files}
    return {}
