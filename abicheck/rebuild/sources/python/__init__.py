"""Mends the Python half of a package for a newer TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass

from abicheck.db import python_renames
from abicheck.platforms.target import numbers
from abicheck.rebuild.sources.python import generated, keras, version_checks
from abicheck.rebuild.sources.python.op_list import without_op_list
from abicheck.rebuild.sources.python.refused_options import with_accepted_options
from abicheck.rebuild.sources.python.renaming import BUILTINS, with_renames
from abicheck.rebuild.sources.python.shape_functions import without_register_shape
from abicheck.rebuild.sources.python.subpackages import with_subpackages
from abicheck.tensorflow.host import Host

_FIRST_WITH_PROTOBUF_3_20 = 12


@dataclass(frozen=True)
class PythonMending:
    """The edits that a package's Python files need to run with a TensorFlow."""

    host: Host
    made_for: str = ""  # the version of TensorFlow, as far as the package's release shows

    def changes(self, files: Mapping[str, str]) -> dict[str, str]:
        """Return the new text of each module that changes, by its path.

        `files` has a project's modules, and may have its `SETTINGS_OF_SETUP`. Mending the result
        again changes nothing.
        """
        modules = {path: text for path, text in files.items() if path.endswith(".py")}
        needs_keras_2 = self._needs_keras_2(modules)
        moves = self._moves()
        if needs_keras_2:
            moves |= keras.moves(self._is_from_before(python_renames.FIRST_WITH_KERAS_SRC))
        mended = {path: self._mended(path, text, moves) for path, text in modules.items()}
        if "setup.py" in mended:
            mended["setup.py"] = with_subpackages(with_accepted_options(mended["setup.py"]), files)
        if needs_keras_2:
            mended |= keras.notices(mended)
            if "setup.py" in mended and keras.uses_keras_2(mended):
                mended["setup.py"] = keras.with_requirement(mended["setup.py"])
        return {path: text for path, text in mended.items() if text != files[path]}

    def _needs_keras_2(self, modules: Mapping[str, str]) -> bool:
        """Whether the package is written for Keras 2, and TensorFlow has Keras 3."""
        if not self.host.is_at_least(python_renames.FIRST_WITH_KERAS_3):
            return False
        is_old = self._is_from_before(python_renames.FIRST_WITH_KERAS_3)
        return is_old or keras.shows_keras_2(modules)

    def _is_from_before(self, minor: int) -> bool:
        """Whether the package is known to be made for a TensorFlow before 2.`minor`."""
        return bool(self.made_for) and numbers(self.made_for) < [2, minor]

    def _moves(self) -> dict[str, str]:
        """Map the old dotted names of NumPy and TensorFlow to those that the host has."""
        moves = {f"numpy.{old}": f"numpy.{new}" for old, new in python_renames.NUMPY_NAMES.items()}
        moves |= {f"numpy.{name}": BUILTINS + name for name in python_renames.NUMPY_BUILTINS}
        for move in python_renames.TENSORFLOW_MOVES:
            if self.host.is_at_least(move.since):
                moves[move.old] = move.new
        return moves

    def _mended(self, path: str, text: str, moves: Mapping[str, str]) -> str:
        """Return one module's text, regenerated or with its checks and names brought up to date."""
        if path.endswith("_pb2.py"):
            if self.host.is_at_least(_FIRST_WITH_PROTOBUF_3_20):
                return generated.regenerated(text)
            return text
        if "version" in text.lower():
            text = version_checks.admitting(text, self.host.version)
        if "RegisterShape" in text:
            text = without_register_shape(text)
        if "OP_LIST" in text:
            text = without_op_list(text)
        return with_renames(text, moves)
