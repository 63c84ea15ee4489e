"""`abicheck run`, on real crashes and hangs."""

import os
import signal
import subprocess
import sys
import time
import zipfile

import psutil
import pytest

from tests.support import downloads
from tests.support.running import abicheck, report
from tests.support.snippets import RESOURCE

SEGFAULT = "import ctypes\ndef crash():\n    ctypes.string_at(0)\ncrash()"


def test_output_and_exit_status_pass_through():
    code = "import sys; print(input()); print('err', file=sys.stderr); sys.exit(7)"
    done = abicheck("run", "--", sys.executable, "-c", code, input="out\n")
    assert (done.returncode, done.stdout, done.stderr) == (7, "out\n", "err\n")


def test_the_environments_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customised = True")
    done = abicheck(
        "run",
        "--",
        sys.executable,
        "-c",
        "import sys; sys.customised",
        env={"PYTHONPATH": tmp_path},
    )
    assert done.returncode == 0


def test_a_missing_command():
    done = abicheck("run", "--", "no-such-program")
    assert (done.returncode, "cannot run no-such-program" in done.stderr) == (2, True)


@pytest.mark.parametrize("has_gdb", [True, False])
def test_a_crash_behind_a_shell(has_gdb, tmp_path):
    command = "/bin/sh", "-c", '"$0" -c "$1"; exit $?', sys.executable, SEGFAULT
    document = report("run", "--", *command, env={} if has_gdb else {"PATH": tmp_path})
    run = document["run"]
    assert (document["status"], run["event"], run["conclusion"]) == (1, "SIGSEGV", "no-tensorflow")
    assert any("in crash" in frame for frame in run["python_stack"])
    assert any("ffi_call" in frame for frame in run["native_stack"]) == has_gdb


def test_the_text_report(tmp_path):
    text = abicheck("run", "--", sys.executable, "-c", SEGFAULT, env={"PATH": tmp_path}).stdout
    for part in ("ended by SIGSEGV", "in crash", "install gdb", "TensorFlow was not loaded"):
        assert part in text


def test_a_process_that_could_not_be_watched_rules_nothing_out():
    run = report("run", "--", "env", "-i", sys.executable, "-c", SEGFAULT)["run"]
    assert (run["event"], run["conclusion"]) == ("SIGSEGV", "unknown")


def test_a_timeout_leaves_no_process_behind(tmp_path):
    code = """import signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open("pid", "w").write(str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid))
def wait(): time.sleep(600)
wait()"""
    run = report("run", "--timeout=3", "--", sys.executable, "-c", code)["run"]
    assert run["event"] == "timeout"
    assert "in wait" in run["python_stack"][0]
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def in_tensorflow(python, code, tmp_path):
    return report("run", "--", python, "-c", code, env={"PATH": tmp_path})  # gdb is slow here


