"""Finds the errors in a build's log."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from abicheck.errors import AbicheckError

_LINES_SHOWN = 25
_COMPILER_ERROR = re.compile(
    r"(:\d+(:\d+)?|\(\d+\)): (fatal |catastrophic )?error:|undefined reference|ld: cannot find"
    r"|^nvcc fatal|^(clang|g\+\+|gcc)\S*: error: (?!linker command)"
)
_SOURCE_LINE = re.compile(r"\s+\d*\s*\||\s{2,}\S")
_OTHER_ERROR = re.compile(r"^(ERROR|FATAL|CMake Error)")
_NOISE = re.compile(
    r"INFO:|Loading:|Analyzing:|Computing main|\[|Use --|Target |Starting local|FAILED:"
)
_JAVA_EXCEPTION = re.compile(r"\b(com\.google|java)\.[\w.$]+Exception: ")
_LACKS_CUDA = re.compile(
    r"cuda(_runtime(_api)?)?\.h'?( file not found|: No such)|cannot find -lcudart"
    r"|nvcc'?: (command |Command )?(not found|No such file)|No such file or directory: '\S*nvcc'"
    r"|CMAKE_CUDA_COMPILER|CMakeDetermineCUDACompiler|Failed to find nvcc"
    r"|CMAKE_DISABLE_FIND_PACKAGE_CUDA"
    r"|(?i:(error|exception).*\b(nvcc|CUDA_?HOME)\b)"
)
NO_NETWORK = r"Could not resolve host|Each download failed"
NEEDS_BAZEL_8 = re.compile(
    r"Bazel compatibility check failed|name 'macro' is not defined|Unrecognized option: --"
)
NEEDS_GCC = re.compile(
    r"clang\S*: error: (unknown argument|unsupported (option|argument))"
    r"|variable-sized object may not be initialized|use '(template|typename)' keyword"
)


class BuildError(AbicheckError):
    """A build's command failed. `details` has the lines of its output that say why."""

    def __init__(self, output: str, log: Path, what: str = "the build failed") -> None:
        self.output, self.log, self.what = output, log, what
        self.details = tuple(excerpt(output))
        super().__init__(f"{what}. {where_is(log)}")


class LeftOutOps(BuildError):
    """A build succeeded, but none of its libraries has the project's ops."""


class NotBuilt(AbicheckError):
    """These sources gave nothing. Others of the same release may."""

    def __init__(self, message: str, details: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.details = details


def where_is(log: Path) -> str:
    """Return the sentence that tells the user where the whole log is."""
    return f"The whole log is {log}"


def needs_cuda(output: str) -> bool:
    """Whether a build's output shows that it failed for lack of CUDA, and not of the network."""
    return bool(_LACKS_CUDA.search(output)) and not re.search(NO_NETWORK, output)


def has_compiler_error(output: str) -> bool:
    return any(map(_COMPILER_ERROR.search, output.splitlines()))


def excerpt(output: str) -> list[str]:
    """Return a few lines of a log: the compiler's errors, or else the build system's words."""
    lines = []
    for line in output.splitlines():
        if line.strip() and not _NOISE.match(line):
            lines.append(_JAVA_EXCEPTION.sub("", line).expandtabs(4)[:600])
    if errors := list(_compiler_errors(lines)):
        return errors[:_LINES_SHOWN]
    for start, line in enumerate(lines):
        if line.startswith("Traceback"):  # which gives its cause at the end
            break
        if _OTHER_ERROR.search(line):
            return lines[start : start + _LINES_SHOWN]
    return lines[-_LINES_SHOWN:]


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
