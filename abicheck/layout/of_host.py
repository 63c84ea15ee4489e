"""The class layouts of a host: shipped for known headers, and otherwise computed once."""

import os
import shlex
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from abicheck.abi.build_profile import LIBCXX
from abicheck.cache.entry import CacheEntry
from abicheck.db.releases import releases
from abicheck.errors import AbicheckError, Unreadable, UnreadableForNow
from abicheck.layout.model import ComputedLayouts, Layouts, LayoutTable, known_layouts
from abicheck.tensorflow.files import Installer
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.op_headers import read_closure
from abicheck.urls import Url
from abicheck.util import progress
from abicheck.util.table_file import Contents

if TYPE_CHECKING:
    from abicheck.compilers.compiler import Compiler


NO_COMPILER = "ABICHECK_NO_COMPILER"


def key_of(host: Host) -> str:
    """Return what a host's layouts are listed under. The same headers differ with libc++."""
    return host.header_digest + f" {LIBCXX}" * (host.profile.stdlib == LIBCXX)


def has_known_layouts(host: Host) -> bool:
    """Whether the host has a known release's classes. The patches of a release share theirs."""
    is_release = host.is_published and releases().of_minor(host.minor)
    return bool(is_release or known_layouts().of_digest(key_of(host)))


def layouts_of(host: Host) -> Layouts:
    if not host.header_digest:
        raise Unreadable("this TensorFlow has no headers to say how its classes are laid out")
    if known := known_layouts().of_digest(key_of(host)):
        return known
    entry = CacheEntry("profiles", "layouts", [key_of(host), _flags(host)])
    entry.compute("layouts", partial(_with_any_compiler, host))
    return Layouts(entry["layouts"], 0)


def _with_any_compiler(host: Host) -> Contents:
    """Fetch a compiler only for a wheel, which should be checked as well as the known ones."""
    from abicheck.compilers import conda
    from abicheck.compilers.compiler import CONFIGS, Compiler

    compilers = [Compiler(config, host.profile.stdlib) for config in CONFIGS]
    compiler = next((each for each in compilers if each.is_ready), compilers[0])
    is_wheel = host.installer is Installer.PIP and not os.environ.get(NO_COMPILER)
    if is_wheel and not compiler.is_ready:
        with suppress(AbicheckError):
            conda.require_supported_machine()
            compiler.provision(
                conda.Conda(Url(os.environ.get("ABICHECK_CHANNEL") or conda.CHANNEL))
            )
    if not compiler.is_ready:
        command = shlex.join(["abicheck", "toolchain", "--tf", host.source.argument()])
        raise UnreadableForNow(
            "this TensorFlow's headers are not a known release's, so its class layouts need a "
            f"compiler. To get one, on x86-64: {command}"
        )
    return LayoutTable.contents({key_of(host): compute_for(host, compiler)}, {})


def compute_for(host: Host, compiler: "Compiler") -> ComputedLayouts:
    from abicheck.layout.compute import compute

    closure = host.source.read(partial(read_closure, folders=host.external_includes))
    with progress.task(f"Computing the class layouts of {host}"):
        return compute(closure, compiler, _flags(host), lambda name: bool(host.exporter(name)))


def _flags(host: Host) -> list[str]:
    folders = (*host.external_includes, *host.profile.include_folders)
    return host.profile.abi_flags(is_gcc=False) + [f"-idirafter{folder}" for folder in folders]
