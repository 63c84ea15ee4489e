"""The faults that stop TensorFlow's import in one environment, kept until a file changes."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from abicheck import cache
from abicheck.cache.entry import CacheEntry
from abicheck.imports.faults import Fault
from abicheck.inputs.environment import Environment

_VARIABLES = (
    "KERAS_BACKEND",
    "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION",
    "TEMPORARILY_DISABLE_PROTOBUF_VERSION_CHECK",
)


def import_faults(environment: Environment, roots: Sequence[str]) -> list[Fault]:
    """List what stops the import of these modules. May raise `Unreadable`."""
    key = [environment.sites, roots, [os.environ.get(name) for name in _VARIABLES]]
    # Installing a package changes the names in its folder, and so starts a new list of files.
    entry = CacheEntry("profiles", "imports", [key, _state_of(map(str, environment.sites))])
    found: dict[str, object] = {}

    def simulate(what: str) -> object:
        from abicheck.imports.modules import Modules
        from abicheck.imports.simulation import Simulation

        if not found:
            modules = Modules(environment.sites, environment.python_version)
            found["faults"] = Simulation(modules).faults(roots)
            found["paths"] = sorted(modules.paths_read)
        return found[what]

    paths = entry.get_or_compute("paths", lambda: simulate("paths"))
    rows = entry.get_or_compute(f"faults-{_state_of(paths)}", lambda: simulate("faults"))
    return [Fault._make([*row[:-1], tuple(row[-1])]) for row in rows]


def _state_of(paths: Iterable[str]) -> str:
    states: list[object] = []
    for path in paths:
        with suppress(OSError):
            if os.path.isdir(path):  # whose time changes with its __pycache__
                states.append([path, sorted(set(os.listdir(path)) - {"__pycache__"})])
            else:
                status = os.stat(path)
                states.append([path, status.st_size, status.st_mtime_ns])
    return cache.digest(states)[:32]
