"""Projects that bring their own build, and loose sources with options."""

import subprocess
import sys
import tarfile
import zlib

import pytest

from abicheck import check_library
from abicheck.binary.formats import read_binary
from tests.support import downloads
from tests.support.build import EXAMPLE, make_wheel
from tests.support.rebuilding import rebuild, run_with, scale_op, snapshot, tree
from tests.support.running import abicheck, exercise

SETUP = """
import tensorflow as tf
from setuptools import Extension, setup

op = Extension(
    "demo._scale",
    ["scale_op.cc"],
    libraries=["yaml"],
    extra_compile_args=[*tf.sysconfig.get_compile_flags(), "-std=c++11", "-D_GLIBCXX_USE_CXX11_ABI=0"],
    extra_link_args=tf.sysconfig.get_link_flags(),
)
setup(name="demo", version=tf.__version__, packages=["demo"], ext_modules=[op])
"""
USES_YAML = "#include <yaml.h>\nstatic int One() { return yaml_get_version_string()[0] == '0'; }"
LOADS_IT = """
import glob, tensorflow as tf
ops = tf.load_op_library(glob.glob(__path__[0] + "/_scale*.so")[0])
"""
CMAKE = """
cmake_minimum_required(VERSION 3.1)
project(demo C CXX)
set(CMAKE_CXX_STANDARD 11)
find_package(OpenMP REQUIRED)
add_library(helper SHARED helper.c)
set_target_properties(helper PROPERTIES VERSION 1.2 SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY lib)
target_link_libraries(helper OpenMP::OpenMP_C)
add_library(scale MODULE scale_op.cc)
target_link_libraries(scale helper)
"""
PARALLEL = """
#include <omp.h>
int One(void) {
  int threads = 0;
#pragma omp parallel num_threads(3) reduction(+ : threads)
  threads += 1;
  return threads == 3;
}
"""
OLD_OP = """
#include "tensorflow/core/public/version.h"
#include "tensorflow/core/platform/status.h"
#include "third_party/eigen3/Eigen/Core"
#if TF_MAJOR_VERSION != 2 || TF_MINOR_VERSION < 15
#error the oldest branch
#endif
[[deprecated]] static int Old() { return 1; }
static int One() { return tensorflow::Status::OK().ok() * Old(); }
"""


@pytest.fixture(scope="module")
def python():
    return downloads.tensorflow_2_19()


@pytest.mark.slow
@pytest.mark.weekly
def test_an_sdist_gives_a_wheel_with_its_dependency_bundled(python, tmp_path):
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools", "tensorflow==2.3.0"]',
        "setup.py": SETUP,
        "scale_op.cc": scale_op("factor_ * One()", USES_YAML, EXAMPLE),
        "demo/__init__.py": LOADS_IT,
    }
    with tarfile.open("demo.tar.gz", "w:gz") as archive:
        archive.add(tree(tmp_path / "demo-1", files), "demo-1")
    done = rebuild(python, "demo.tar.gz", "--conda=yaml=0.2.5", "--strict", status=0)
    assert "-std=c++17 overrides the project's -std=c++11" in done.stderr
    assert 'requires no TensorFlow: add "tensorflow-cpu==2.19.1"' in done.stdout
    (wheel,) = (tmp_path / "abicheck-out").iterdir()
    assert wheel.name == "demo-2.19.1-cp311-cp311-manylinux2014_x86_64.manylinux_2_17_x86_64.whl"
    code = "import demo; print(demo.ops.scale([2.0], factor=3).numpy())"
    assert run_with(python, wheel, code) == "[6.]"
    assert "Permission" in next(tmp_path.glob("site/*/licenses/bundled/libyaml*/*")).read_text()
    assert [p.name[:7] for p in (tmp_path / "site/demo.libs").iterdir()] == ["libyaml"]
    library = next(tmp_path.glob("site/demo/*.so"))
    assert check_library(library, python).built_for.evidence[0].startswith("stamp of")
    audit = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert 'to "manylinux_2_17_x86_64"' in " ".join(audit.split())


@pytest.mark.slow
def test_cmake_with_a_helper_library_and_openmp(python, tmp_path):
    files = {
        "CMakeLists.txt": CMAKE,
        "helper.c": PARALLEL,
        "scale_op.cc": scale_op("factor_ * One()", 'extern "C" int One();'),
        "build/CMakeCache.txt": "CMAKE_HOME_DIRECTORY:INTERNAL=/another/machine",
    }
    before = snapshot(project := tree(tmp_path / "my project", files))
    rebuild(python, "--workspace", project, "--strict", status=0)
    assert snapshot(project) == before
    moved = (tmp_path / "abicheck-out").rename(tmp_path / "elsewhere")
    assert exercise(python, moved / "build/libscale.so") == ["works"]


