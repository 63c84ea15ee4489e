"""The variables and programs that a project's own build finds around it."""

import os
import re
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

from abicheck import cache
from abicheck.rebuild.toolchain.toolchain import Toolchain
from abicheck.rebuild.toolchain.wrappers_folder import CompilerWrappers

# They would bring this machine's headers, libraries or compilers into the build, or let it install
# into the user's own folders.
_NOT_INHERITED = re.compile(
    r"C(PLUS)?_INCLUDE_PATH|CPATH|LIBRARY_PATH|CUDA_?(HOME|PATH|ROOT|CXX)|PYTHONHOME"
    r"|PIP_(TARGET|PREFIX|USER|ROOT|PYTHON)|UV_(PYTHON|SYSTEM_PYTHON|PROJECT_ENVIRONMENT)|CONDA_PREFIX"
)
_GPU_OPTION = r"\w*(?:CUDA|GPU)"
_MAKE_SWITCH = re.compile(rf"(?m)^({_GPU_OPTION})\s*[?:]?=\s*(1|true|ON|yes)\s*$")
_CMAKE_SWITCH = re.compile(rf'(?i:option)\(\s*({_GPU_OPTION})\s+"[^"]*"\s+(ON)\s*\)')
_OFF = {"1": "0", "true": "false", "ON": "OFF", "yes": "no"}


class CudaUse(Enum):
    """How much of CUDA a project's build is given."""

    NONE = auto()
    NVCC = auto()  # for a build that calls it whatever its options. GPU code stays turned off.
    ALL = auto()


def inherited() -> dict[str, str]:
    """Return this process's environment, less what would lead a build to this machine's files."""
    return {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}


def gpu_switches_off(build_file: str) -> list[str]:
    """Return NAME=VALUE for each GPU option that a Makefile or CMakeLists.txt has on by default."""
    found = [*_MAKE_SWITCH.findall(build_file), *_CMAKE_SWITCH.findall(build_file)]
    switches = []
    for name, value in found:
        if not re.search("NO(_|CUDA|GPU)|WITHOUT|DISABLE|SKIP", name):
            switches.append(f"{name}={_OFF[value]}")
    return switches


def variables(
    toolchain: Toolchain, programs: list[Path], cuda: CudaUse, scratch: Path
) -> dict[str, str]:
    """Return a build's environment variables, and write CMake's toolchain file into `scratch`.

    `programs` are folders that go on PATH, after the compilers and before this machine's.
    """
    wrappers = CompilerWrappers(toolchain)
    path = [wrappers.bin, *programs]
    if not toolchain.compiler.is_cross:
        path += [prefix / "bin" for prefix in toolchain.prefixes]
    path += _without_nvcc(scratch / "path")
    cmake = scratch / "toolchain.cmake"
    cmake.write_text("".join(_cmake_settings(toolchain, cuda)))
    roots = [folder.parent for folder in toolchain.package_folders]
    found = inherited() | toolchain.sdk.environment()
    found |= {
        "PATH": os.pathsep.join(map(str, path)),
        "CC": "gcc",
        "CXX": "g++",
        "AR": "ar",
        "LDSHARED": "gcc -shared",
        "LDCXXSHARED": "g++ -shared",
        "CMAKE_TOOLCHAIN_FILE": str(cmake),
        "CMAKE_PREFIX_PATH": os.pathsep.join(map(str, roots)),
        "PKG_CONFIG_LIBDIR": os.pathsep.join(f"{root}/lib/pkgconfig" for root in roots),
    }
    if cuda is not CudaUse.NONE:
        found["CUDACXX"] = str(wrappers.bin / "nvcc")
    if cuda is CudaUse.ALL:
        home = str(wrappers.folder)
        found |= {"CUDA_HOME": home, "CUDA_PATH": home, "TF_NEED_CUDA": "1"}
    return found


def _cmake_settings(toolchain: Toolchain, cuda: CudaUse) -> Iterator[str]:
    """Yield the lines of CMake's toolchain file, which hide CUDA or set up a cross build."""
    if cuda is CudaUse.NONE:
        yield "set(CMAKE_CUDA_COMPILER NOTFOUND)\n"
    if cuda is not CudaUse.ALL:
        yield "set(CMAKE_DISABLE_FIND_PACKAGE_CUDA ON)\n"
        yield "set(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit ON)\n"
    if toolchain.compiler.is_cross:
        yield "set(CMAKE_SYSTEM_NAME Linux)\n"
        yield f"set(CMAKE_SYSTEM_PROCESSOR {toolchain.compiler.machine})\n"


def _without_nvcc(links: Path) -> Iterator[Path]:
    """Yield the folders on PATH, with nvcc hidden.

    A folder that has an nvcc gives way to one below `links`, with links to its other programs.
    """
    cache.remove(links)
    for number, folder in enumerate(map(Path, os.get_exec_path())):
        if not os.path.exists(folder / "nvcc"):
            yield folder
            continue
        (links / str(number)).mkdir(parents=True)
        for name in set(os.listdir(folder)) - {"nvcc"}:
            (links / str(number) / name).symlink_to(folder.absolute() / name)
        yield links / str(number)
