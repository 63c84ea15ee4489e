"""The cache, interruptions and closed pipes."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from abicheck import check_library
from tests.support.build import FRAMEWORK, MiniTensorFlow, compile_library
from tests.support.running import abicheck

COMMAND = [sys.executable, "-m", "abicheck"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ABICHECK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_changed_file_is_never_served_stale(cache, good, tmp_path):
    tf = MiniTensorFlow(tmp_path)
    assert check_library(good, tf.prefix).verdict == "compatible"
    framework = tf.package / FRAMEWORK
    before = framework.stat()
    framework.write_bytes(framework.read_bytes().replace(b"7VersionEv", b"7VersioxEv"))
    os.utime(framework, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert check_library(good, tf.prefix).verdict == "incompatible"


@pytest.mark.parametrize(
    "damage",
    [lambda own, other: b"", lambda own, other: own[:-1] + b"?", lambda own, other: other],
    ids=["emptied", "flipped", "swapped"],
)
def test_a_damaged_cache_changes_no_result(cache, mini, broken, damage):
    expected = check_library(broken, mini.wheel)
    files = [path for path in cache.rglob("*") if path.is_file()]
    contents = [path.read_bytes() for path in files]
    for path, own, other in zip(files, contents, contents[1:] + contents[:1], strict=True):
        path.write_bytes(damage(own, other))
    assert check_library(broken, mini.wheel) == expected


def test_a_cache_that_cannot_be_written(cache, mini, good):
    cache.write_text("a file where the folder should be")
    assert check_library(good, mini.wheel).verdict == "compatible"


def test_runs_at_once_agree(cache, mini, broken):
    command = [*COMMAND, "lib", broken, "--tf", mini.wheel]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    assert len({run.communicate()[0] for run in runs}) == 1
    assert {run.returncode for run in runs} == {1}
    assert not list(cache.rglob("*.partial"))


def test_the_cache_can_be_seen_and_cleared(cache, mini, good):
    check_library(good, mini.wheel)
    assert str(cache) in abicheck("cache").stdout
    assert abicheck("cache", "--clear").returncode == 0
    assert not list(cache.iterdir())


def test_a_closed_pipe_is_quiet_and_keeps_the_verdict(mini, broken):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "lib", broken, "--tf", mini.wheel], stdout=writer, stderr=subprocess.PIPE
    )
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_during_a_download_is_quiet_and_tidy(cache, good, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as index:
        index.settimeout(60)
        url = f"http://127.0.0.1:{index.getsockname()[1]}/simple"
        run = subprocess.Popen(
            [*COMMAND, "lib", good, "--tf", "tensorflow==2.15.0"],
            env=os.environ | {"TMPDIR": str(temporary), "PIP_INDEX_URL": url},
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        with index.accept()[0]:
            run.send_signal(signal.SIGINT)
            assert (run.communicate(timeout=30)[1], run.returncode) == (b"", 130)
    assert not list(temporary.iterdir())


def test_checking_runs_none_of_the_library(mini, tmp_path):
    code = f'#include <cstdio>\nstatic auto ran = fopen("{tmp_path}/ran", "w");'
    assert check_library(compile_library(tmp_path / "a.so", code), mini.prefix).libraries[0].loads
    assert not (tmp_path / "ran").exists()


def test_help_imports_none_of_the_checker():
    done = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "abicheck", "--help"], capture_output=True, text=True
    )
    assert "wheel" in done.stdout
    assert not any(name in done.stderr for name in ("abicheck.binary", "rich", "packaging"))


def test_a_passing_check_imports_nothing_that_it_does_not_need(mini, good):
    command = [sys.executable, "-Ximporttime", "-m", "abicheck", "lib", good, "--tf", mini.prefix]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not any(name in done.stderr for name in ("elftools", "installer.records", "rattler"))
