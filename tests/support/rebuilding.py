"""Lays out small projects, rebuilds them, and runs what comes out."""

import os
import subprocess

import psutil

from tests.support import downloads
from tests.support.build import SOURCES, install
from tests.support.running import abicheck

C_API_OP = SOURCES / "c_api_op.cc"
PLAIN_BUILD = 'cc_binary(name = "a.so", srcs = ["a.cc"], linkshared = 1, deps = [%s])'
TENSORFLOW = '"@local_config_tf//:libtensorflow_framework", "@local_config_tf//:tf_header_lib"'


def scale_op(factor="factor_", before="", source=C_API_OP):
    """The Scale op, multiplying by this expression. In C++ it takes ten seconds to compile."""
    return f"{before}\n" + source.read_text().replace("* factor_;", f"* float({factor});")


def tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rebuild(python, *arguments, status=None, tried=False, **options):
    """A wheel is not `tried` unless asked, since importing TensorFlow takes seconds."""
    arguments = arguments if tried else ("--no-test", *arguments)
    done = abicheck("rebuild", "--config=manylinux2014", "--tf", python, *arguments, **options)
    assert status in (None, done.returncode), done.stderr + done.stdout
    assert "--keep-server" in arguments or not bazel_processes()
    return done


def bazel_processes():
    """Those of this test process, and not of the one that runs beside it."""
    builds, worker = f"{downloads.KEPT}/abicheck/builds/workspace", "PYTEST_XDIST_WORKER"
    return [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if builds in " ".join(process.info["cmdline"] or ())
        and (process.info["environ"] or {}).get(worker) == os.environ.get(worker)
    ]


def run_with(python, wheel, code):
    """What some code prints, with the wheel unpacked far from where it was built."""
    install(wheel, "site")
    done = subprocess.run([python, "-c", code], cwd="site", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
