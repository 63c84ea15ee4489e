"""Packages that load a helper first, each beside what a real Python does with it."""

import subprocess
import sys

import pytest

from abicheck import Config, check_wheel
from tests.support import downloads
from tests.support.build import compile_library, install, make_wheel
from tests.support.running import finding, rules

HEAD = "import ctypes, os, sys\nhere = os.path.dirname(__file__)\n"
OP = "ctypes.CDLL(os.path.join(here, 'op_lib' + '.so'))\n"
HELPER = "ctypes.CDLL(here + '/helper.so', mode=ctypes.RTLD_GLOBAL)\n"
PACKAGES = {
    "global": {"__init__": HELPER + OP},
    "too late": {"__init__": OP + HELPER},
    "local": {"__init__": "ctypes.CDLL(here + '/helper.so')\n" + OP},
    "parent": {"__init__": HELPER, "ops": OP},
    "sibling": {"common": HELPER, "ops": "from . import common\n" + OP},
    "not imported": {"common": HELPER, "ops": OP},
    "function": {"__init__": f"def prepare():\n    {HELPER}prepare()\n{OP}"},
    "never called": {"__init__": f"def prepare():\n    {HELPER}{OP}"},
    "variables": {
        "__init__": "a, b = 0, 0\nb = here + '/op_lib.so'\na = f'{here}/helper.so'\n"
        "ctypes.CDLL(a, os.RTLD_GLOBAL)\nctypes.CDLL(b)"
    },
    "wrapper": {
        "__init__": "def bring(name):\n    ctypes.CDLL(f'{here}/{name}.so', os.RTLD_GLOBAL)\n"
        "for name in ('helper', 'op_lib'):\n    bring(name)"
    },
}


def really_imports(mini, wheel, folder):
    install(wheel, folder)
    module = "pkg.ops" if (folder / "pkg/ops.py").exists() else "pkg"
    pywrap = str(mini.package / "python/_pywrap_tensorflow_internal.so")
    code = f"import ctypes; ctypes.CDLL({pywrap!r}); import {module}"
    return not subprocess.run([sys.executable, "-c", code], cwd=folder).returncode


@pytest.mark.slow
@pytest.mark.parametrize("name", PACKAGES)
def test_a_helper_counts_if_it_is_loaded_first_and_globally(mini, tmp_path, name):
    code = "int help(); int use() { return tensorflow::Version() + help(); }"
    files = {
        "pkg/__init__.py": "",
        **{f"pkg/{module}.py": HEAD + text for module, text in PACKAGES[name].items()},
        "pkg/helper.so": compile_library(tmp_path / "helper.so", "int help() { return 1; }"),
        "pkg/op_lib.so": mini.extension(tmp_path / "op.so", code),
    }
    wheel = make_wheel(tmp_path, files)
    result = check_wheel(wheel, mini.wheel)
    assert result.passes() == really_imports(mini, wheel, tmp_path / "site")
    op = result.libraries[1]
    assert (op.loads, op.loads_after) == (False, ("pkg/helper.so",) * result.passes())


@pytest.mark.slow
@pytest.mark.weekly
def test_open3d_brings_in_its_own_libtbb_and_can_do_without_torch():
    pair = downloads.wheel("open3d-cpu==0.20.0"), downloads.wheel("tensorflow-cpu==2.20.0")
    result = check_wheel(*pair)
    ours = [x for x in result.libraries if x.path.endswith("_ops.so")]
    assert not [each for x in ours for each in x.findings if each.severity == "error"]
    assert ours[0].loads_after == ("open3d/pybind.cpython-311-x86_64-linux-gnu.so",)
    assert any("for torch" in each.message for each in ours[1].findings)


def test_a_need_of_libpython_is_mentioned_unless_it_is_declared(mini, tmp_path):
    name = "libpython3.8.so.1.0"
    stub = compile_library(tmp_path / name, "", f"-Wl,-soname,{name}")
    wheel = make_wheel(tmp_path, {"a.so": mini.extension(tmp_path / "a.so", "", stub)})
    assert name in finding(check_wheel(wheel, mini.wheel), "missing-library").message
    declared = check_wheel(wheel, mini.wheel, config=Config(external_libraries=(name,)))
    assert "missing-library" not in rules(declared, "warning")
