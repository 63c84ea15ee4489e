"""Tells by its name what a project's file or folder is for."""

import os
import re
from pathlib import Path

from abicheck.binary.formats import has_library_name

CXX_SOURCES = (".cc", ".cpp", ".cxx", ".c", ".cu")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc")
_OTHER_INPUTS = ("", ".a", ".bazel", ".bzl", ".cmake", ".mk", ".proto")
# The usual names of the folders that hold no code of the package itself
OF_TESTS = ("test", "tests", "benchmark", "benchmarks")
OF_DOCS = ("doc", "docs", "example", "examples")
OF_TOOLS = ("tools", "scripts", "build")
OF_OTHERS = ("third_party", "third-party", "thirdparty", "3rdparty", "external", "vendor")
_TEST_FILE = re.compile(r"(?i)(^|[_.-])(unit)?(tests?|bench|benchmarks?|examples?)([_.-]|$)")
_MARKS_OF_NO_SOURCES = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def is_cxx(path: Path) -> bool:
    """Whether a file is a source or a header in C, C++ or CUDA."""
    return path.name.endswith(CXX_SOURCES + HEADERS)


def is_cuda(path: Path) -> bool:
    return path.name.endswith((".cu", ".cu.cc"))


def is_build_input(path: Path) -> bool:
    """Whether a build may compile, include or link the file, as it would not mere data."""
    if path.name == "CMakeLists.txt" or path.suffix in _OTHER_INPUTS:
        return True
    return is_cxx(path) or has_library_name(path.name)


def is_in_folder(path: Path | str, *names: str) -> bool:
    """Whether a file lies, at any depth, below a folder that has one of these names."""
    return any(folder.lower() in names for folder in Path(path).parent.parts)


def is_code_of_package(path: str) -> bool:
    """Whether a Python module is neither a test, an example nor a part of the docs."""
    is_test = path.endswith("_test.py") or Path(path).name.startswith("test_")
    return not (is_test or is_in_folder(path, *OF_TESTS, *OF_DOCS))


def is_code_of_library(path: Path) -> bool:
    """Whether a file is C++ of the project's own, and neither a test nor an example."""
    if not is_cxx(path) or is_in_folder(path, *OF_OTHERS):
        return False
    return not any(map(_TEST_FILE.search, path.parts))


def is_environment_or_cache(folder: Path) -> bool:
    """Whether a folder is marked as a virtual environment, a conda environment or a cache."""
    return any(os.path.exists(folder / mark) for mark in _MARKS_OF_NO_SOURCES)
