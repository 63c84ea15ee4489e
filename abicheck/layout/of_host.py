"""The class layouts of a host: shipped for known headers, and otherwise computed once."""

import shlex
from functools import partial
from typing import TYPE_CHECKING

from abicheck.cache.entry import CacheEntry
from abicheck.db.releases import releases
from abicheck.errors import Unreadable, UnreadableForNow
from abicheck.layout.model import ComputedLayouts, Layouts, LayoutTable, known_layouts
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.op_headers import read_closure
from abicheck.util import progress
from abicheck.util.table_file import Contents

if TYPE_CHECKING:
    from abicheck.compilers.compiler import Compiler


def has_known_layouts(host: Host) -> bool:
    """Whether the host has a known release's classes. The patches of a release share theirs."""
    is_release = host.is_published and releases().of_minor(host.minor)
    return bool(is_release or known_layouts().of_digest(host.header_digest))


def layouts_of(host: Host) -> Layouts:
    if not host.header_digest:
        raise Unreadable("this TensorFlow has no headers to say how its classes are laid out")
    if known := known_layouts().of_digest(host.header_digest):
        return known
    entry = CacheEntry("profiles", "layouts", [host.header_digest, _flags(host)])
    entry.compute("layouts", partial(_with_any_compiler, host))
    return Layouts(entry["layouts"], 0)


def _with_any_compiler(host: Host) -> Contents:
    from abicheck.cache import folders
    from abicheck.compilers.compiler import CONFIGS, Compiler

    compiler = next((c for c in map(Compiler, CONFIGS) if folders.is_ready(c.prefix)), None)
    if not compiler:
        command = shlex.join(["abicheck", "toolchain", "--tf", host.source.argument()])
        raise UnreadableForNow(
            "this TensorFlow's headers are not a known release's, so its class layouts need a "
            f"compiler. To get one, on x86-64: {command}"
        )
    return LayoutTable.contents({host.header_digest: compute_for(host, compiler)}, {})


def compute_for(host: Host, compiler: "Compiler") -> ComputedLayouts:
    from abicheck.layout.compute import compute

    closure = host.source.read(read_closure)
    with progress.task(f"Computing the class layouts of {host}"):
        return compute(closure, compiler, _flags(host), lambda name: bool(host.exporter(name)))


def _flags(host: Host) -> list[str]:
    return host.profile.abi_flags(is_gcc=False) + [
        f"-idirafter{d}" for d in host.profile.include_folders
    ]
