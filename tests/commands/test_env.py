"""`env`, for people who only ran pip install."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from abicheck import check_wheel
from tests.support import downloads
from tests.support.build import FRAMEWORK, MiniTensorFlow, compile_library, install, make_wheel
from tests.support.rebuilding import tree
from tests.support.running import abicheck, report
from tests.support.snippets import registers


@pytest.fixture
def tf(tmp_path):
    return MiniTensorFlow(tmp_path)


def verdicts(tf):
    document = report("env", env={"VIRTUAL_ENV": tf.prefix})
    return document["status"], {result["name"]: result["verdict"] for result in document["results"]}


def test_no_extensions_is_a_plain_answer(tf, tmp_path):
    unrelated = compile_library(tmp_path / "a.so", "int absent(); int f() { return absent(); }")
    install(make_wheel(tmp_path, {"other/a.so": unrelated}, "other"), tf.site)
    done = abicheck("env", tf.prefix)
    assert done.returncode == 0
    assert done.stdout.startswith("No extension is installed")
    assert abicheck("env", tf.prefix, "--strict").returncode == 0


def test_an_environment_without_tensorflow(good, tmp_path):
    (site := tmp_path / "env/lib/python3.11/site-packages").mkdir(parents=True)
    assert abicheck("env", "env").returncode == 2  # nothing at all is installed
    install(make_wheel(tmp_path, {"plain.py": ""}, "plain"), site)
    done = abicheck("env", "env")
    assert (done.returncode, done.stdout.startswith("No TensorFlow is installed")) == (0, True)
    assert abicheck("env", "env", "--strict").returncode == 1
    install(make_wheel(tmp_path, {"demo/a.so": good}), site)
    assert abicheck("env", "env").returncode == 2


def test_packages_plugins_and_editable_installs(tf, good, broken, tmp_path):
    install(make_wheel(tmp_path, {"fine/a.so": good}, "fine"), tf.site)
    (tf.site / "tensorflow-plugins").mkdir()
    shutil.copy(broken, tf.site / "tensorflow-plugins")
    (tmp_path / "checkout/mine").mkdir(parents=True)
    shutil.copy(broken, tmp_path / "checkout/mine")
    origin = json.dumps({"dir_info": {"editable": True}})
    files = {"mine.pth": f"{tmp_path}/checkout\n", "mine-1.0.dist-info/direct_url.json": origin}
    install(make_wheel(tmp_path, files, "mine"), tf.site)
    expected = {"fine": "compatible", "mine": "incompatible", "tensorflow-plugins": "incompatible"}
    assert verdicts(tf) == (1, expected)


def verdict_of_both(tf, files, folder):
    """`wheel` and `env` must agree, and `--strict` fails whatever they excuse."""
    wheel = make_wheel(folder, files, "io")
    install(wheel, tf.site)
    result = check_wheel(wheel, tf.prefix)
    assert verdicts(tf)[1] == {"io": result.verdict}
    assert not result.passes(strict=True)
    return result.verdict


def needing(tf, name, folder):
    needed = compile_library(folder / "far" / name, "", f"-Wl,-soname,{name}")
    return tf.extension(folder / f"needs_{name}", "", needed)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["library", "symbol"])
@pytest.mark.parametrize(
    ("python", "verdict"),
    [
        ("load('core.so')", "compatible"),
        ("", "incompatible"),
        ("load('core.so'); load('extra_ops.so')", "incompatible"),
        ("load('core.so'); from . import extra_ops", "incompatible"),
        ("load('core.so'); load(name + '_ops.so')", "incompatible"),
        ("load('core.so'); [load(f) for f in files if f.endswith('.so')]", "incompatible"),
    ],
)
def test_a_broken_library_is_optional_only_if_nothing_names_it(
    tf, good, broken, tmp_path, fault, python, verdict
):
    extra = broken if fault == "symbol" else needing(tf, "libcodec.so", tmp_path)
    files = {"io/core.so": good, "io/extra_ops.so": extra, "io/__init__.py": python}
    assert verdict_of_both(tf, files, tmp_path) == verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variants", "verdict"),
    [
        ({"video_4.2.so": "libav.so.58", "video_3.4.so": "libav.so.57"}, "compatible"),
        ({"ops_cpu.so": None, "ops_gpu.so": "libgpu.so"}, "compatible"),
        ({"ops_cpu.so": "libhelper.so", "ops_gpu.so": "libgpu.so"}, "incompatible"),
        ({"ops_2.15.so": "libhelper.so", "ops_2.16.so": "libhelper.so"}, "incompatible"),
    ],
)
def test_builds_of_one_library_that_python_chooses_among(tf, good, tmp_path, variants, verdict):
    files = {f"io/{n}": needing(tf, x, tmp_path) if x else good for n, x in variants.items()}
    files |= {"io/core.so": good, "io/__init__.py": f"load('core.so'); first_of({[*variants]})"}
    assert verdict_of_both(tf, files, tmp_path) == verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "python", "verdict"),
    [
        (["video_3.4.so", "video_4.2.so"], "CDLL(codec, RTLD_GLOBAL)", "compatible"),
        (["video_3.4.so", "video_4.2.so"], "", "incompatible"),
        (["video_4.2.so"], "CDLL(codec, RTLD_GLOBAL)", "incompatible"),
    ],
)
def test_builds_that_draw_on_what_python_preloads(
    tf, good, broken, tmp_path, names, python, verdict
):
    files = {f"io/{name}": broken for name in names}
    files |= {"io/core.so": good, "io/__init__.py": f"load('core.so'); {python}; load({names})"}
    assert verdict_of_both(tf, files, tmp_path) == verdict


def test_an_editable_install_needs_what_its_checkout_names(tf, good, tmp_path):
    (package := tmp_path / "checkout/mine").mkdir(parents=True)
    shutil.copy(good, package / "core.so")
    shutil.copy(needing(tf, "libcodec.so", tmp_path), package / "video.so")
    origin = json.dumps({"dir_info": {"editable": True}})
    files = {"mine.pth": f"{package.parent}\n", "mine-1.0.dist-info/direct_url.json": origin}
    install(make_wheel(tmp_path, files, "mine"), tf.site)
    for named, status in ((["core.so", "video.so"], 1), (["core.so"], 0)):
        (package / "__init__.py").write_text(f"load({named})")
        assert verdicts(tf)[0] == status


@pytest.mark.parametrize(("size", "python"), [(3000, ""), (0, "tf.load_op_library('a.so')")])
def test_a_truncated_extension_is_no_pass(tf, good, tmp_path, size, python):
    files = {"demo/a.so": good.read_bytes()[:size], "demo/__init__.py": python}
    install(make_wheel(tmp_path, files), tf.site)
    done = abicheck("env", tf.prefix)
    assert (done.returncode, "demo/a.so" in done.stderr) == (2, True)


def test_tensorflow_loads_no_plugin_from_a_subfolder(tf, good, broken, tmp_path):
    files = {"tensorflow-plugins/a.so": good, "tensorflow-plugins/old/a.so": broken}
    install(make_wheel(tmp_path, files, "plugin"), tf.site)
    shutil.copy(broken, tf.site / "tensorflow-plugins/old/loose.so")
    assert verdicts(tf) == (0, {"plugin": "compatible"})


def test_one_bad_tensorflow_hides_no_other_result(tf, good, tmp_path):
    install(make_wheel(tmp_path, {"demo/a.so": good}), tf.site)
    document = report("env", "--tf", tf.prefix, "--tf", "absent.whl")
    assert (document["status"], len(document["results"]), len(document["errors"])) == (2, 1, 1)


def test_a_plugin_or_a_named_library_is_never_optional(tf, good, tmp_path):
    codec = compile_library(tmp_path / "far/libcodec.so", "", "-Wl,-soname,libcodec.so")
    needy = tf.extension(tmp_path / "needy.so", "", codec)
    plugins = {"tensorflow-plugins/a.so": good, "tensorflow-plugins/b.so": needy}
    named = {"io/a.so": good, "io/_main_ops.so": needy, "io/__init__.py": "load(f'_{name}_ops.so')"}
    install(make_wheel(tmp_path, plugins, "plugin"), tf.site)
    install(make_wheel(tmp_path, named, "io"), tf.site)
    assert verdicts(tf) == (1, {"io": "incompatible", "plugin": "incompatible"})
    assert report("env", tf.prefix)["fix"] is None  # no other TensorFlow would help


def test_checking_nothing_is_no_pass(tf, broken, tmp_path):
    install(make_wheel(tmp_path, {"demo/a.so": broken}), tf.site)
    (tf.site / "demo-1.0.dist-info/RECORD").unlink()
    assert abicheck("env", tf.prefix).returncode == 1
    assert abicheck("env", tf.prefix, "--exclude=*").returncode == 2
    assert abicheck("env", tmp_path, "--tf", tf.prefix).returncode == 2


def test_two_packages_with_one_op(tf, tmp_path):
    library = tf.extension(tmp_path / "a.so", registers("Shared"))
    for name in ("first", "second"):
        install(
            make_wheel(tmp_path, {f"{name}/a.so": library}, name, requires=["tensorflow==2.99.*"]),
            tf.site,
        )
    assert verdicts(tf) == (1, {"first": "compatible", "second": "incompatible"})


@pytest.mark.slow
def test_a_real_environment_gets_the_line_that_mends_it():
    document = report("env", downloads.tensorflow_2_15())
    assert [(r["name"], r["verdict"]) for r in document["results"]] == [
        ("tensorflow-io-gcs-filesystem", "compatible"),
        ("tensorflow-text", "incompatible"),
    ]
    where = f"--python {downloads.tensorflow_2_15()}"
    assert document["fix"].split(" && ") == [
        f'uv pip install {where} "tensorflow-cpu==2.15.0" "setuptools<81"',
        f'uv pip install {where} --no-deps "tensorflow-text==2.15.0" "tensorflow-hub>=0.13.0"',
    ]


def for_release(tf, good, name, version, minor):
    requires = [f"tensorflow=={minor}.*"]
    install(make_wheel(tf.prefix, {f"{name}/a.so": good}, name, version, requires), tf.site)


def test_extensions_that_need_different_releases(good, tmp_path):
    """A version that looks like TensorFlow's is no sign that the index has another."""
    tf = MiniTensorFlow(tmp_path, version="2.16.1")
    for_release(tf, good, "a", "2.14.0", "2.14")
    for_release(tf, good, "b", "2.15.0", "2.15")
    document = report("env", tf.prefix)
    assert "a needs 2.14; b needs 2.15" in document["summary"][0]
    assert (document["status"], document["fix"]) == (1, f"abicheck rebuild {tf.prefix}")


