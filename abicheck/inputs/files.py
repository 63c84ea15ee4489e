"""Opens files on disk as an artifact."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from abicheck.base.errors import AbicheckError, reason
from abicheck.binary.files import fingerprint, read_file
from abicheck.binary.formats import HEAD_BYTES, has_library_name, may_be_library
from abicheck.inputs.artifact import Artifact


def open_path(path: Path) -> Artifact:
    """One library, or every library below a folder."""
    artifact = Artifact(str(path))
    if path.is_dir():
        add_files(artifact, ((os.path.relpath(file, path), file) for file in walk(path)))
    else:
        _add(artifact, str(path), str(path))
    return artifact


def walk(folder: Path) -> Iterator[str]:
    """The files below a folder. Links to folders are not followed, so cycles end."""

    def refuse(error: OSError) -> None:
        raise AbicheckError(f"{error.filename}: {reason(error)}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders.sort()
        yield from (os.path.join(parent, name) for name in sorted(names))


def add_files(artifact: Artifact, files: Iterable[tuple[str, str]]) -> None:
    """Add the libraries among (path to show, path on disk), each once under its real name."""
    seen = set()
    for shown, file in sorted(files, key=lambda pair: os.path.islink(pair[1])):
        if not has_library_name(file) and not os.path.isfile(file):
            continue
        try:
            status = os.stat(file)
            if (status.st_dev, status.st_ino) in seen or not os.path.isfile(file):
                continue
            with open(file, "rb") as stream:
                if may_be_library(file, stream.read(HEAD_BYTES)):
                    seen.add((status.st_dev, status.st_ino))
                    _add(artifact, shown, file)
        except OSError as error:
            artifact.unreadable[shown] = f"{file}: {reason(error)}"


def _add(artifact: Artifact, shown: str, file: str) -> None:
    identity = str(fingerprint(file))  # first, so that it is never newer than the bytes
    artifact.add(shown, os.path.abspath(file), read_file(file), identity)
