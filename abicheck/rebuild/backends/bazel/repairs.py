"""Edits that let the copy of an old workspace build, and that change nothing in one that does."""

import re
from pathlib import Path

from abicheck.rebuild.backends.bazel import stand_ins, starlark
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.tensorflow.host import Host

_CONDITION = re.compile(r"""["']//(tensorflow):(\w+)["']\s*:""")  # a key of select()
# TensorFlow's sources define this package. The installed headers include Eigen, so they serve.
_EIGEN = Path("third_party/eigen3")
_EIGEN_RULE = """cc_library(
    name = "eigen3",
    deps = ["@local_config_tf//:tf_header_lib"],
    visibility = ["//visibility:public"],
)
"""
_FIRST_WITH_CC = 12
_PYTHON_MODULE = re.compile(r"-l:(python/)?_pywrap_tensorflow_internal\.so")
_STDLIB_FLAG = re.compile(r"""(?<=["'\s])-stdlib=lib(std)?c\+\+(?=["'\s])""")


def repairs(tree: SourceTree, host: Host) -> dict[Path, str]:
    """Return the new text of each Starlark file that has to change or be added."""
    changed: dict[Path, str] = {}
    conditions: set[tuple[str, str]] = set()
    names_eigen = False
    for path, text in tree.texts(starlark.is_starlark):
        if path.stem != "WORKSPACE" and (new := _with_usable_flags(text, host)) != text:
            changed[path] = new
        # A .bzl file can be loaded only from a package.
        for load in starlark.loads(text):
            if load.label.startswith("//") and _is_in_no_package(load.file, tree):
                changed.setdefault(Path(load.file.package, "BUILD"), "")
        conditions.update(_CONDITION.findall(text))
        names_eigen |= f'"//{_EIGEN}"' in text
    # Rules that were copied from TensorFlow's sources still name its conditions.
    for package, name in sorted(conditions):
        if not _has_build_file(Path(package), tree):
            path = Path(package, "BUILD")
            changed[path] = changed.get(path, "") + stand_ins.condition_rule(name)
    if names_eigen and not _has_build_file(_EIGEN, tree):
        changed[_EIGEN / "BUILD"] = _EIGEN_RULE
    return changed


def _with_usable_flags(text: str, host: Host) -> str:
    """Return Starlark with no choice of C++ library, and no link to TensorFlow's Python module."""
    text = _STDLIB_FLAG.sub("", text)
    if host.is_at_least(_FIRST_WITH_CC):  # to which that module's symbols have moved
        text = _PYTHON_MODULE.sub("-l:libtensorflow_cc.so.2", text)
    return text


def _is_in_no_package(file: starlark.Label, tree: SourceTree) -> bool:
    """Whether a tree has a file, and no BUILD file in the folder that its label names."""
    folder = Path(file.package)
    return folder / file.name in tree.entries and not _has_build_file(folder, tree)


def _has_build_file(folder: Path, tree: SourceTree) -> bool:
    return folder / "BUILD" in tree.entries or folder / "BUILD.bazel" in tree.entries
