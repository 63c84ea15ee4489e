"""The work of `abicheck toolchain`."""

import shlex
from pathlib import Path

from abicheck.compilers.compiler import Compiler
from abicheck.compilers.conda import Conda
from abicheck.rebuild.backends.bazel import modules
from abicheck.rebuild.backends.bazel.repositories import Repositories, abicheck_program
from abicheck.rebuild.backends.bazel.server import BazelInstallation
from abicheck.rebuild.toolchain.toolchain import Toolchain
from abicheck.tensorflow.host import Host
from abicheck.util.writing import write_whole


def prepare_toolchain(host: Host, config: str, conda: Conda, with_bazel: bool) -> Path:
    """The folder of repositories, for a workspace that runs Bazel itself."""
    repositories = Repositories(
        host, Toolchain(host, Compiler(config, host.profile.stdlib, host.machine))
    )
    repositories.provision(conda)
    _prepare_offline_modules(repositories.folder)
    if with_bazel:
        bazel = BazelInstallation()
        bazel.provision(conda)
        variables = {
            "ABICHECK": abicheck_program(),
            "ABICHECK_TF": host.source.argument(),
            "BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN": "1",
        }
        bazel.write_launcher(repositories.folder / "bazel", variables)
    return repositories.folder


def _prepare_offline_modules(folder: Path) -> None:
    options = folder / "offline.bazelrc"
    if not options.exists():
        for name in modules.BAZELS_OWN:
            modules.make_module(folder / name, name, ["platforms"])
        flags = (shlex.quote(f"--override_module={n}={folder / n}") for n in modules.BAZELS_OWN)
        write_whole(options, "".join(f"common {flag}\n" for flag in flags).encode())