@pytest.mark.slow
@pytest.mark.weekly
def test_make_for_two_tensorflows(python, tmp_path):
    other = downloads.tensorflow_2_15()
    files = {
        "Makefile": "op.so: op.cc\n\t/usr/bin/g++ -std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0 -shared $< -o $@\n",
        "op.cc": EXAMPLE.read_text(),
        "op.so": "left by a build for N10tensorflow, and newer than its source",
    }
    rebuild(python, "--tf", other, "--strict", cwd=tree(tmp_path, files), status=0)
    new, old = (tmp_path / f"abicheck-out/tensorflow-cpu-{v}/op.so" for v in ("2.19.1", "2.15.0"))
    assert exercise(python, new) == ["works"]
    assert exercise(other, old, new) == ["works", "does not load"]


@pytest.mark.slow
@pytest.mark.weekly
def test_old_sources_get_a_hint_then_a_patch(tmp_path):
    python = downloads.tensorflow_2_20()
    files = {
        "compile.sh": "TF_INC=$(python -c 'import tensorflow as tf; print(tf.sysconfig.get_include())')\n"
        "test -d $TF_INC/external/nsync/public || exit 1\n"
        "g++ -std=c++11 -shared op.cc -o op.so -I $TF_INC -ltensorflow_framework\necho done",
        "op.cc": scale_op("factor_ * One()", OLD_OP),
    }
    before = snapshot(project := tree(tmp_path / "old", files))
    arguments = "--workspace=old", "--command", "sh compile.sh"
    failed = rebuild(python, *arguments, status=2)
    assert "no member named 'OK'" in failed.stderr
    assert "add --migrate" in failed.stderr
    assert "deprecated" not in failed.stderr

    rebuild(python, *arguments, "--migrate", "--strict", status=0)
    assert snapshot(project) == before
    assert exercise(python, tmp_path / "abicheck-out/op.so") == ["works"]
    subprocess.run(["git", "apply", "../abicheck-out/migrate.patch"], cwd=project, check=True)
    assert (project / "op.cc").read_text() == files["op.cc"].replace("Status::OK()", "Status()")


@pytest.mark.slow
def test_loose_sources_with_every_option(python, tmp_path):
    before = '#include "pkg/op.h"\n#include <far.h>\n' + USES_YAML.replace("One", "Yaml")
    files = {
        "root/pkg/op.cc": scale_op("factor_ * One() * Yaml() * FAR * GIVEN", before),
        "root/pkg/op.h": 'extern "C" int One();',
        "root/pkg/helper.c": PARALLEL,
        "far away/far.h": "#define FAR 1",
    }
    tree(tmp_path, files)
    options = "-I", "far away", "-DGIVEN=(2 - 1)", "-lyaml", "--conda=yaml=0.2.5", "--name=mine"
    rebuild(python, "root/pkg/op.cc", "root/pkg/helper.c", *options, "--strict", status=0)
    assert exercise(python, tmp_path / "abicheck-out/mine.so") == ["works"]


@pytest.mark.slow
@pytest.mark.weekly
def test_a_python_project_for_a_tensorflow_that_is_not_installed(tmp_path):
    setup = SETUP.replace('libraries=["yaml"],', "")
    files = {"setup.py": setup, "scale_op.cc": "int f() { return 1; }", "demo/__init__.py": ""}
    rebuild(downloads.wheel("tensorflow-cpu==2.19.1"), cwd=tree(tmp_path, files), status=0)
    assert [wheel.name[:12] for wheel in (tmp_path / "abicheck-out").iterdir()] == ["demo-2.19.1-"]


@pytest.mark.slow
def test_make_with_gcc(tmp_path):
    python = downloads.tensorflow_2_2()
    files = {"Makefile": "op.so:\n\t$(CXX) -shared op.cc -o $@\n", "op.cc": EXAMPLE.read_text()}
    rebuild(python, cwd=tree(tmp_path, files), status=0)
    assert "GCC" in read_binary(tmp_path / "abicheck-out/op.so").compilers[0]
    assert exercise(python, tmp_path / "abicheck-out/op.so") == ["works"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("echo oops; exit 3", "oops"),
        ("true", "made no shared library"),
        ("g++ -shared a.cc -o a.so", "--conda NAME"),
    ],
)
def test_a_failed_command_keeps_the_last_output(python, tmp_path, command, message):
    tree(tmp_path, {"a.cc": "#include <absent.h>", "abicheck-out/a.so": "earlier"})
    assert message in rebuild(python, "--command", command, status=2).stderr
    assert (tmp_path / "abicheck-out/a.so").read_text() == "earlier"


