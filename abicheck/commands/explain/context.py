"""What a message gives away about where it happened."""

import re
from dataclasses import dataclass

from abicheck.db import catalogue
from abicheck.db.catalogue import Package
from abicheck.platforms.target import LINUX, MACOS, WINDOWS, TargetPython
from abicheck.results import Fix
from abicheck.rules.advice import REBUILD

_FILE = r"(?<![^\s'\"(\[`])([^\s'\"(\[`]{1,400}?\.(?:so|dylib|dll|pyd)(?:\.\d+)*)"
_AT_FAULT = (
    rf"{_FILE}:\s+(?:undefined symbol|cannot allocate|cannot enable|invalid ELF|wrong ELF)",
    rf"dlopen\({_FILE}",
    rf"required by {_FILE}",
    rf"{_FILE} not found",
    _FILE,
)
_SYSTEMS = {
    WINDOWS: r"\b[A-Z]:[\\/]\w|DLL load failed|\.dll\b|win_amd64",
    MACOS: r"\.dylib|/Users/|mach-o|dyld|macosx_|Abort trap|libc\+\+abi|/opt/homebrew|darwin",
}
_PYTHON = r"python(3)\.(\d\d?)t?/|cpython-(3)(\d\d?)|Python(3)(\d\d?)\\|\bcp(3)(\d\d?)-"
_TENSORFLOW = (
    r"(?:installed version of tensorflow:|using TensorFlow|TensorFlow version:?"
    r"|you have tensorflow(?:-cpu)?) +v?(2\.\d\d?)\b"
)


@dataclass(frozen=True)
class ErrorContext:
    text: str
    file: str  # the library that the message is about
    module: str  # the installed package's folder that holds it
    package: Package | None
    target: TargetPython
    tensorflow: str  # a minor release
    is_conda: bool

    @property
    def rebuild(self) -> Fix:
        """Where the error happens, the command needs no version: both are installed there."""
        if not self.package:
            return REBUILD
        return Fix("where it fails, rebuild it", f"abicheck rebuild {self.package.name}")

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text))


def context_of(text: str) -> ErrorContext:
    file = next((found[1] for pattern in _AT_FAULT if (found := re.search(pattern, text))), "")
    installed = re.findall(r"-packages[/\\]+([\w-]+)[/\\]", file)
    module = installed[-1] if installed else ""
    python = re.search(_PYTHON, file) or re.search(_PYTHON, text)
    system = next((name for name, sign in _SYSTEMS.items() if re.search(sign, text)), LINUX)
    tensorflow = re.search(_TENSORFLOW, text, re.IGNORECASE)
    return ErrorContext(
        text,
        file,
        module,
        _package(module, file, text),
        TargetPython(python and ".".join(filter(None, python.groups())), system),
        tensorflow[1] if tensorflow else "",
        is_conda=bool(re.search(r"(conda|mamba|forge)\w{0,40}[/\\]|\.pixi/", file or text, re.I)),
    )


def _package(module: str, file: str, text: str) -> Package | None:
    """The one that holds the file, or else the innermost in the traceback."""
    owners = {name: package for package in catalogue.extensions() for name in package.modules}
    if module:
        return owners.get(module)
    words = re.findall(r"[\w-]+", file) or re.findall(r"[\w-]+", text)
    spelled = (word.replace("-", "_") for word in reversed(words))
    return next((owners[word] for word in spelled if word in owners), None)
