"""Finds the errors in a build's log, and the next step."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from abicheck.errors import AbicheckError
from abicheck.rebuild.sources import migrate

FAILED = "the build failed"
_LINES_SHOWN = 25
_COMPILER_ERROR = re.compile(
    r"(:\d+(:\d+)?|\(\d+\)): (fatal |catastrophic )?error:|undefined reference|ld: cannot find"
    r"|^nvcc fatal|^(clang|g\+\+|gcc)\S*: error: (?!linker command)"
)
_SOURCE_LINE = re.compile(r"\s+\d*\s*\||\s{2,}\S")
_OTHER_ERROR = re.compile(r"^(ERROR|FATAL|CMake Error|Traceback)")
_NOISE = re.compile(
    r"INFO:|Loading:|Analyzing:|Computing main|\[|Use --|Target |Starting local|FAILED:"
)
_JAVA_EXCEPTION = re.compile(r"\b(com\.google|java)\.[\w.$]+Exception: ")
_ADVICE = {
    r"No space left on device": "Free some space, or set ABICHECK_CACHE_DIR to a larger disk",
    r"no such (target|package) '(?!@)": "Name a target that exists, or none to build every library",
    r"Error downloading|Unknown host|Failed to fetch|Error accessing registry": (
        "The workspace downloads a repository. Check the network, or give Bazel a copy: "
        "-- --override_repository=NAME=DIR"
    ),
    r"cuda(_runtime)?\.h'?( file not found|: No such)|nvcc: (command )?not found": (
        "It needs CUDA: add --cuda"
    ),
    r"'(tensorflow|tsl|xla)/[^']*' file not found": "This TensorFlow does not ship that header",
    r"file not found|No such file or directory\n.*#include|cannot find -l": (
        "If that is another package's, add it from conda-forge with --conda NAME"
    ),
}


class BuildError(AbicheckError):
    def __init__(self, output: str, log: Path, is_migrated: bool, what: str = FAILED) -> None:
        self.output = output
        self.details = tuple(excerpt(output))
        advice = next_step(self.details, output, is_migrated)
        super().__init__(". ".join(filter(None, [what, advice, where_is(log)])))


def where_is(log: Path) -> str:
    return f"The whole log is {log}"


def next_step(errors: Sequence[str], output: str, is_migrated: bool) -> str:
    shown = "\n".join(errors)
    if not is_migrated and migrate.would_mend(shown):
        return "These sources are for an older TensorFlow: add --migrate"
    found = (
        advice
        for text in (shown, output)
        for sign, advice in _ADVICE.items()
        if re.search(sign, text)
    )
    return next(found, "")


def excerpt(output: str) -> list[str]:
    """The compiler's errors if there are any, and otherwise the build system's words."""
    lines = [
        _JAVA_EXCEPTION.sub("", line).expandtabs(4)[:600]
        for line in output.splitlines()
        if line.strip() and not _NOISE.match(line)
    ]
    if errors := list(_compiler_errors(lines)):
        return errors[:_LINES_SHOWN]
    start = next((n for n, line in enumerate(lines) if _OTHER_ERROR.search(line)), None)
    if start is None or lines[start].startswith("Traceback"):
        return lines[-_LINES_SHOWN:]
    return lines[start : start + _LINES_SHOWN]


def _compiler_errors(lines: Sequence[str]) -> Iterator[str]:
    """Yield each error with the source that it quotes, without warnings and notes."""
    quotes_left = 0
    for line in lines:
        if _COMPILER_ERROR.search(line):
            quotes_left = 2
            yield line
        elif quotes_left and _SOURCE_LINE.match(line):
            quotes_left -= 1
            yield line
        else:
            quotes_left = 0
