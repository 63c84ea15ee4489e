"""The compilers, sysroot and C++ runtime of one manylinux config."""

import re
import subprocess
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from abicheck import cache
from abicheck.abi.build_profile import LIBCXX, LIBSTDCXX
from abicheck.cache import folders
from abicheck.compilers import libcxx, libstdcxx
from abicheck.compilers.conda import NATIVE, PLATFORMS, Conda, prefix_of
from abicheck.errors import AbicheckError, require_known
from abicheck.loader.glibc import manylinux
from abicheck.util import progress

CONFIGS = {"manylinux2014": 17, "manylinux_2_28": 28}  # glibc's minor version
_CLANG, _OTHER_RUNTIME = "18.1.8", "libstdcxx=16.2.0"
_GCC = {NATIVE: "12.4.0", "aarch64": "14.3.0"}
_BINUTILS = {NATIVE: "2.46.1", "aarch64": "2.45.1"}
_LIBCXX_CLANG = "22.1.5"
_LIBCXX_SPECS = (f"clang-22={_LIBCXX_CLANG}", "libcxx-devel=22.1.2")
# The code that adds the C++ runtime to the packages, so that a change in it makes them anew
_RECIPE = [Path(file).read_text() for file in (__file__, libstdcxx.__file__)]


class Driver(NamedTuple):
    """One compiler, with the flags that make it use the config's sysroot and runtime."""

    name: str
    version: str
    program: str
    compile_flags: list[str]
    link_flags: list[str]


