"""Tells from a project's files what its toolchain needs besides the compiler."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from abicheck.compilers.compiler import Compiler
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.file_kinds import is_cxx
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.rebuild.toolchain.cuda import cuda_for, why_no_cuda
from abicheck.rebuild.toolchain.sdk import Sdk
from abicheck.rebuild.toolchain.toolchain import Extras, Toolchain
from abicheck.tensorflow.host import Host


def uses_openmp(tree: SourceTree, is_build_file: Callable[[Path], bool]) -> bool:
    in_sources = tree.mentions(r"#\s*(pragma\s+omp\b|include\s*[<\"]omp\.h)", is_cxx)
    return in_sources or tree.mentions("-fopenmp|OpenMP", is_build_file)


def could_use_gpu(tree: SourceTree, host: Host, request: Request) -> bool:
    """Whether to build the CUDA sources of a project that can also do without them."""
    if request.cuda is not None or not tree.has_cuda:
        return bool(request.cuda)
    has_gpu = host.profile.accelerator == "cuda"
    if has_gpu and (obstacle := why_no_cuda(host)):
        request.conda.announce(f"Building without CUDA: {obstacle}.")
        return False
    return has_gpu or bool(request.gpu_architectures)


def toolchain_for(
    host: Host, request: Request, openmp: bool, cuda: bool, sdk: Sdk | None = None
) -> Toolchain:
    gpu = cuda_for(host, request.gpu_architectures) if cuda else None
    compiler = Compiler(request.config, host.profile.stdlib, host.machine)
    return Toolchain(host, compiler, Extras(request.packages, openmp, gpu, request.compiler), sdk)


def override_notices(toolchain: Toolchain, host: Host, flags: Iterable[str]) -> Iterator[str]:
    for theirs, ours in toolchain.overridden(flags).items():
        yield f"To match {host}, {ours} overrides the project's {theirs}."
