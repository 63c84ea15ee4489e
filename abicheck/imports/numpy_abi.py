"""Compares the NumPy that a compiled module was built for with the installed one.

NumPy's `import_array()` and Cython's checks of sizes are compiled into the module, each with its
message. Only NumPy 2's headers look for `numpy._core`.
"""

import os
import re
from typing import NamedTuple

from abicheck.binary.files import Buffer, read_file
from abicheck.binary.formats import open_binary
from abicheck.errors import Unreadable
from abicheck.imports.faults import Fault
from abicheck.imports.modules import Module, Modules
from abicheck.isa.code import Code
from abicheck.util.files import names_in

_IMPORTS_ARRAY = b"module compiled against ABI version"
_KNOWS_NUMPY_2 = b"numpy._core._multiarray_umath"
_CHECKS_SIZES = b"size changed, may indicate binary incompatibility"
_NUMPYS_TYPE = b"flatiter\0"  # whose size Cython checks, with that of dtype
_API_MESSAGES = (b"module compiled against API version", b"module was compiled against NumPy C-API")
# The first release with each version of the C API. All before these have 0xD or less.
_RELEASES = {
    0xE: "1.20",
    0xF: "1.22",
    0x10: "1.23",
    0x11: "1.25",
    0x12: "2.0",
    0x13: "2.1",
    0x14: "2.3",
}


class NumPy(NamedTuple):
    major: int  # of its ABI
    api: int


def installed_numpy(modules: Modules) -> NumPy | None:
    """Read the versions in NumPy's own header. Returns None if NumPy is not installed."""
    package = modules.find("numpy")
    if not (package and package.file and package.folders):
        return None
    for core in ("_core", "core"):
        header = modules.text(f"{package.folders[0]}/{core}/include/numpy/_numpyconfig.h")
        found = dict(re.findall(r"#define NPY_(ABI|API)_VERSION (0x[0-9a-fA-F]+)", header))
        if len(found) == 2:
            return NumPy(int(found["ABI"], 16) >> 24, int(found["API"], 16))
    raise Unreadable("NumPy's _numpyconfig.h is missing", "install NumPy with its headers")


def fault_of(module: Module, numpy: NumPy) -> Fault | None:
    data = read_file(module.file)
    imports_array = data.find(_IMPORTS_ARRAY) >= 0
    if numpy.major >= 2:
        checks_sizes = data.find(_CHECKS_SIZES) >= 0 and data.find(_NUMPYS_TYPE) >= 0
        # The sizes alone do not say whose they are, but the modules built with it do.
        witnesses = [module.file] if imports_array else _siblings(module.file)
        if (imports_array or checks_sizes) and any(map(_imports_numpy_1, witnesses)):
            # Cython checks first, and its ValueError gets past `except ImportError`.
            exception = "ValueError" if checks_sizes else "ImportError"
            return Fault("numpy", module.name, "numpy", exception, "was built for NumPy 1", "<2")
    api = _api_version(data, module.file) if imports_array else 0
    if api <= numpy.api:
        return None
    release = _RELEASES.get(api)
    description = f"needs NumPy {release} or later" if release else f"needs NumPy's C API {api:#x}"
    needs = f">={release}" if release else ""
    return Fault("numpy", module.name, "numpy", "ImportError", description, needs)


def _siblings(file: str) -> list[str]:
    folder = os.path.dirname(file)
    return [os.path.join(folder, name) for name in names_in(folder) if name.endswith(".so")]


def _imports_numpy_1(file: str) -> bool:
    data = read_file(file)
    return data.find(_IMPORTS_ARRAY) >= 0 and data.find(_KNOWS_NUMPY_2) < 0


def _api_version(data: Buffer, file: str) -> int:
    """Read the number that `import_array()` would put into its message, or return 0."""
    binary = open_binary(data, file)
    if not (binary.is_readable and binary.architecture.processor):
        return 0
    messages = {address for text in _API_MESSAGES for address in binary.find_constants(text)}
    calls = Code(binary, binary.read_pointers()).calls_passing(messages)
    return max((number for callee, _, number in calls if callee == "PyErr_Format"), default=0)
