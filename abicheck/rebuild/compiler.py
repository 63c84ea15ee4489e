"""The compilers, sysroot and C++ runtime of one manylinux config."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from abicheck import manylinux, progress
from abicheck.config import require_known
from abicheck.errors import AbicheckError
from abicheck.rebuild import folders
from abicheck.rebuild.conda import Conda
from abicheck.rebuild.libstdcxx import make_hybrid
from abicheck.tf.profile import Profile

CONFIGS = {"manylinux2014": 17, "manylinux_2_28": 28}  # glibc's minor version
_CLANG, _GCC = "18.1.8", "12.4.0"
_OTHER_PINS = ("binutils_impl_linux-64=2.46.1", "libstdcxx=16.2.0")
_TARGET = "x86_64-conda-linux-gnu"
_RECIPE = 1  # raise this when what `_make` adds to the packages changes


def tensorflow_flags(tf: Profile) -> list[str]:
    """What must match TensorFlow, whatever the project asks for."""
    abi, alignment = "_GLIBCXX_USE_CXX11_ABI", "EIGEN_MAX_ALIGN_BYTES"
    flags = [f"-std=c++{tf.traits.cxx_standard}", "-U_GLIBCXX_DEBUG"]
    flags += [f"-U{abi}", f"-D{abi}={int(tf.traits.cxx11_abi)}"]
    flags += [f"-U{alignment}", f"-D{alignment}={tf.texts.alignment}"]
    flags += ["-UNDEBUG" if tf.traits.has_debug_checks else "-DNDEBUG"]
    if not uses_gcc(tf):
        flags.append(f"-fclang-abi-compat={18 if tf.traits.clang18_mangling else 17}")
    return flags


def uses_gcc(tf: Profile) -> bool:
    """Only Clang has both manglings, but only GCC shares a type's address with TensorFlow."""
    return bool(tf.texts.types_by_address)


@dataclass(frozen=True)
class Compiler:
    config: str

    def __post_init__(self) -> None:
        require_known("config", self.config, CONFIGS)

    @property
    def specs(self) -> list[str]:
        sysroot = f"sysroot_linux-64=2.{CONFIGS[self.config]}"
        return [f"clang={_CLANG}", f"gxx_impl_linux-64={_GCC}", sysroot, *_OTHER_PINS]

    @property
    def prefix(self) -> Path:
        return folders.keyed("toolchains", self.config, [self.specs, _RECIPE])

    def provision(self, conda: Conda) -> None:
        def make(prefix: Path) -> None:
            conda.install(f"the {self.config} compiler", self.specs, prefix)
            with progress.task("Preparing the C++ runtime"):
                self._make_runtime()

        folders.ensure(self.prefix, make)

    def settings(self, tf: Profile) -> dict[str, object]:
        prefix = self.prefix
        if uses_gcc(tf):
            name, program = f"GCC {_GCC}", f"{self._binutils}gcc"
            compiling, linking = (
                ["-fno-canonical-system-headers"],
                [f"-specs={self._runtime}/specs"],
            )
        else:
            name, program = f"Clang {_CLANG}", f"{prefix}/bin/clang-{_CLANG.partition('.')[0]}"
            compiling = ["--no-default-config", f"--target={_TARGET}"]
            compiling += [f"--sysroot={prefix}/{_TARGET}/sysroot", f"--gcc-install-dir={self._gcc}"]
            linking = [*compiling, f"--ld-path={self._binutils}ld"]
        return {
            "config": self.config,
            "prefix": str(prefix),
            "binutils": self._binutils,
            "compiler": program,
            "compiler_name": name,
            "compiler_kind": name.split()[0].lower(),
            "compile_flags": compiling,
            "link_flags": [*linking, f"-L{self._runtime}"],
            "tensorflow_flags": tensorflow_flags(tf),
        }

    def run(self, tool: str, *arguments: str, folder: Path | None = None) -> None:
        command = [f"{self._binutils}{tool}", *arguments]
        done = subprocess.run(command, cwd=folder or self._runtime, capture_output=True, text=True)
        if done.returncode:
            raise AbicheckError(f"could not prepare the toolchain: {done.stderr.strip()}")

    @property
    def _binutils(self) -> str:
        return f"{self.prefix}/bin/{_TARGET}-"

    @property
    def _gcc(self) -> Path:
        return self.prefix / "lib/gcc" / _TARGET / _GCC

    @property
    def _runtime(self) -> Path:
        return self.prefix / "abicheck-runtime"

    def _make_runtime(self) -> None:
        def find(pattern: str) -> Path:
            return next(
                f for d in (self._gcc, self.prefix / _TARGET / "lib") for f in d.glob(pattern)
            )

        self._runtime.mkdir()
        policy = manylinux.policy(CONFIGS[self.config], "x86_64")
        other = self.prefix / "lib/libstdc++.so.6"
        make_hybrid(
            find("libstdc++.so.6.*[0-9]"),
            find("libstdc++.a"),
            other,
            policy,
            self._runtime,
            self.run,
        )
        # conda's GCC adds its own lib folder to every RPATH. Override that one spec.
        link = (self._gcc / "specs").read_text().partition("*link_command:")[2].partition("\n\n")[0]
        link = re.sub(r"%\{!static:-rpath [^}]*\}", "", link)
        (self._runtime / "specs").write_text(f"*link_command:{link}\n\n")
