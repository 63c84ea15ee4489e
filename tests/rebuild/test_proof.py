"""Mending all of a project's extensions, and proving a mended wheel by its own tests."""

import shlex
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from abicheck.advice.import_fix import joined
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Metadata
from abicheck.rebuild.backends import heartbeat
from abicheck.rebuild.installing import NewWheel, ways_to_install
from abicheck.rebuild.published import made_for
from abicheck.rebuild.request import OwnTests
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.rebuild.trial import outcomes_plugin, own_tests
from abicheck.rebuild.trial.own_tests import Outcomes, Sources, _lay_wheel_over, _read_outcomes
from abicheck.rebuild.trial.proof import Proof
from abicheck.sources.places import Place
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from tests.rebuild.test_mending import (
    BUILDS,
    LOADS_IT,
    ONLY_PACKS,
    USES_IT,
    only_ours,
    published,
    sdist,
)
from tests.support import downloads
from tests.support.build import compile_library, make_wheel
from tests.support.rebuilding import (
    PLAIN_BUILD,
    TENSORFLOW,
    rebuild,
    run_with,
    scale_op,
    snapshot,
    tree,
)
from tests.support.running import abicheck, report

LAYER = """
import numpy as np
from keras.src.engine import base_layer

class Triple(tf.keras.layers.Layer):
    limit = np.Inf

    def call(self, x):
        assert isinstance(self, base_layer.Layer)
        return ops.scale(x, factor=3)
"""
TESTS = """
import os
import tensorflow as tf
import demo

def test_layer():
    assert demo.Triple()(tf.constant([2.0])) == 6

def test_never_worked():
    assert False

def test_crashes_on_a_newer_one():
    if not tf.__version__.startswith("2.15"):
        os.abort()
"""


def built_for_2_15(folder):
    package = next(downloads.tensorflow_2_15().parent.parent.glob("lib/*/site-packages/tensorflow"))
    flags = "-std=c++17", f"-I{package}/include", package / "libtensorflow_framework.so.2"
    needs_its_release = "#include <absl/strings/str_cat.h>\nauto text = absl::StrCat(1, 2);"
    return compile_library(folder / "old.so", scale_op(before=needs_its_release), *flags)


@pytest.mark.slow
@pytest.mark.weekly
def test_a_keras_2_package_is_mended_and_compared_with_the_published_one(tmp_path):
    files = {"demo/__init__.py": LOADS_IT + LAYER, "demo/_scale.so": built_for_2_15(tmp_path)}
    wheel = make_wheel(tmp_path / "dist", files, requires=["tensorflow==2.15.0"])
    sources = {
        "Makefile": "demo/_scale.so:\n\t$(CXX) -shared -O2 -march=haswell op.cc -o $@",
        "op.cc": scale_op(before="float f(float a, float b) { return a * b + a; }"),
        "demo/__init__.py": LOADS_IT + LAYER,
        "demo/tests/layer_test.py": TESTS,
    }
    project = tree(tmp_path / "project", sources)
    before = snapshot(project)
    options = "--workspace", project, "--run-tests"
    done = rebuild(downloads.tensorflow_2_19(), wheel, *options, tried=True, status=2)
    assert "1 still pass, and 1 do not. 1 other failed before the mending" in done.stdout
    assert "layer_test.py::test_crashes_on_a_newer_one" in done.stderr
    assert "-mavx replaces the project's -march=haswell" in done.stderr
    assert "run with TF_USE_LEGACY_KERAS=1" in done.stdout
    assert snapshot(project) == before

    with zipfile.ZipFile(next(tmp_path.glob("abicheck-out/*.whl"))) as mended:
        mended.extractall("mended")
    metadata = next(tmp_path.glob("mended/*.dist-info/METADATA")).read_text()
    assert "Requires-Dist: tf-keras==2.19.*" in metadata
    code = subprocess.check_output(["objdump", "-d", "mended/demo/_scale.so"])
    assert (b"vmulss" in code, b"vfmadd" in code) == (True, False)
    subprocess.run(["git", "apply", "../abicheck-out/migrate.patch"], cwd=project, check=True)
    new = (tmp_path / "mended/demo/__init__.py").read_text()
    assert (project / "demo/__init__.py").read_text() == new


