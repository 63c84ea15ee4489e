"""Finds the licence texts that have to go with a bundled library."""

import re
from pathlib import Path

from abicheck.compilers.conda import licenses_of
from abicheck.rebuild.sources.file_kinds import OF_OTHERS

# Such as LICENSE-2.0.txt and COPYING.GPLv3, but no key to a licence and no code
_TEXT = re.compile(
    r"(?i)(licen[sc]e|copying|notice)(?!.*\.(key|pem|lic|dat|bin|json|py|h|c|cc|cpp)$).*"
)
_MOST_LEVELS = 3  # from a project's build/lib/libx.so to its top


def licenses_for(library: Path) -> dict[str, Path]:
    """Return the licence files of a library's conda package or project, by relative name."""
    if texts := licenses_of(library):
        return texts
    for folder in library.parents[:_MOST_LEVELS]:
        files = [path for path in folder.glob("*") if _TEXT.fullmatch(path.name) and path.is_file()]
        if files:
            return {path.name: path for path in sorted(files)}
        if folder.name.lower() in OF_OTHERS:  # above it are the texts of the project that uses it
            break
    return {}
