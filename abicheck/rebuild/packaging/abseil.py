"""TensorFlow ships all of abseil's headers, but exports only the parts that it uses itself."""

import re
from collections.abc import Sequence
from pathlib import Path

from abicheck.binary.formats import read_binary
from abicheck.binary.model import Binary
from abicheck.compilers.conda import Conda
from abicheck.errors import AbicheckError
from abicheck.tensorflow.host import Host

_RELEASE = re.compile(r"_Z[A-Z]+4absl12lts_(\d{8})")


def missing_parts(
    library: Binary, siblings: Sequence[Binary], host: Host, conda: Conda
) -> list[Path]:
    """The libraries of conda-forge's abseil, in the same release, that define what it lacks."""
    needed = library.linkage.needed
    # conda's TensorFlow brings in a shared abseil, and a second would have a state of its own.
    if any(name.startswith("libabsl") for name in (*needed, *host.framework.linkage.needed)):
        return []
    in_reach = [x for x in host.libraries if host.is_global or x.name in needed]
    lacking = {
        symbol.name: match[1]
        for symbol in library.symbols.imports
        if (match := _RELEASE.match(symbol.name))
        and not symbol.weak
        and all(each.definition(symbol.name) is None for each in in_reach)
        and all(each.definition(symbol.name) is None for each in siblings)
    }
    parts = []
    for release in sorted(set(lacking.values())):
        try:
            folder = conda.provide(f"libabseil={release}", machine=host.machine) / "lib"
        except AbicheckError as error:  # the check will name the symbols
            conda.announce(f"{host} lacks a part of abseil: {error}")
            continue
        for file in sorted(folder.glob("libabsl_*.so")):
            part = read_binary(file)
            if any(part.definition(name) is not None for name in lacking):
                parts.append(folder / part.linkage.soname)
    return parts
