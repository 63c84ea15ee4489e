"""The commands and the copies that a build is given, read without running a compiler."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from abicheck.compilers.conda import Conda
from abicheck.rebuild.backends.bazel import modules, starlark
from abicheck.rebuild.backends.bazel.project import BazelProject
from abicheck.rebuild.backends.next_steps import in_log
from abicheck.rebuild.backends.project.compiler_runs import CompilerRuns
from abicheck.rebuild.backends.project.copy import SourceCopy
from abicheck.rebuild.backends.project.environment import gpu_switches_off, inherited
from abicheck.rebuild.backends.project.python import BuildPython
from abicheck.rebuild.processes import BuildLog
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.find import SelfBuildingProject, Workspace
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.rebuild.toolchain import wrapper
from abicheck.rebuild.toolchain.sdk import CopiedSdk, Sdk
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from tests.support.build import make_wheel
from tests.support.rebuilding import tree


@pytest.mark.parametrize(
    ("role", "line", "added"),
    [
        ("cc", "-shared op.cc util.c", {"-DNDEBUG", "stamp.o"}),
        ("c++", "-shared -x c++ op.cu -x none k.o", {"-std=c++17", "-DNDEBUG", "stamp.o"}),
        ("c++", "--shared op.cc", {"-std=c++17", "-DNDEBUG", "stamp.o"}),
        ("c++", "-c @arguments", {"-std=c++17", "-DNDEBUG"}),
        ("cc", "-std=c++11 -c op.cc util.c", {"-std=c++17", "-DNDEBUG"}),
        ("cc", "-c util.c", set()),
    ],
)
def test_every_compilation_of_cxx_gets_tensorflows_flags(tmp_path, role, line, added):
    tree(tmp_path, {"arguments": "'my op.cc' -o op.o"})
    settings = defaultdict(list, last_in_cxx=["-std=c++17", "-DNDEBUG"], library=["stamp.o"])
    words = list(wrapper._normalised(list(wrapper._with_response_files_read(line.split()))))
    assert set(wrapper._compiler_command(role, words, settings)) - set(words) == added


@pytest.mark.parametrize("name", ["tfmath.cc", "op_fma.cc", "fma3.cc", "OpAvx2.cc", "GemmFma.cc"])
def test_only_a_file_that_names_a_processor_keeps_its_flags(name):
    assert wrapper._is_processor_variant(["-c", name]) == (name != "tfmath.cc")


@pytest.mark.parametrize("second", ["gpu.so", "cpu.so"])
def test_an_error_is_made_good_only_by_a_run_for_the_same_output(tmp_path, second):
    source = str(tree(tmp_path / "p", {"op.cc": ""}) / "op.cc")
    runs = [[1, "gpu.so", [source], True, []], [0, second, [source], True, []]]
    log = tree(tmp_path, {"log": "\n".join(map(json.dumps, runs))}) / "log"
    found = CompilerRuns(log, SourceTree(tmp_path / "p"), tmp_path / "p")
    assert found.has_error == (second == "cpu.so")


def test_a_switch_that_turns_the_gpu_off_is_left_on():
    assert gpu_switches_off("NOCUDA = 1\nSKIP_GPU ?= 1\nUSE_GPU = 1\n") == ["USE_GPU=0"]


def test_a_copy_has_no_earlier_build_and_its_results_no_environment(tmp_path):
    kept = ["build/lib.mk", "setup.py", "tools/build/lib/common.sh"]
    project = tree(tmp_path / "p", dict.fromkeys([*kept, "build/lib.linux/a.py"], ""))
    found = SelfBuildingProject(SourceTree(project), Path(), [], ())
    copy = SourceCopy(found, folder := tmp_path / "copy", {}, None)
    assert sorted(str(x.relative_to(folder)) for x in folder.rglob("*.*") if x.is_file()) == kept
    tree(folder, {"op.so": "", "venv/pyvenv.cfg": "", "venv/lib/other.so": ""})
    assert copy.new_files() == [folder / "op.so"]


def test_a_builds_pip_takes_no_folder_from_pip_conf(mini, tmp_path, monkeypatch):
    tree(tmp_path, {"pip.conf": f"[install]\ntarget = {tmp_path}/users\n"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    python = BuildPython(Host(locate(str(mini.prefix))), Conda(), None, tmp_path, None)
    variables = inherited() | python.environment()
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], env=variables)
    assert b"target" not in listed


def test_a_build_cannot_change_the_headers_that_later_builds_get(mini, tmp_path):
    files = mini.files | {"tensorflow/include/tensorflow/core/framework/op.h": "// as shipped"}
    host = Host(locate(str(make_wheel(tmp_path, files, "tensorflow", "2.99.0"))))
    CopiedSdk(host).provision()
    (CopiedSdk(host).include / "tensorflow/core/framework/op.h").write_text("// patched")
    for sdk in (Sdk(host), CopiedSdk(host)):
        sdk.provision()
        assert (sdk.include / "tensorflow/core/framework/op.h").read_text() == "// as shipped"


def test_a_module_that_a_build_imports_is_named_by_its_package():
    (step,) = in_log("ModuleNotFoundError: No module named 'yaml'", Request("", Conda()))
    assert step.option == "--build-requires pyyaml"


def test_a_log_has_no_header_of_a_remote_cache(tmp_path):
    options = "--remote_header=Authorization=Bearer s3cret", "--bes_header=x-key=s3cret"
    (log := BuildLog(tmp_path / "log")).run(["echo", *options])
    assert ("s3cret" in log.whole_output(), log.whole_output().count("SECRET")) == (False, 4)


def test_starlark_in_latin_1_or_with_single_quotes_is_read(tmp_path):
    assert len(list(starlark.loads("# M\udcfcller\nload('@a//:b.bzl', 'c')"))) == 1
    sources = SourceTree(tree(tmp_path, {modules.FILE: "bazel_dep(name = 'rules_cc')"}))
    [text] = modules.Modules(sources).with_dependencies(["rules_cc"]).values()
    assert text.count("rules_cc") == 1


@pytest.mark.parametrize(("text", "levels"), [("# and so on... //...", 0), ('path = "../../a"', 2)])
def test_only_a_path_leads_out_of_a_workspace(tmp_path, text, levels):
    sources = SourceTree(tree(tmp_path, {"WORKSPACE": text}))
    assert BazelProject(Workspace(sources, ()))._levels_up == levels


def test_an_old_copy_of_a_target_is_not_bundled(tmp_path):
    files = {"BUILD": 'cc_binary(name = "libcore.so")', "libcore.so": "", "vendor/libx.so": ""}
    project = BazelProject(Workspace(SourceTree(tree(tmp_path, files)), ()))
    assert project.folders_of_prebuilt_libraries() == [tmp_path / "vendor"]


@pytest.mark.parametrize("words", [["-Xlinker", "@sound"], ["@unbalanced"], ["@absent"]])
def test_a_response_file_that_is_not_the_wrappers_to_read_is_handed_on(tmp_path, words):
    tree(tmp_path, {"sound": "a b", "unbalanced": "it's"})
    assert list(wrapper._with_response_files_read(words)) == words