def outcomes(is_whole=True, **by_test):
    tests = {f"a.py::{name}": (outcome, "") for name, outcome in by_test.items()}
    return Outcomes("a pair", tests, is_whole)


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (outcomes(a="passed", b="passed", c="failed"), []),
        (outcomes(a="passed", b="skipped"), ["1 of its tests passed before"]),
        (outcomes(a="passed"), ["1 of its tests passed before"]),
        (outcomes(a="passed", b="passed", d="failed"), ["1 of its tests fail, and did not run"]),
        (outcomes(False, a="passed"), ["the tests on a pair ran out of time"]),
        (outcomes(False), ["the tests on a pair ran out of time", "none of its tests passes"]),
    ],
)
def test_a_test_that_passed_before_has_to_pass_again(after, said, tmp_path):
    proof = Proof(after, outcomes(a="passed", b="passed", c="failed"), tmp_path / "tests.txt")
    messages = [failure.message for failure in proof.failures()]
    assert [text[: len(start)] for text, start in zip(messages, said, strict=True)] == said


@pytest.mark.slow
@pytest.mark.weekly
def test_env_offers_the_line_that_mends_a_dependency_file(tmp_path):
    project = tree(tmp_path / "demo", BUILDS | {"setup.py": ONLY_PACKS})
    make_wheel(project / "dist", {"demo/_scale.so": built_for_2_15(tmp_path)})
    lines = [downloads.wheel("tensorflow-cpu==2.19.1"), next(project.glob("dist/*"))]
    tree(tmp_path, {"requirements.txt": "\n".join(map(str, lines))})
    said = " ".join(report("env", "requirements.txt", "--python=3.11")["summary"])
    line = "abicheck rebuild requirements.txt --python 3.11"
    assert f"mend demo from source: `{line}`" in said
    done = abicheck(*shlex.split(line)[1:], "--dry-run")
    assert (done.returncode, "the project that the wheel lies in" in done.stderr) == (0, True)


@pytest.mark.slow
@pytest.mark.weekly
def test_a_lock_passes_after_the_lines_that_rebuild_prints(tmp_path):
    files = {"Makefile": "_scale.so:\n\t$(CXX) -shared op.cc -o $@", "op.cc": scale_op()}
    project = tree(tmp_path / "demo", files | {"setup.cfg": "[metadata]\nname = demo"})
    wheel = make_wheel(project / "dist", {"demo/_scale.so": built_for_2_15(tmp_path)})
    declared = f"""
[project]
name = "app"
version = "1"
requires-python = "==3.11.*"
dependencies = ["tensorflow-cpu==2.19.1", "demo"]
[tool.uv]
environments = ["sys_platform == 'linux'"]
[tool.uv.sources]
demo = {{ path = "{wheel}" }}
"""
    tree(tmp_path, {"pyproject.toml": declared})
    downloads.uv("lock")
    assert report("env", "uv.lock")["status"] == 1
    downloads.uv(*shlex.split(report("rebuild", "uv.lock", "--no-test")["fix"])[1:])
    assert report("env", "uv.lock")["status"] == 0


def test_a_file_that_was_skipped_and_now_cannot_be_imported_is_an_error(tmp_path):
    after = outcomes(a="passed")
    after.by_test["b.py"] = "failed", "ImportError"
    (failure,) = Proof(after, outcomes(a="passed"), tmp_path / "tests.txt").failures()
    assert failure.details == ("b.py: ImportError",)


def test_a_requirement_keeps_its_link():
    assert joined(["a@file:///a.whl", "b<2", "b<3"]) == ["b<2", "a@file:///a.whl"]


def test_of_two_bounds_on_one_version_the_stricter_stays():
    assert joined(["a_b<=2", "a-b<2", "c>1", "c>=1", "c>=0.5"]) == ["a-b<2", "c>1"]


def test_match_offers_to_mend_what_has_no_release():
    wanted = "tensorflow==2.18.0", "tensorflow-addons", "tensorflow-text"
    answer = report("match", *wanted, "--python=3.11", "--offline")
    assert answer["rebuild"] == "abicheck rebuild tensorflow-addons==0.23.0 --tf tensorflow==2.18.0"


@pytest.mark.slow
def test_an_error_in_its_own_sources_is_found_before_other_projects_are_built(good, tmp_path):
    files = {
        "WORKSPACE": f'local_repository(name = "big", path = "{tmp_path}/big")',
        "BUILD": PLAIN_BUILD % '"@big"',
        "a.cc": "REGISTER_OP(Scale)\n#error of its own\n",
    }
    big = {"WORKSPACE": "", "BUILD": 'cc_library(name = "big", srcs = glob(["*.c"]), visibility = ["//visibility:public"])'}  # fmt: skip
    tree(tmp_path / "big", big | {f"{number}.c": "" for number in range(300)})
    options = published(tmp_path / "dist", good), "--workspace", tree(tmp_path / "own", files)
    done = rebuild(downloads.tensorflow_2_15(), *options, status=2)
    assert "error: of its own" in done.stderr
    assert "files of other projects were left alone" in done.stderr


