"""Gets the text that `explain` was given: as words, in files, or on standard input."""

import json
import os
import re
import sys
from collections.abc import Sequence
from typing import BinaryIO

from abicheck import limits
from abicheck.binary.formats import is_compiled
from abicheck.errors import AbicheckError, reason
from abicheck.util.files import open_stream

_IS_A_WORD = re.compile(r"[\w-]+")
_NAMES_A_LOG = re.compile(r"[^\s:]+\.(log|txt|out|err|jsonl?|ipynb)")


def text_of(arguments: Sequence[str]) -> str:
    if list(arguments) == ["-"]:
        return _read(sys.stdin.buffer, "standard input")
    if all(os.path.exists(each) or _NAMES_A_LOG.fullmatch(each) for each in arguments):
        if files := [each for each in arguments if not os.path.isdir(each)]:
            return "\n".join(map(_file, files))
        # A folder may share the name of a rule or an op, so only a path is refused.
        if not _IS_A_WORD.fullmatch(arguments[0]):
            raise AbicheckError(
                f"{arguments[0]}: a folder, not a log. Check it with `abicheck env` if it is an "
                "environment, or else with `abicheck lib`"
            )
    return " ".join(arguments)


def _file(path: str) -> str:
    try:
        with open_stream(path) as file:
            return _read(file, path)
    except OSError as error:
        raise AbicheckError(f"{path}: {reason(error)}") from error


def _read(stream: BinaryIO, name: str) -> str:
    data = stream.read(4 * limits.LOG_BYTES + 1)
    if is_compiled(data) or data.startswith(b"PK\3\4"):
        raise AbicheckError(f"{name}: not a log. Check it with `abicheck lib` or `abicheck wheel`")
    return data.decode(json.detect_encoding(data), "replace")