@dataclass(frozen=True)
class Compiler:
    """Clang, GCC, binutils and a C++ runtime for one manylinux config and machine."""

    config: str
    stdlib: str = LIBSTDCXX
    machine: str = NATIVE  # that its output is for

    def __post_init__(self) -> None:
        require_known("config", self.config, CONFIGS)
        if self.machine not in PLATFORMS:
            raise AbicheckError(f"rebuild makes Linux libraries, and none for {self.machine}")
        if self.is_cross and self.stdlib == LIBCXX:
            raise AbicheckError(
                f"this TensorFlow is built with libc++, which conda-forge lacks for {self.machine}"
            )

    @property
    def is_cross(self) -> bool:
        """Whether the output is for another machine than the one that builds."""
        return self.machine != NATIVE

    @property
    def target(self) -> str:
        """The target triple, such as x86_64-conda-linux-gnu."""
        return f"{self.machine}-conda-linux-gnu"

    @property
    def specs(self) -> list[str]:
        """The pinned conda-forge packages that make up the compiler."""
        platform = PLATFORMS[self.machine]
        return [
            f"clang={_CLANG}",
            f"gxx_impl_{platform}={_GCC[self.machine]}",
            f"sysroot_{platform}=2.{CONFIGS[self.config]}",
            f"binutils_impl_{platform}={_BINUTILS[self.machine]}",
            _OTHER_RUNTIME,
        ]

    @property
    def prefix(self) -> Path:
        """The folder in the cache that the compiler's packages are installed into."""
        return cache.keyed("toolchains", self.config, [self.specs, _RECIPE])

    def provision(self, conda: Conda) -> None:
        """Install the compilers and prepare the C++ runtime, unless the cache has them."""

        def install(prefix: Path) -> None:
            conda.install(f"the {self.config} compiler for {self.machine}", self.specs, prefix)
            with progress.task("Preparing the C++ runtime"):
                Compiler(self.config, machine=self.machine)._make_libstdcxx()

        folders.make_once(self.prefix, install)
        if self.stdlib == LIBCXX:
            libraries = conda.provide(*_LIBCXX_SPECS) / "lib"
            driver = self.driver(is_gcc=False)
            compile_c = [driver.program, *driver.compile_flags]
            folders.make_once(
                self._runtime_folder,
                lambda out: libcxx.make_runtime(libraries, compile_c, out, self.run),
            )

    @property
    def is_ready(self) -> bool:
        """Whether the compiler's packages are in the cache, so that none need be downloaded."""
        prefixes = [self.prefix]
        if self.stdlib == LIBCXX:
            prefixes.append(prefix_of(_LIBCXX_SPECS))
        return all(map(folders.is_ready, prefixes))

    def driver(self, is_gcc: bool) -> Driver:
        """Return GCC or Clang, with its flags for this config's sysroot and C++ runtime."""
        runtime = f"-L{self._runtime_folder}"
        if is_gcc:
            linking = [f"-specs={self._runtime_folder}/specs", runtime]
            compiling = ["-fno-canonical-system-headers"]
            return Driver("GCC", _GCC[self.machine], f"{self.binutils}gcc", compiling, linking)
        program = f"{self.prefix}/bin/clang-{_CLANG.partition('.')[0]}"
        compiling = ["--no-default-config", f"--target={self.target}"]
        compiling += [
            f"--sysroot={self.prefix}/{self.target}/sysroot",
            f"--gcc-install-dir={self._gcc_folder}",
        ]
        linking = [*compiling, f"--ld-path={self.binutils}ld", runtime]
        if self.stdlib != LIBCXX:
            return Driver("Clang", _CLANG, program, compiling, linking)
        llvm = prefix_of(_LIBCXX_SPECS)
        compiling.append(f"-ffile-prefix-map={llvm}=/toolchain")
        linking += [f"{self._runtime_folder}/{libcxx.OBJECT}", "-Wl,--gc-sections"]
        return Driver("Clang", _LIBCXX_CLANG, f"{llvm}/bin/clang-22", compiling, linking)

    def openmp(self, is_gcc: bool) -> list[str]:
        """Return the conda-forge packages that -fopenmp needs. GCC comes with its own."""
        if is_gcc:
            return []
        return [f"llvm-openmp={self.driver(is_gcc).version}"]

    def run(self, tool: str, *arguments: str, folder: Path | None = None) -> None:
        """Run one of binutils in `folder` or the runtime's folder, or raise `AbicheckError`."""
        command = [f"{self.binutils}{tool}", *arguments]
        done = subprocess.run(
            command, cwd=folder or self._runtime_folder, capture_output=True, text=True
        )
        if done.returncode:
            raise AbicheckError(f"could not prepare the toolchain: {done.stderr.strip()}")

    @property
    def binutils(self) -> str:
        """The start of the path of each GNU tool, to which a name such as "ld" is added."""
        return f"{self.prefix}/bin/{self.target}-"

    @property
    def library_folder(self) -> Path:
        """The folder with GCC's own shared libraries, such as libgomp."""
        if self.is_cross:
            return self.prefix / self.target / "lib"
        return self.prefix / "lib"

    @property
    def _gcc_folder(self) -> Path:
        """GCC's install folder, which has its specs file and its own libraries."""
        return self.prefix / "lib/gcc" / self.target / _GCC[self.machine]

    @property
    def _runtime_folder(self) -> Path:
        """The folder with the C++ runtime that libraries are linked against."""
        if self.stdlib == LIBCXX:
            recipe = Path(libcxx.__file__).read_text()
            return cache.keyed("toolchains", "libcxx", [self.specs, _LIBCXX_SPECS, recipe])
        return self.prefix / "abicheck-runtime"

    def _make_libstdcxx(self) -> None:
        """Write the hybrid libstdc++, and a specs file that keeps GCC from adding an RPATH."""
        self._runtime_folder.mkdir()
        policy = manylinux.policy(CONFIGS[self.config], self.machine)
        shared = self._find_gcc_library("libstdc++.so.6.*[0-9]")
        static = self._find_gcc_library("libstdc++.a")
        other = self.prefix / "lib/libstdc++.so.6"
        libstdcxx.make_hybrid(shared, static, other, policy, self._runtime_folder, self.run)
        # conda's GCC adds its own lib folder to every RPATH. Override that one spec.
        specs = (self._gcc_folder / "specs").read_text()
        link = specs.partition("*link_command:")[2].partition("\n\n")[0]
        link = re.sub(r"%\{!static:-rpath [^}]*\}", "", link)
        (self._runtime_folder / "specs").write_text(f"*link_command:{link}\n\n")

    def _find_gcc_library(self, pattern: str) -> Path:
        """Return the first of GCC's libraries whose name matches a glob pattern."""
        target_libraries = self.prefix / self.target / "lib"
        return next(chain(self._gcc_folder.glob(pattern), target_libraries.glob(pattern)))
