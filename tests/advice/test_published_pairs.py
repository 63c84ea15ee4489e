"""Types what abicheck prints, in real environments, and then runs an op."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from abicheck import check_library
from abicheck.abi.stamp import Stamp
from abicheck.advice.destination import Destination
from abicheck.db.catalogue import Release
from abicheck.inputs.pip_command import PipCommand
from abicheck.platforms.target import target_of
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from tests.support import downloads
from tests.support.build import EXAMPLE, compile_library, make_wheel, stamp_note
from tests.support.running import exercise, finding, report

pytestmark = pytest.mark.slow

TOKENIZE = "import tensorflow_text as t; print(t.WhitespaceTokenizer().tokenize('a b').numpy())"
DECODE = "import tensorflow_io as io; print(io.experimental.image.decode_pnm(b'P2 1 1 255 7 ').numpy().sum())"
OF_2_15 = """namespace absl { inline namespace lts_20230125 { class Status; } }
namespace tensorflow { struct OpKernelContext { void CtxFailure(const absl::Status&); }; }
auto use = &tensorflow::OpKernelContext::CtxFailure;"""


class Venv:
    def __init__(self, folder, installer, python, **variables):
        self.prefix, self.python = folder / "venv", folder / "venv/bin/python"
        self.pip = "uv pip" if installer == "uv" else "pip"
        path = os.pathsep.join(
            map(str, [self.python.parent, Path(sys.executable).parent, os.environ["PATH"]])
        )
        self.active = {
            "VIRTUAL_ENV": str(self.prefix),
            "PATH": path,
            "PIP_COMPILE": "0",
            **variables,
        }
        base = downloads.tool(f"python={python}") / "python"
        self.run(
            f"uv venv --python {base} {self.prefix}"
            if installer == "uv"
            else f"{base} -m venv {self.prefix}"
        )

    def run(self, line, fails=False):
        done = subprocess.run(
            line, shell=True, env=os.environ | self.active, capture_output=True, text=True
        )
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout.strip()

    def tensorflows(self):
        found = self.prefix.glob("lib/*/site-packages/tensorflow*.dist-info")
        return [
            x.stem for x in found if x.stem.partition("-")[0] in ("tensorflow", "tensorflow_cpu")
        ]


@pytest.mark.weekly
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_smallest_change_mends_tensorflow_text(tmp_path, installer):
    venv = Venv(tmp_path, installer, "3.11")
    venv.run(f"{venv.pip} install tensorflow-cpu==2.18.0")
    venv.run(f"{venv.pip} install --no-deps tensorflow-text==2.17.0")
    fix = report("env", env=venv.active)["fix"]
    assert fix == f'{venv.pip} install --no-deps "tensorflow-text==2.18.1"'
    if installer == "uv":
        error = venv.run(f'python -c "{TOKENIZE}" 2>&1', fails=True)
        (answer,) = report("explain", "-", input=error, env=venv.active)["explanations"]
        assert (answer["is_certain"], answer["help"].endswith(fix)) == (True, True)
    venv.run(fix)
    assert venv.run(f'python -c "{TOKENIZE}"') == "[b'a' b'b']"
    assert venv.tensorflows() == ["tensorflow_cpu-2.18.0"]


@pytest.mark.weekly
def test_matchs_line_gives_text_and_io_that_both_run(tmp_path):
    venv = Venv(tmp_path, "uv", "3.11")
    found = report("match", "tensorflow-text", "tensorflow-io", "tensorflow-cpu", env=venv.active)
    venv.run(found["fix"])
    assert venv.run(f'python -c "{TOKENIZE}; {DECODE}"').splitlines() == ["[b'a' b'b']", "7"]
    assert venv.tensorflows() == ["tensorflow_cpu-2.16.2"]


@pytest.mark.weekly
def test_a_python_for_which_the_obvious_pin_has_no_wheel(tmp_path):
    venv = Venv(tmp_path, "uv", "3.12")
    venv.run("uv pip install tensorflow-cpu==2.16.2")
    library = compile_library(tmp_path / "op.so", OF_2_15)
    (result,) = report("lib", library, env=venv.active)["results"]
    (error,) = (x for x in result["libraries"][0]["findings"] if x["severity"] == "error")
    switch, rebuild = error["fixes"]
    assert switch["advice"].endswith("has no wheel for Python 3.12: use 3.8 to 3.11")
    assert not switch["command"]
    venv.run(f"{rebuild['command']} {EXAMPLE}")
    assert exercise(venv.python, *tmp_path.glob("abicheck-out/*.so")) == ["works"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_flavour_goes_only_when_its_replacement_is_in_hand(mini, tmp_path, installer):
    index = tmp_path / "index"
    make_wheel(index, mini.files, "tensorflow-cpu", "2.99.0")
    local = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(index),
        "UV_FIND_LINKS": str(index),
        "UV_OFFLINE": "1",
        "UV_NO_CACHE": "1",
    }
    venv = Venv(tmp_path, installer, "3.11", **local)
    venv.run(f"{venv.pip} install tensorflow-cpu==2.99.0")
    destination = Destination.of(Host(locate(str(venv.prefix))))

    # An extension that asks for the other flavour must not bring it.
    make_wheel(index, {"demo/a.py": ""}, requires=["tensorflow"])
    venv.run(destination.line(None, [Release("demo", "1.0", requires=("tensorflow",))]))
    switch = destination.line("tensorflow==2.99.0")
    venv.run(switch, fails=True)
    assert venv.tensorflows() == ["tensorflow_cpu-2.99.0"]

    make_wheel(index, mini.files, "tensorflow", "2.99.0")
    venv.run(switch)
    assert venv.tensorflows() == ["tensorflow-2.99.0"]
    assert Host(locate(str(venv.prefix))).distribution == "tensorflow"


@pytest.mark.slow
def test_a_library_that_was_built_for_this_tensorflow_is_offered_no_other(tmp_path):
    stamp = tmp_path / "stamp.json"
    stamp.write_text(Stamp("tensorflow-cpu", "2.19.1", "manylinux2014", "GCC", ()).encode())
    gone = compile_library(
        tmp_path / "gone/a.so", "", "-Wl,-soname,python/_pywrap_tensorflow_internal.so"
    )
    code = "namespace tensorflow { struct Tensor { ~Tensor(); }; } tensorflow::Tensor tensor;"
    flags = stamp_note(stamp), "-Wl,--no-as-needed", gone
    result = check_library(
        compile_library(tmp_path / "op.so", code, *flags), downloads.tensorflow_2_19()
    )
    fixes = finding(result, "missing-library").fixes
    assert [fix.advice for fix in fixes if "TensorFlow 2.19" in fix.advice] == []


def test_no_deps_is_explained_for_an_environment_with_a_space_in_its_path(tmp_path):
    pip = PipCommand(tmp_path / "my env/bin/python")
    destination = Destination(target_of("3.11", "x86_64"), pip=pip)
    (caveat,) = destination.caveats(pip("install", "--no-deps", "tensorflow-text==2.19.0"))
    assert caveat.startswith("--no-deps keeps")
