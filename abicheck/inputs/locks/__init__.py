"""Reads what a lock file or a requirements file would install."""

import os
from pathlib import Path
from typing import Any

from abicheck import limits
from abicheck.errors import AbicheckError, reason
from abicheck.inputs.locks import poetry, pylock, requirements, uv
from abicheck.inputs.locks.model import LockFile, Selection
from abicheck.util.files import read_regular

_ELSEWHERE = {
    "pyproject.toml": "it pins nothing. Give its uv.lock, poetry.lock or pylock.toml",
    "Pipfile.lock": "export it first, with `pipenv requirements`",
    "pdm.lock": "export it first, with `pdm export`",
}


def read_lock(path: Path, selection: Selection) -> LockFile:
    if advice := _ELSEWHERE.get(path.name):
        raise AbicheckError(f"{path}: {advice}")
    try:
        if path.suffix not in (".lock", ".toml") or path.name.startswith("requirements"):
            return requirements.read(path, selection)
        return _read_toml(path, selection)
    except UnicodeDecodeError as error:
        raise AbicheckError(f"{path}: it must be saved as UTF-8") from error
    except OSError as error:
        raise AbicheckError(
            f"{os.path.relpath(error.filename or path)}: {reason(error)}"
        ) from error
    except RecursionError as error:
        raise AbicheckError(f"{path}: it includes itself, or nests too deeply") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise AbicheckError(f"{path}: not a valid lock file: {error}") from error


def _read_toml(path: Path, selection: Selection) -> LockFile:
    import tomli

    document: dict[str, Any] = tomli.loads(
        read_regular(path, limits.LOCK_BYTES).decode("utf-8-sig")
    )
    for key, reader in (("lock-version", pylock), ("metadata", poetry), ("version", uv)):
        if key in document:
            found: LockFile = reader.read(path, document, selection)
            return found
    raise AbicheckError(f"{path}: not a lock file of uv, Poetry or pip")
