"""The layouts of a host whose headers are not in the shipped table: computed once, and cached."""

import shlex
from contextlib import suppress

from abicheck import __version__, cache
from abicheck.cache import folders
from abicheck.compilers.compiler import CONFIGS, Compiler
from abicheck.errors import Unreadable
from abicheck.layout.compute import compute
from abicheck.layout.model import ComputedLayouts, Layouts, LayoutTable
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.op_headers import read_closure
from abicheck.util import progress
from abicheck.util.table_file import DamagedTableFile, TableFile


def computed_layouts(host: Host) -> Layouts:
    digest = host.header_digest
    if not digest:
        raise Unreadable("this TensorFlow has no headers to say how its classes are laid out")
    file = cache.keyed("profiles", "layouts", [__version__, digest, _flags(host)])
    with suppress(OSError, DamagedTableFile):
        if layouts := LayoutTable(TableFile(file.read_bytes())).of_digest(digest):
            return layouts
    compiler = next((c for c in map(Compiler, CONFIGS) if folders.is_ready(c.prefix)), None)
    if not compiler:
        command = shlex.join(["abicheck", "toolchain", "--tf", host.source.argument()])
        raise Unreadable(
            "this TensorFlow's headers are not a known release's, so its class layouts need a "
            f"compiler. To get one, on x86-64: {command}"
        )
    content = LayoutTable.pack({digest: compute_for(host, compiler)}, {})
    cache.store(file, content)
    return Layouts(TableFile(content), 0)


def compute_for(host: Host, compiler: Compiler) -> ComputedLayouts:
    closure = host.source.read(read_closure)
    with progress.task(f"Computing the class layouts of {host}"):
        return compute(closure, compiler, _flags(host), lambda name: bool(host.exporter(name)))


def _flags(host: Host) -> list[str]:
    return host.compile_flags(is_gcc=False) + [f"-idirafter{d}" for d in host.other_includes]
