"""Compiles libraries, and packs them into wheels and environments."""

import re
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

from abicheck.cache import digest, folders
from tests.support.downloads import KEPT

SOURCES = Path(__file__).parent.parent / "sources"
ROOT = SOURCES.parent.parent
EXAMPLE = ROOT / "examples/scale/scale_op.cc"
FRAMEWORK = "libtensorflow_framework.so.2"
USES_TENSORFLOW = "int use() { return tensorflow::Version(); }"
_INCLUDES_MINI = '#include "mini_tensorflow.h"'
_USUAL = "-fPIC", "-O1", "-w"


def copy_checkout(folder):
    ignored = shutil.ignore_patterns(".git", ".venv*", "bazel-*", "*_cache")
    return shutil.copytree(ROOT, folder / "checkout", ignore=ignored)


def compile_library(path, code, *flags, compiler=("g++",)):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [*compiler, "-shared", "-s", *_USUAL, f"-I{SOURCES}"]
    # GCC crashes on a header that was precompiled with other optimisations.
    is_usual = compiler == ("g++",) and not any(str(flag).startswith("-O") for flag in flags)
    if is_usual and code.startswith(_INCLUDES_MINI):
        command += "-include", _precompiled_string() / "prelude.h"
    command += "-xc++", "-", "-xnone"
    command += ["-Wl,--no-as-needed", *map(str, flags), "-o", path]
    subprocess.run(command, input=code, text=True, check=True)
    return path


@cache
def _precompiled_string():
    """<string> is most of a small compile. GCC reads the real one where the flags differ."""

    def make(folder):
        (header := folder / "prelude.h").write_text("#include <string>")
        subprocess.run(["g++", *_USUAL, header], check=True)

    return folders.make_once(KEPT / "precompiled" / digest([gcc_version(), _USUAL])[:12], make)


@cache
def gcc_version():
    return subprocess.check_output(["g++", "--version"], text=True)


def hide_everything(folder):
    script = folder / "hide.lds"
    script.write_text("{ local: *; };")
    return f"-Wl,--version-script={script}"


def stamp_note(file):
    """An object, in the current folder, that gives a library this file for its stamp."""
    note = f""".section .note.abicheck,"a",@note
        .balign 4; .long 9,{file.stat().st_size},1; .asciz "abicheck"
        .balign 4; .incbin "{file}"
        .balign 4; .section .note.GNU-stack,"",@progbits\n"""
    subprocess.run(["as", "-o", "stamp.o"], input=note, text=True, check=True)
    return "stamp.o"


def metadata(name, version, requires=()):
    extras = set(re.findall(r"extra == .(\w+)", " ".join(requires)))
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {line}" for line in requires]
    lines += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    return "\n".join(lines) + "\n"


def make_wheel(folder, files, name="demo", version="1.0", requires=(), platform="linux_x86_64"):
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-{platform}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in files.items():
            archive.writestr(member, content.read_bytes() if isinstance(content, Path) else content)
        wheel = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n"
        archive.writestr(f"{stem}.dist-info/METADATA", metadata(name, version, requires))
        archive.writestr(f"{stem}.dist-info/WHEEL", wheel)
        record = "".join(
            f"{member},,\n" for member in [*archive.namelist(), f"{stem}.dist-info/RECORD"]
        )
        archive.writestr(f"{stem}.dist-info/RECORD", record)
    return path


def install(wheel, site):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)


class MiniTensorFlow:
    """A really compiled TensorFlow in miniature, as a wheel and installed in a prefix."""

    def __init__(self, folder, *flags, name="tensorflow", version="2.99.0", is_global=False):
        work = folder / "work"
        source = (SOURCES / "mini_tensorflow.cc").read_text()
        framework = compile_library(work / FRAMEWORK, source, f"-Wl,-soname,{FRAMEWORK}", *flags)
        only_in_cc = "namespace tensorflow { int OnlyInCc() { return 5; } }"
        cc = compile_library(
            work / "cc.so", only_in_cc, "-Wl,-soname,libtensorflow_cc.so.2", framework
        )
        pywrap = compile_library(work / "pywrap.so", "", cc, framework, "-Wl,-rpath,$ORIGIN/..")
        self.files = {
            "tensorflow/__init__.py": "raise SystemExit('abicheck must not import TensorFlow')",
            f"tensorflow/{FRAMEWORK}": framework,
            "tensorflow/libtensorflow_cc.so.2": cc,
            "tensorflow/python/_pywrap_tensorflow_internal.so": pywrap,
            "tensorflow/_api/v2/raw_ops/__init__.py": "from gen_array_ops import Unique\n",
            **({"tensorflow/python/pywrap_dlopen_global_flags.py": ""} if is_global else {}),
        }
        self.wheel = make_wheel(folder, self.files, name, version, platform="manylinux_2_36_x86_64")
        self.prefix = folder / "env"
        self.site = self.prefix / "lib/python3.11/site-packages"
        self.package = self.site / "tensorflow"
        install(self.wheel, self.site)

    def extension(self, path, code=USES_TENSORFLOW, *flags, linked=True, **options):
        link = [self.package / FRAMEWORK] if linked else []
        return compile_library(path, f"{_INCLUDES_MINI}\n{code}", *flags, *link, **options)

    def really_loads(self, library):
        """Ask the real dynamic loader, in a process that has loaded this TensorFlow."""
        is_global = (self.package / "python/pywrap_dlopen_global_flags.py").exists()
        pywrap = str(self.package / "python/_pywrap_tensorflow_internal.so")
        code = (
            f"import ctypes, os; ctypes.CDLL({pywrap!r}, os.RTLD_GLOBAL * {is_global});"
            f"ctypes.CDLL({str(library)!r}, os.RTLD_NOW)"
        )
        done = subprocess.run([sys.executable, "-IS", "-c", code], capture_output=True)
        return not done.returncode