@pytest.mark.slow
def test_the_real_segfault_beside_its_prediction(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\nhello\n")
    code = "import tensorflow_text as text; text.BertTokenizer('vocab.txt').tokenize(['hello'])"
    document = in_tensorflow(downloads.tensorflow_2_15(), code, tmp_path)
    assert (document["run"]["event"], document["run"]["conclusion"]) == ("SIGSEGV", "abi-finding")
    assert any("bert_tokenizer.py" in frame for frame in document["run"]["python_stack"])
    findings = [f for x in document["results"][0]["libraries"] for f in x["findings"]]
    assert [finding["rule"] for finding in findings] == ["vtable-layout", "member-layout"]


@pytest.mark.slow
def test_a_crash_in_plain_tensorflow_involves_no_extension(tmp_path):
    document = in_tensorflow(
        downloads.tensorflow_2_2(), "import os, tensorflow; os.abort()", tmp_path
    )
    assert (document["run"]["event"], document["run"]["conclusion"]) == ("SIGABRT", "no-extension")


@pytest.mark.slow
def test_a_crash_with_a_matching_extension_has_no_abi_finding(tmp_path):
    library = "tensorflow_text/python/ops/_regex_split_ops.so"
    with zipfile.ZipFile(downloads.wheel("tensorflow-text==2.15.0")) as archive:
        path = archive.extract(library, tmp_path)
    code = f"import os, tensorflow as tf; tf.load_op_library({path!r}); os.abort()"
    run = in_tensorflow(downloads.tensorflow_2_15(), code, tmp_path)["run"]
    assert (run["conclusion"], run["extensions"]) == ("no-abi-finding", [path])


TRAINER = """import pathlib, signal, sys, time
def save(number, frame):
    signal.signal(number, signal.SIG_DFL)  # a second one is fatal
    for part in range(10):
        time.sleep(0.25)
        pathlib.Path(f"part{part}").touch()
    sys.exit(40 + number)
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, save)
pathlib.Path("ready").touch()
time.sleep(60)"""
RUN = sys.executable, "-m", "abicheck", "run", "--"


def interrupted(command, send, number, folder):
    with subprocess.Popen([*RUN, *command], start_new_session=True) as process:
        while not (folder / "ready").exists() and process.poll() is None:
            time.sleep(0.05)
        send(process.pid, number)
    return process.returncode, len(list(folder.glob("part*")))


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.killpg, signal.SIGTERM),
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGUSR1),
    ],
)
def test_a_trainer_gets_a_signal_once_and_saves(send, number, tmp_path):
    assert interrupted([sys.executable, "-c", TRAINER], send, number, tmp_path) == (40 + number, 10)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_trainer_saves_though_its_wrapper_dies(send, tmp_path):
    command = "sh", "-c", '"$0" -c "$1"; exit', sys.executable, TRAINER
    assert interrupted(command, send, signal.SIGTERM, tmp_path) == (128 + signal.SIGTERM, 10)


def test_a_trainer_saves_after_a_timeout(tmp_path):
    run = report("run", "--timeout=2", sys.executable, "-c", TRAINER, env={"PATH": tmp_path})["run"]
    assert (run["event"], len(list(tmp_path.glob("part*")))) == ("timeout", 10)


def test_a_closed_pipe_ends_it_as_it_would_the_command():
    script = 'set -o pipefail; "$@" yes | head -1'
    done = subprocess.run(["bash", "-c", script, "bash", *RUN], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (128 + signal.SIGPIPE, "y\n", "")


def test_no_descriptor_of_the_workloads_gets_a_record(tmp_path):
    abicheck("run", "--", "bash", "-c", "exec 3>shell; echo mine >&3; sleep 0; echo too >&3")
    assert (tmp_path / "shell").read_text() == "mine\ntoo\n"
    code = "import os; fd = os.open('own', os.O_CREAT | os.O_WRONLY); [os.dup2(fd, n) for n in range(3, 20)]\n"
    run = report("run", "--", sys.executable, "-c", code + SEGFAULT, env={"PATH": tmp_path})["run"]
    assert ((tmp_path / "own").read_text(), "in crash" in "".join(run["python_stack"])) == (
        "",
        True,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "conclusion"),
    [
        ("shutil.rmtree(os.environ['ABICHECK_RUN_FOLDER'])", "abi-finding"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))", "abi-finding"),
        ("signal.signal(signal.SIGSEGV, signal.SIG_DFL)", "unknown"),
    ],
)
def test_lost_records_never_rule_an_extension_out(mini, tmp_path, loss, conclusion):
    library = mini.extension(tmp_path / "a.so", RESOURCE, "-DGROWN_RESOURCE")
    code = f"""import ctypes, os, resource, shutil, signal, time
ctypes.CDLL('{mini.package}/python/_pywrap_tensorflow_internal.so'); time.sleep(0.5); {loss}
ctypes.PyDLL(None).dlopen(b'{library}', os.RTLD_LAZY) if {conclusion != "unknown"} else None; ctypes.string_at(0)"""
    run = report("run", "--", sys.executable, "-c", code, env={"PATH": tmp_path})["run"]
    assert run["conclusion"] == conclusion
