"""The part of a library's name that says which Python it is for, as in op.cpython-311-….so."""

import posixpath
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from abicheck.binary.formats import read_binary

PYTHON_SUFFIX = re.compile(r"\.(cpython-[\w-]+|abi3)(?=\.so$)")
_FINDS_SUFFIX = re.compile(r"EXT_SUFFIX|EXTENSION_SUFFIXES|get_config_var|cpython|\b[ir]?glob\b")


def plain_names(libraries: Mapping[str, Path], modules: Collection[str]) -> dict[str, str]:
    """Map each op library that setuptools has named for a Python to the name it is loaded by.

    Python 2 built an Extension as `op.so`, and its package still looks for that.
    """
    renamed = {}
    for member, file in libraries.items():
        plain = PYTHON_SUFFIX.sub("", member)
        if plain in libraries or read_binary(file).symbols.mentions("PyInit_"):
            continue
        spelled = re.compile(rf"\b{re.escape(posixpath.basename(plain))}\b")
        loaders = [text for text in modules if spelled.search(text) and "load_op_library" in text]
        if loaders and not any(_FINDS_SUFFIX.search(text) for text in loaders):
            renamed[member] = plain
    return renamed