def test_a_long_build_says_how_far_it_has_got(monkeypatch):
    monkeypatch.setattr(heartbeat, "SECONDS", 0.01)
    said = []
    with heartbeat.building("tensorflow 2.22.1", said.append, lambda: "12 files"):
        while not said:
            time.sleep(0.01)
    assert said[0] == "Still building for tensorflow 2.22.1: 12 files so far."


@pytest.mark.slow
def test_a_wheel_with_gpu_code_is_compared_on_the_flavor_that_it_loads_on():
    host = Host(locate(str(downloads.tensorflow_2_19())))
    assert made_for(downloads.wheel("tensorflow-addons==0.23.0"), host).pin == "tensorflow==2.15.1"


def test_a_lock_that_is_not_there_is_no_target():
    done = abicheck("rebuild", "uv.lock")
    assert (done.returncode, done.stderr) == (2, "error: uv.lock: no such file or folder\n")


@pytest.mark.slow
def test_a_project_with_another_flavor_is_told_that_tf_keras_would_overwrite_it(tmp_path):
    tree(tmp_path, {"requirements.txt": str(downloads.wheel("tensorflow-cpu==2.19.1"))})
    (item,) = Place("requirements.txt", (), python="3.11").collect()
    host = Host(item.items[0].tensorflow, item.items[0].lock)
    metadata = Metadata("demo", "1.0", requires=("tf-keras==2.19.*",))
    (fix,) = ways_to_install([NewWheel(tmp_path / "demo.whl", metadata, host)])
    assert "requires tensorflow, which would overwrite tensorflow-cpu" in fix.advice


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["", pytest.param("pip_package/", marks=pytest.mark.weekly)])
def test_a_bazel_workspace_with_no_published_wheel_is_packed_by_its_setup_py(tmp_path, folder):
    rule = 'cc_binary(name = "_scale.so", srcs = ["op.cc"], linkshared = 1, deps = [%s])'
    files = {"WORKSPACE": "", "demo/BUILD": rule % TENSORFLOW, "demo/op.cc": scale_op()}
    setup = ONLY_PACKS.replace("import setup", "import setup, Extension")
    if not folder:
        setup = setup.replace(
            "packages=", 'ext_modules=[Extension("_tag", ["stub.cc"])], packages='
        )
    files |= {
        "demo/__init__.py": LOADS_IT,
        f"{folder}setup.py": setup,
        "pack.sh": "touch ${TMP}/stub.cc",
    }
    index, python = tmp_path / "index", downloads.tensorflow_2_19()
    sdist(index, files)
    rebuild(python, "demo==1.0", env=only_ours(index), status=0)
    (wheel,) = tmp_path.glob("abicheck-out/demo-1.0+tf2.19.1.cpu-*manylinux*.whl")
    assert run_with(python, wheel, USES_IT) == "[6.]"


@pytest.mark.parametrize("second", ["assert False", "raise KeyboardInterrupt"])
def test_a_run_of_pytest_that_breaks_off_is_an_error(tmp_path, second):
    tree(tmp_path, {"a_test.py": f"def test_a(): pass\ndef test_b(): {second}\n"})
    variables = {outcomes_plugin.OUTCOMES: "written", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-m", "pytest", "-p", outcomes_plugin.__name__], env=variables)
    if "Interrupt" in second:
        with pytest.raises(AbicheckError, match="pytest broke off"):
            _read_outcomes(tmp_path / "written", Outcomes("a pair"), Path("log"))
    else:
        found = _read_outcomes(tmp_path / "written", Outcomes("a pair"), Path("log"))
        assert [outcome for outcome, _ in found.by_test.values()] == ["passed", "failed"]


def test_each_path_of_tests_has_to_have_one(tmp_path):
    files = dict.fromkeys(["check.py", "a/b_test.py", "examples/c_test.py"], "")
    sources = Sources(SourceTree(tree(tmp_path, files)), Path(), {})
    assert own_tests.tests_in(sources, OwnTests()) == ["a/b_test.py"]
    assert own_tests.tests_in(sources, OwnTests(("./check.py", "a"))) == ["check.py", "a/b_test.py"]
    with pytest.raises(AbicheckError, match="in tpyo"):
        own_tests.tests_in(sources, OwnTests(("a", "tpyo")))


def test_tests_get_the_new_library_from_a_wheels_data_folder_too(tmp_path):
    wheel = make_wheel(tmp_path, {"demo-1.0.data/purelib/demo/op.so": "new"})
    site = tree(tmp_path / "site", {"demo/op.so": "new"})
    _lay_wheel_over(wheel, site, tree(tmp_path / "project", {"demo/op.so": "old"}))
    assert (tmp_path / "project/demo/op.so").read_text() == "new"