def test_a_conda_install_gets_condas_advice(good, tmp_path):
    tf = MiniTensorFlow(tmp_path, version="2.16.1")
    (tf.site / "tensorflow-2.16.1.dist-info/INSTALLER").write_text("conda")
    # conda keeps the libraries in the prefix's lib folder, and links to them.
    framework = tf.package / FRAMEWORK
    framework.symlink_to(framework.rename(tf.prefix / "lib" / FRAMEWORK))
    for_release(tf, good, "a", "1.0", "2.15")
    document = report("env", env={"CONDA_PREFIX": tf.prefix})
    assert f"LD_LIBRARY_PATH={tf.prefix}/lib" in document["summary"][1]
    fix = document["fix"]
    assert f"conda remove --force -p {tf.prefix} tensorflow tensorflow-base" in fix.replace(
        "micromamba", "conda"
    )
    (described,) = report("inspect", tf.prefix)["tensorflows"]
    assert (described["installer"], described["python"]) == ("conda", "3.11")


@pytest.mark.slow
def test_two_flavors_in_one_folder_get_a_line_that_mends_them(mini, tmp_path):
    def run(line):
        variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "index", "PIP_CONFIG_FILE": os.devnull}
        subprocess.run(line, shell=True, check=True, env=os.environ | variables)

    for name in ("tensorflow", "tensorflow-cpu"):
        make_wheel(tmp_path / "index", mini.files, name, "2.99.0")
    run(f"{sys.executable} -m venv v && v/bin/pip install tensorflow-cpu tensorflow")
    assert abicheck("env", "v").returncode == 0
    document = report("env", "v", "--strict")
    assert (document["status"], "all own" in document["doubts"][0]) == (1, True)
    run(document["fix"])
    assert abicheck("env", "v", "--strict").returncode == 0

    run("v/bin/pip install tensorflow-cpu tensorflow && v/bin/pip uninstall -y tensorflow")
    done = abicheck("env", "v")
    assert (done.returncode, "tensorflow-cpu 2.99.0 is installed in" in done.stderr) == (2, True)
    run(done.stderr.partition("put them back: ")[2])
    assert abicheck("env", "v", "--strict").returncode == 0


