"""Published wheels, real TensorFlow environments and tools, fetched once and kept between runs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import platformdirs
from packaging.version import Version

from abicheck.cache import folders
from abicheck.compilers.compiler import Compiler
from abicheck.compilers.conda import Conda
from abicheck.inputs.find_wheel import find_wheel
from abicheck.inputs.index import download
from abicheck.inputs.listing import listing

KEPT = Path(os.environ.get("ABICHECK_TEST_CACHE") or platformdirs.user_cache_path("abicheck-tests"))
is_allowed = True  # false during a test of the fast tier


def ensure(folder, make):
    assert is_allowed, "a test that downloads needs @pytest.mark.slow"
    return folders.make_once(folder, make)


def wheel(requirement, machine="x86_64"):
    def fetch(folder):
        with download(find_wheel(requirement, machine), requirement) as path:
            shutil.copy(path, folder)

    return next(ensure(KEPT / "wheels" / f"{requirement}-{machine}", fetch).glob("*.whl"))


def tool(spec):
    """The bin folder of a conda-forge package."""
    return (
        ensure(KEPT / "tools" / spec, lambda prefix: Conda().install(spec, [spec], prefix)) / "bin"
    )


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def environment(name, python, *requirements, without_dependencies=()):
    """The interpreter of a virtual environment."""

    def make(folder):
        uv("venv", "--allow-existing", "--python", tool(f"python={python}") / "python", folder)
        uv("pip", "install", "--python", folder, *requirements)
        if without_dependencies:
            uv("pip", "install", "--python", folder, "--no-deps", *without_dependencies)

    return ensure(KEPT / "environments" / name, make) / "bin/python"


def tensorflow_2_2():
    return environment("2.2", "3.8", "tensorflow-cpu==2.2.0", "protobuf<3.21", "numpy<1.20")


def tensorflow_2_15():
    """With tensorflow-text 2.14, which was built for the release before."""
    extras = ("tensorflow-text==2.14.0", "tensorflow-hub==0.15.0")
    return environment(
        "2.15",
        "3.11",
        wheel("tensorflow-cpu==2.15.0"),
        "setuptools<70",
        without_dependencies=extras,
    )


def tensorflow_2_19():
    """It loads into the global scope."""
    return environment("2.19", "3.11", wheel("tensorflow-cpu==2.19.1"))


def tensorflow_2_20():
    """Its version.h has no version."""
    return environment("2.20", "3.11", wheel("tensorflow-cpu==2.20.0"))


def libcxx_nightly():
    """The oldest that the index still has of the nightlies with libc++. It drops them in time."""
    assert is_allowed
    for name in ("tf-nightly-cpu", "tf-nightly"):
        versions = listing(name).versions("x86_64", prereleases=True)
        if later := [each for each in versions if each >= Version("2.23.0.dev20261119")]:
            return environment(f"{name}-{later[0]}", "3.11", wheel(f"{name}=={later[0]}"))
    raise AssertionError("the index has no nightly with libc++")


def headers(requirement):
    """The folder that has a published TensorFlow's `include` and its framework library."""

    def unpack(folder):
        with zipfile.ZipFile(wheel(requirement)) as archive:
            wanted = "tensorflow/include/", "tensorflow/libtensorflow_framework"
            archive.extractall(folder, [n for n in archive.namelist() if n.startswith(wanted)])

    return ensure(KEPT / "headers" / requirement, unpack) / "tensorflow"


def compiler():
    found = Compiler("manylinux2014")
    found.provision(Conda())
    return found


def clang():
    """The toolchain's, set to use this machine's C++ library."""
    return (compiler().prefix / "bin/clang-18", "--no-default-config", "--driver-mode=g++",
            "--target=x86_64-linux-gnu", "--gcc-toolchain=/usr", "--sysroot=/")  # fmt: skip


def linkers():
    """By name, the flags that make GCC use each."""
    return {
        "bfd": ["-fuse-ld=bfd"],
        "gold": ["-fuse-ld=gold"],
        "lld": ["-fuse-ld=lld", f"-B{tool('lld=15.0.5')}"],
        "mold": ["-fuse-ld=mold", f"-B{tool('mold=2.40.4')}"],
    }


def lld_flag():
    return f"--ld-path={tool('lld=15.0.5') / 'ld.lld'}"
