"""Lays out the Starlark in `toolchains/` as Bazel repositories for one TensorFlow and config."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

from abicheck import cache
from abicheck.facts.stamp import Stamp
from abicheck.rebuild import folders
from abicheck.rebuild.compiler import Compiler, tensorflow_flags
from abicheck.rebuild.conda import Conda
from abicheck.rebuild.sdk import Sdk
from abicheck.tf.profile import Profile

_PACKAGE = Path(__file__).parent.parent
# Inside the package once installed, and beside it in a checkout
STARLARK = next(p for p in (_PACKAGE / "toolchains", _PACKAGE.parent / "toolchains") if p.is_dir())
TOOLCHAIN = "abicheck_toolchain"
STAND_INS = ("local_config_tf", "local_config_cuda", "rules_cc", "rules_python", "bazel_skylib")
_ON_REQUEST = ("org_tensorflow",)
ALL_STAND_INS = (*STAND_INS, *_ON_REQUEST)


def write_settings(folder: Path, settings: dict[str, object]) -> None:
    """JSON of strings, numbers and lists is Starlark too."""
    text = json.dumps(settings, indent=4, ensure_ascii=False)
    (folder / "settings.bzl").write_text(
        f'"""Written by abicheck."""\n\nSETTINGS = {text}\n', "utf-8"
    )


class Repositories:
    def __init__(self, tf: Profile, compiler: Compiler | None) -> None:
        """Without a compiler, there are only the stand-ins."""
        self.compiler, self._tf, self._sdk = compiler, tf, Sdk(tf)
        files = sorted(path for path in STARLARK.rglob("*") if path.is_file())
        starlark = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
        key = [tf.source.identity(), str(tf), tf.source.label, sys.executable, starlark]
        self.folder = folders.keyed(
            "toolchains", "repositories", [key, compiler and compiler.settings(tf)]
        )

    def provision(self, conda: Conda) -> None:
        self._sdk.provision()
        if self.compiler:
            self.compiler.provision(conda)
        folders.ensure(self.folder, self._make)

    def environment(self) -> dict[str, str]:
        """What the `configure` step of a project like tensorflow/addons would have set."""
        return {
            "TF_HEADER_DIR": str(self._sdk.include),
            "TF_SHARED_LIBRARY_DIR": str(self._sdk.framework.parent),
            "TF_SHARED_LIBRARY_NAME": self._sdk.framework.name,
            "TF_CXX11_ABI_FLAG": str(int(self._tf.traits.cxx11_abi)),
            "TF_CPLUSPLUS_VER": f"c++{self._tf.traits.cxx_standard}",
            "TF_NEED_CUDA": "0",
        }

    def _make(self, folder: Path) -> None:
        for name in (*ALL_STAND_INS, *([TOOLCHAIN] if self.compiler else [])):
            shutil.copytree(
                STARLARK / "repositories" / name, folder / name, copy_function=shutil.copyfile
            )
            (folder / name / "WORKSPACE").touch()
        # The repository that holds defs.bzl, for a workspace that has no checkout to point at
        shutil.copytree(
            STARLARK, folder / "abicheck/toolchains", ignore=shutil.ignore_patterns("repositories")
        )
        (folder / "abicheck/WORKSPACE").touch()

        local_tf, traits = folder / "local_config_tf", self._tf.traits
        (local_tf / "include").symlink_to(self._sdk.include)
        (local_tf / self._sdk.framework.name).symlink_to(self._sdk.framework)
        settings = {"cxx11_abi": int(traits.cxx11_abi), "cxx_standard": traits.cxx_standard}
        write_settings(local_tf, {**settings, "library_directory": str(local_tf)})
        if self.compiler:
            self._make_toolchain(folder / TOOLCHAIN, self.compiler)

    def _make_toolchain(self, folder: Path, compiler: Compiler) -> None:
        tf, settings = self._tf, compiler.settings(self._tf)
        flags = tuple(flag for flag in tensorflow_flags(tf) if not flag.startswith("-U"))
        stamp = Stamp(
            tf.distribution, tf.version, compiler.config, str(settings["compiler_name"]), flags
        )
        (folder / "stamp.json").write_text(stamp.encode())
        compiler.run("as", "stamp.s", "-o", "stamp.o", folder=folder)
        # A project's own @local_config_tf may name TensorFlow's headers by their absolute path.
        others = self._sdk.other_includes
        extras = {
            "include_directories": [str(self._sdk.include), *others],
            "include_flags": [f"-idirafter{folder}" for folder in others],
            "python": sys.executable,
        }
        write_settings(folder, {**settings, **extras, "stamp": str(folder / "stamp.o")})
        checker = {"tensorflow": tf.source.argument(), "cache": str(cache.cache_dir())}
        (folder / "checker.json").write_text(json.dumps(checker))
