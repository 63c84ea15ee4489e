"""What an artifact's files say of the TensorFlow that it needs, with none at hand."""

from collections.abc import Sequence

from abicheck.abi import names
from abicheck.analysis import built_for
from abicheck.analysis.built_for import InferredReleases
from abicheck.library.info import LibraryInfo
from abicheck.tensorflow.declared_range import DeclaredRange


def origin_alone(libraries: Sequence[LibraryInfo], declared: DeclaredRange) -> InferredReleases:
    """It tells which TensorFlows are worth a check, and is no verdict."""
    users = [x for x in libraries if x.uses_tensorflow and not x.is_copy_of_tensorflow]
    own = [x.binary for x in libraries if x.binary.is_readable and not x.is_copy_of_tensorflow]
    wanted = {name for library in users for name in library.api_imports}
    imports = {name for name in wanted if all(x.definition(name) is None for x in own)}
    cxx = [library for library in users if any(map(names.is_tf_symbol, library.api_imports))]
    comparable_with_table = users[0].comparable_with_table(imports) if users else []
    clues = built_for.own_clues(users, cxx, imports)
    return built_for.weigh(
        clues, [], imports, declared, built_for.exporting_all(comparable_with_table)
    )
