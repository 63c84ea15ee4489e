"""What a package that was written for Keras 2 needs, beside a TensorFlow that has Keras 3."""

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping

from abicheck.db.python_renames import KERAS_MOVES, KERAS_ONCE_WHOLE, KERAS_PRIVATE
from abicheck.rebuild.sources.file_kinds import is_code_of_package
from abicheck.rebuild.sources.python.module import Module
from abicheck.util.python_source import imported_at_top, imported_names

SWITCH = "TF_USE_LEGACY_KERAS"
_NOTICE = f"""\
import os as _os
import warnings as _warnings

if _os.environ.get("{SWITCH}") not in ("1", "true", "True"):
    _warnings.warn(
        __name__ + " is written for Keras 2, and tf.keras is Keras 3 here. "
        "Set {SWITCH}=1 before Python starts, with tf-keras installed.",
        stacklevel=2,
    )

"""
_THROUGH_TENSORFLOW = re.compile(r"tensorflow(\.compat\.v[12])?\.keras\b")
_ONLY_IN_KERAS_2 = re.compile(r"keras\.(src\.)?(engine|testing_infra|legacy_tf_layers)\b")
_ONLY_IN_KERAS_3 = re.compile(r"keras\.(src\.)?(ops|random|KerasTensor|StatelessScope)\b")


def moves(is_from_before_src: bool) -> dict[str, str]:
    """Map Keras 2's module names to tf-keras's.

    Before 2.13, public modules had private names too, which are now only in `tf_keras.src`.
    """
    private = list(KERAS_PRIVATE)
    if is_from_before_src:
        private += KERAS_ONCE_WHOLE
    below_src = {name: name for name in private} | KERAS_MOVES
    moved = {"keras": "tf_keras"}
    for old, new in below_src.items():
        moved[f"keras.{old}"] = f"tf_keras.src.{new}"
    return moved


def shows_keras_2(files: Mapping[str, str]) -> bool:
    """Whether a package's code uses a part of Keras 2 that has gone.

    One that does so only under a condition, and uses parts of Keras 3 too, is written for both.
    """
    names: set[str] = set()
    for path, text in files.items():
        if not is_code_of_package(path) or "keras" not in text:
            continue
        if any(map(_ONLY_IN_KERAS_2.match, imported_at_top(text))):
            return True
        names.update(_names_in(text))
    has_keras_2 = any(map(_ONLY_IN_KERAS_2.match, names))
    return has_keras_2 and not any(map(_ONLY_IN_KERAS_3.match, names))


def uses_keras_2(files: Mapping[str, str]) -> bool:
    """Whether mended files need tf-keras."""
    if has_notice(files):
        return True
    for text in files.values():
        for name in _names_in(text):
            if name.partition(".")[0] == "tf_keras":
                return True
    return False


def has_notice(files: Mapping[str, str]) -> bool:
    """Whether some module has the warning, added by `notices`, that it needs Keras 2."""
    return any(_NOTICE in text.replace("\r\n", "\n") for text in files.values())


def notices(files: Mapping[str, str]) -> dict[str, str]:
    """Return the new text of the top module of each package that uses tf.keras, by path.

    That text warns on import unless Keras 2 is switched on.
    """
    changed = {}
    for path, text in files.items():
        top = _top_of(path, files)
        if top in changed or SWITCH in files[top] or not is_code_of_package(path):
            continue
        if any(map(_THROUGH_TENSORFLOW.match, _names_in(text))):
            module = Module(files[top])
            module.insert_at_top(_NOTICE)
            changed[top] = module.edited()
    return changed


def with_requirement(setup_script: str) -> str:
    """Add tf-keras to a setup.py's `install_requires`, where that is a literal list."""
    if "tf-keras" in setup_script:
        return setup_script
    module = Module(setup_script)
    given = []
    for node in ast.walk(module.tree):
        if isinstance(node, ast.keyword) and node.arg == "install_requires":
            given.append(node.value)
    variables = {value.id for value in given if isinstance(value, ast.Name)}
    for node in ast.walk(module.tree):
        match node:
            case ast.Assign([ast.Name(name)], value) if name in variables:
                given.append(value)
    for value in given:
        if isinstance(value, ast.List):
            module.replace(value, module.source_of(value).replace("[", '["tf-keras", ', 1))
    return module.edited()


def _names_in(text: str) -> Iterator[str]:
    """Yield what a module imports, and each whole name that it reaches through an import."""
    if "keras" not in text:
        return
    module = Module(text)
    aliases = module.aliases()
    yield from imported_names(ast.walk(module.tree))
    for _, (local, *attributes) in module.dotted_names():
        if local in aliases:
            yield ".".join([aliases[local].meaning, *attributes])


def _top_of(path: str, files: Mapping[str, str]) -> str:
    """Return the __init__.py of the outermost package around a module, or else the module."""
    top, folder = path, posixpath.dirname(path)
    while folder:
        if f"{folder}/__init__.py" in files:
            top = f"{folder}/__init__.py"
        folder = posixpath.dirname(folder)
    return top
