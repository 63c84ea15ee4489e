"""A check runs nothing of the user's, and loses nothing."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import downloads
from tests.support.build import ROOT, make_wheel
from tests.support.running import abicheck


@pytest.mark.parametrize("name", ["python_setup.sh", "python", "python3.11"])
@pytest.mark.parametrize("command", ["inspect", "env"])
def test_a_script_is_never_run(tmp_path, name, command):
    (script := tmp_path / name).write_text(f"#!/bin/sh\n: > {tmp_path}/ran")
    script.chmod(0o755)
    done = abicheck(command, f"./{name}", env={"PATH": f".:{os.environ['PATH']}"})
    assert (done.returncode, (tmp_path / "ran").exists()) == (2, False)


def test_the_shim_on_path_is_asked_which_python_it_is(mini, good, tmp_path):
    (shim := tmp_path / "python3").write_text(f"#!/bin/sh\necho {mini.prefix}/bin/python3")
    shim.chmod(0o755)
    assert abicheck("lib", good, "--tf", shim, env={"PATH": tmp_path}).returncode == 0


@pytest.mark.slow
def test_a_pip_in_the_current_folder_is_not_pip(mini, good, tmp_path):
    python = downloads.tool("python=3.10") / "python"
    downloads.uv("venv", "--python", python, "venv")
    downloads.uv("pip", "install", "--python", "venv", ROOT)
    (tmp_path / "pip.py").write_text("open('ran', 'w')")
    make_wheel(tmp_path / "index", mini.files, "tensorflow", "2.99.0")
    variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "index", "ABICHECK_CACHE_DIR": "cache"}
    command = ["venv/bin/abicheck", "lib", good, "--tf", "tensorflow==2.99.0"]
    done = subprocess.run(command, env=os.environ | variables)
    assert (done.returncode, (tmp_path / "ran").exists()) == (0, False)


def test_a_full_disk_leaves_the_old_report(mini, broken, tmp_path):
    (tmp_path / "old.sarif").write_text("the old report")
    limited = ["sh", "-c", 'ulimit -f 2; exec "$@"', "sh", sys.executable, "-Bm", "abicheck"]
    reports = "--report=sarif=old.sarif", "--report=text=short.txt"
    done = subprocess.run(
        [*limited, "lib", broken, "--tf", mini.prefix, *reports], capture_output=True, text=True
    )
    assert (done.returncode, "old.sarif: cannot write" in done.stderr) == (2, True)
    assert (tmp_path / "old.sarif").read_text() == "the old report"
    assert (tmp_path / "short.txt").read_text() == done.stdout
    assert len(list(tmp_path.iterdir())) == 2


def test_a_report_goes_through_a_link_or_to_a_stream(mini, good, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    done = abicheck(
        "lib", good, "--tf", mini.prefix, "--report=text=link", "--report=text=/dev/stderr"
    )
    assert done.stdout == done.stderr == (tmp_path / "real").read_text()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("module", ["click", "abicheck.cli.check", "abicheck.engine.config"])
def test_ctrl_c_during_start_up(good, module):
    code = f"""import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
class Finder:
    def find_spec(name, *rest):
        if name == {module!r}: os.kill(os.getpid(), {signal.SIGINT.value})
sys.meta_path.insert(0, Finder)
from abicheck.cli import main; main()"""
    done = subprocess.run([sys.executable, "-c", code, "lib", good], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
