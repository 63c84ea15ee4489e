"""Tells from a project's files what its toolchain needs besides the compiler."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from abicheck.compilers.compiler import Compiler
from abicheck.rebuild.backends.bazel.starlark import is_starlark
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.file_kinds import is_cxx
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.rebuild.toolchain.cuda import cuda_for, why_no_cuda
from abicheck.rebuild.toolchain.sdk import Sdk
from abicheck.rebuild.toolchain.toolchain import Extras, Toolchain
from abicheck.rebuild.toolchain.wrapper import ABOVE_BASELINE
from abicheck.tensorflow.host import Host


def uses_openmp(tree: SourceTree, is_build_file: Callable[[Path], bool]) -> bool:
    """Whether a project's sources use OpenMP, or its build files ask for it."""
    in_sources = tree.mentions(r"#\s*(pragma\s+omp\b|include\s*[<\"]omp\.h)", is_cxx)
    return in_sources or tree.mentions("-fopenmp|OpenMP", is_build_file)


def could_use_gpu(tree: SourceTree, host: Host, request: Request) -> bool:
    """Whether to build the CUDA sources of a project that can also do without them."""
    if request.cuda is not None or not tree.has_cuda:
        return bool(request.cuda)
    has_gpu = host.profile.accelerator == "cuda"
    if has_gpu and (obstacle := why_no_cuda(host)):
        request.announce(f"Building without CUDA: {obstacle}.")
        return False
    if has_gpu and not request.gpu_architectures:
        request.announce("Building its GPU kernels too. --no-cuda is several times quicker.")
    return has_gpu or bool(request.gpu_architectures)


def asks_for_a_processor(tree: SourceTree, request: Request) -> bool:
    """Whether a workspace or the user may give Bazel a flag such as -march=native."""
    files = tree.texts(lambda path: is_starlark(path) or "bazelrc" in path.name)
    texts = [text for _, text in files]
    flags = re.findall(r"-m[\w=.-]+", " ".join([*texts, *request.bazel.arguments]))
    return any(map(ABOVE_BASELINE.fullmatch, flags))


def toolchain_for(
    host: Host, request: Request, openmp: bool, cuda: bool, may_lower: bool, sdk: Sdk | None = None
) -> Toolchain:
    """Return the toolchain that builds for `host`, with OpenMP and CUDA if they are asked for.

    `may_lower` lets it replace flags such as -march=native with TensorFlow's baseline.
    """
    gpu = cuda_for(host, request.gpu_architectures) if cuda else None
    compiler = Compiler(request.config, host.profile.stdlib, host.machine)
    lowers = may_lower and not (request.keeps_cpu_flags or compiler.is_cross)
    extras = Extras(request.packages, openmp, gpu, request.compiler, lowers)
    return Toolchain(host, compiler, extras, sdk)


def override_notices(
    toolchain: Toolchain, host: Host, request: Request, flags: Sequence[str]
) -> Iterator[str]:
    """Yield messages that name the project's compiler flags that the toolchain overrides."""
    if not request.release:  # one who mends a release cannot change its build
        for theirs, ours in toolchain.overridden(flags).items():
            yield f"To match {host}, {ours} overrides the project's {theirs}."
    lowered = " ".join(dict.fromkeys(filter(ABOVE_BASELINE.fullmatch, flags)))
    if lowered and toolchain.extras.lowers_processor:
        yield (
            f"So that older processors can run it, -mavx replaces the project's {lowered} where it "
            "can. --keep-cpu-flags prevents that."
        )