def test_dry_run_of_cmake(mini, tmp_path):
    tree(tmp_path, {"CMakeLists.txt": ""})
    variables = {"ABICHECK_CACHE_DIR": tmp_path / "cache"}
    done = abicheck("rebuild", "--tf", mini.prefix, "--dry-run", "scale", env=variables)
    assert done.stdout.endswith("--target scale\n")
    assert not (tmp_path / "cache/toolchains").exists()


VANDAL = """
import os, pathlib, numpy, tensorflow as tf
print("built with", tf.__version__)
folders = [tf.sysconfig.get_include(), tf.sysconfig.get_lib(), numpy.get_include()]
for folder in (*folders, os.environ["TF_HEADER_DIR"], os.environ["TF_SHARED_LIBRARY_DIR"]):
    pathlib.Path(folder, "added").write_text("by the build")
with open(folders[0] + "/tensorflow/core/framework/op.h", "a") as header:
    assert "#error" not in open(header.name).read()
    header.write("#error patched")
"""


@pytest.mark.slow
def test_a_build_cannot_change_the_environment(tmp_path):
    """Its requirement needs `tensorflow`, as tf-keras does, and it writes wherever it can."""
    python = downloads.environment("untouched", "3.11", downloads.wheel("tensorflow-cpu==2.19.1"))
    index = tmp_path / "index"
    make_wheel(index, {"tensorflow/__init__.py": "raise SystemExit"}, "tensorflow", "2.0.99")
    make_wheel(index, {}, "needs-any", requires=["tensorflow>=2.19"])
    make_wheel(index, {}, "needs-other", requires=["tensorflow==2.0.99"])
    setup = SETUP.replace('libraries=["yaml"],', "")
    before = digests(python.parent.parent)
    for requirement in ("needs-any", "needs-other"):
        files = {
            "pyproject.toml": f'[build-system]\nrequires = ["setuptools", "{requirement}"]',
            "setup.py": f"import os\nif 'bdist_wheel' in os.sys.argv: exec({VANDAL!r})" + setup,
            "scale_op.cc": "int f() { return 1; }",
            "demo/__init__.py": "",
        }
        variables = {"PIP_FIND_LINKS": index, "PYTHONPYCACHEPREFIX": ""}
        rebuild(python, cwd=tree(tmp_path / "demo", files), env=variables, status=0)
        assert next(tmp_path.glob("demo/abicheck-out/*")).name.startswith("demo-2.19.1-")
    assert digests(python.parent.parent) == before


def digests(folder):
    return {p: p.is_file() and zlib.crc32(p.read_bytes()) for p in folder.rglob("*")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "helper", "message"),
    [
        ("REGISTER_OP(Broken);", "", "op.cc:1:1: error"),
        ("#if 0\nREGISTER_OP()\n#endif", "broken", "helper.cc:1:1: error"),
        ("#if 0\nREGISTER_OP()\n#endif", "", "left out every op"),
    ],
)
def test_an_error_that_the_build_swallows_is_shown(python, tmp_path, op, helper, message):
    setup = """from setuptools import Extension, setup
setup(name="a", py_modules=[], ext_modules=[
    Extension("ops", ["helper.cc", "op.cc"], optional=True), Extension("other", ["other.c"])])"""
    files = {"setup.py": setup, "op.cc": op, "helper.cc": helper, "other.c": ""}
    project = tree(tmp_path.parent / "swallowing", files)  # one folder, to share a build's Python
    assert message in rebuild(python, cwd=project, status=2).stderr
    assert not list(project.glob("abicheck-out/*"))


@pytest.mark.slow
def test_a_failed_probe_and_a_second_try_are_no_errors(python, tmp_path):
    rule = "op.so:\n\t-$(CXX) -c probe.cc\n\t$(CXX) -c op.cc -mnothing || $(CXX) -c op.cc -o op.o\n"
    files = {"probe.cc": "#include <absent.h>", "op.cc": scale_op()}
    files["Makefile"] = rule + "\t$(CXX) -shared op.o -o op.so\n"
    rebuild(python, "--strict", cwd=tree(tmp_path, files), status=0)


@pytest.mark.slow
@pytest.mark.weekly
def test_a_package_for_python_2_finds_its_library_by_the_old_name(tmp_path):
    setup = """from setuptools import Extension, setup
setup(name="demo", version="1", packages=["demo"], ext_modules=[Extension("demo.scale", ["op.cc"])])"""
    loader = "import tensorflow as tf\nops = tf.load_op_library(__file__[:-7] + '/scale.so')"
    files = {"setup.py": setup, "op.cc": scale_op(), "demo/__init__.py": "", "demo/ops.py": loader}
    python, options = downloads.tensorflow_2_19(), ("--workspace", tree(tmp_path / "p", files))
    assert "`import demo.ops` fails" in rebuild(python, *options, tried=True, status=0).stdout
    done = rebuild(python, *options, "--migrate", tried=True, status=0)
    assert "1 library loads and `import demo` works" in done.stdout
