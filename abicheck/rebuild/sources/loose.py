"""Source files with no build system, and the headers that they include."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from abicheck.errors import AbicheckError
from abicheck.rebuild.request import LooseOptions
from abicheck.rebuild.sources.file_kinds import CXX_SOURCES
from abicheck.rebuild.sources.includes import includes_in
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.util.files import read_text

SOURCES = (*CXX_SOURCES, ".S", ".s")


@dataclass(frozen=True)
class LooseSources:
    """Source files to compile into one library, with the folders of their headers.

    Paths are relative to the tree's root.
    """

    tree: SourceTree
    library: str
    sources: tuple[Path, ...]
    includes: tuple[Path, ...]


def gather(files: Sequence[Path], options: LooseOptions) -> LooseSources:
    """Return source files as a project, with the local headers that they include."""
    for file in files:
        if not file.is_file():
            raise AbicheckError(f"{file}: no such file")
    for folder in (*options.includes, *options.library_folders):
        if not folder.is_dir():
            raise AbicheckError(f"{folder}: no such folder")
    sources = list(dict.fromkeys(file for file in files if file.suffix in SOURCES))
    if not sources:
        raise AbicheckError("name at least one source file, not only headers")
    named = [file for file in files if file not in sources]
    found, search = _included([*sources, *named], options.includes)
    headers = sorted({*named, *found})
    top = Path(os.path.commonpath([*(path.parent for path in (*sources, *headers)), *search]))

    def relative(paths: Sequence[Path]) -> tuple[Path, ...]:
        return tuple(path.relative_to(top) for path in paths)

    tree = SourceTree(top, only=relative([*sources, *headers]))
    return LooseSources(
        tree, _library_name(sources[0], options.name), relative(sources), relative(search)
    )


def _library_name(source: Path, chosen: str | None) -> str:
    """Return the library's file name: the one that was chosen, or else that of a source."""
    stem = (chosen or source.stem.removesuffix(".cu")).removesuffix(".so")
    plain = re.sub(r"[^\w+.-]", "_", stem, flags=re.ASCII)
    if chosen and (plain != stem or not plain):
        raise AbicheckError(f"--name {chosen}: use only letters, digits and _+.-")
    return f"{plain}.so"


def _included(sources: Sequence[Path], given: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the local headers that sources include, and the folders to search for them."""
    found: set[Path] = set()
    used: set[Path] = set()
    # Any folder above a source may be the project's root.
    guesses = [Path.cwd()]
    for source in sources:
        guesses += source.parents[:-1]
    pending = list(sources)
    while pending:
        file = pending.pop()
        for name, has_quotes, _, _ in includes_in(read_text(file)):
            if name.startswith("tensorflow/core/"):
                continue
            folders = [file.parent, *given, *guesses] if has_quotes else given
            for folder in folders:
                header = Path(os.path.normpath(folder / name))
                if not os.path.isfile(header):
                    continue
                if not has_quotes or folder != file.parent:
                    used.add(folder)
                if header not in found and header not in sources:
                    found.add(header)
                    pending.append(header)
                break
    search = [folder for folder in dict.fromkeys([*given, *guesses]) if folder in used]
    return sorted(found), search