def test_an_extension_left_behind_by_a_change_of_python_is_no_pass(mini, good, tmp_path):
    prefix = tree(tmp_path / "env", {"bin/python3.6": "", "lib/python3.6/site-packages/a.py": ""})
    (prefix / "bin/python3").symlink_to("python3.6")
    install(make_wheel(tmp_path, {"demo/a.so": good}), prefix / "lib/python3.11/site-packages")
    done = abicheck("env", prefix)
    assert (done.returncode, "a Python that is gone" in done.stdout + done.stderr) == (1, True)


@pytest.mark.parametrize("name", ["ops.bin", "ops", "ops.so.cpu"])
def test_an_installed_library_by_another_name(tf, tmp_path, name):
    code = "namespace tensorflow { int Gone(); } int f() { return tensorflow::Gone(); }"
    broken = compile_library(tmp_path / "broken.so", code)
    install(make_wheel(tmp_path, {f"demo/{name}": broken}), tf.site)
    assert verdicts(tf) == (1, {"demo": "incompatible"})


def test_a_backup_that_no_package_lists_is_no_library(tf, tmp_path):
    install(make_wheel(tmp_path, {"demo/ops.so": tf.extension(tmp_path / "ops.so")}), tf.site)
    tf.extension(tf.site / "demo/ops.so.bak", linked=False)
    assert verdicts(tf) == (0, {"demo": "compatible"})
