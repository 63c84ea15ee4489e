"""Which build files of a project run, and what a failed build tells its user to do next."""

import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from abicheck.compilers.conda import Conda
from abicheck.errors import AbicheckError
from abicheck.inputs.wheel import open_wheel
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.backends.next_steps import NextStep, in_log, with_next_steps
from abicheck.rebuild.backends.project.copy import redirected
from abicheck.rebuild.request import LooseOptions, Request
from abicheck.rebuild.sources import loose, migrate, sdist
from abicheck.rebuild.sources.neighbours import with_neighbours
from abicheck.rebuild.sources.plan import plan
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from tests.support import downloads
from tests.support.rebuilding import rebuild, scale_op, tree
from tests.support.running import exercise

OP = "REGISTER_OP(Scale)"
MAKE, CMAKE = "op.so:\n\tg++ -shared op.cc", "project(core CXX)"
PACKS, COMPILES = "setup(packages=['a'])  # has_ext_modules", "Extension('a', ['src/op.cc'])"
BINDING = {"CMakeLists.txt": CMAKE, "include/core.h": "", "tf/src/op.cc": OP}
BINDING["tf/setup.py"] = COMPILES + ', "../include", "../build"'


def planned(folder):
    sources = SourceTree(folder)
    return with_neighbours(sources, plan(sources))


@pytest.mark.parametrize(
    ("files", "start", "expected"),
    [
        ({"setup.py": PACKS, "Makefile": MAKE, "op.cc": OP}, ".", ["Makefile", "setup.py"]),
        ({"setup.py": COMPILES, "Makefile": MAKE, "src/op.cc": OP}, ".", ["setup.py"]),
        ({"setup.py": PACKS, "Makefile": "lint:", "a/Makefile": MAKE, "a/op.cc": OP}, ".", ["a/Makefile", "setup.py"]),
        ({"src/cpp/Makefile": MAKE, "src/cpp/op.cc": OP, "docs/Makefile": "html:"}, ".", ["src/cpp/Makefile"]),
        ({"a/make.sh": "g++ -shared b/op.cc", "a/make_cuda9.sh": "g++ -shared b/op.cc", "a/b/op.cc": OP,
          "a/data.sh": "wget op"}, ".", ["a/make.sh"]),
        ({"clone/.git/HEAD": "", "clone/Makefile": MAKE, "clone/op.cc": OP}, ".", []),
        ({"setup.py": PACKS, "Makefile": "upload:\nclean:\n\trm *.so", "op.cc": OP}, ".", ["setup.py"]),
        ({"Makefile": MAKE, "a/Makefile": MAKE + " && cp op.so ../lib # ../build", "a/op.cc": OP}, "a", ["Makefile"]),
        (BINDING, ".", ["CMakeLists.txt", "tf/setup.py"]),
        (BINDING, "tf", ["CMakeLists.txt", "tf/setup.py"]),
    ],
)  # fmt: skip
def test_the_steps_of_a_project(tmp_path, files, start, expected):
    steps = planned(tree(tmp_path, files) / start).steps
    assert [str(step.file) for step in steps] == expected


def test_only_the_neighbours_that_a_project_names_are_copied(tmp_path):
    files = {"op/Makefile": MAKE + " -I../include", "op/op.cc": '#include "../util/a.h"'}
    tree(
        tmp_path,
        files | {"include/b.h": "", "util/a.h": "", "include/huge.jpg": "", "other/c.h": ""},
    )
    copied, own, _ = planned(tmp_path / "op")
    assert (own, set(map(str, copied.entries))) == (
        Path("op"),
        {*files, "include/b.h", "util/a.h"},
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [("/dt9/usr/bin/g++ -c", "g++ -c"), ("P=/usr/bin/python3.8", "P=python3.8"), ('CC="/usr/bin/gcc"', 'CC="gcc"'),
     *((text, text) for text in ['home + "/bin/nvcc"', '"$HOME"/x/y', '"$HOME"/env/bin/python', 'top + "/cuda/bin/nvcc"', "~/bin/gcc", "$(CUDA)/bin/nvcc", "#!/usr/bin/python"])],
)  # fmt: skip
def test_only_a_whole_path_to_a_program_is_redirected(old, new):
    assert redirected(old, None) == new


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Status valid = f(); g(valid.error_message());", "g(std::string(valid.message()));"),
        ("auto r = f(); if (!r.ok()) g(r.error_message());", "g(std::string(r.message()));"),
        ("g(context->status().error_message());", "g(std::string(context->status().message()));"),
        ("g(status->error_message());", "g(std::string(status->message()));"),
        ("if (errors::IsNotFound(s)) f();", "if (absl::IsNotFound(s)) f();"),
        ("p = tensorflow::MakeUnique<A>(1);", "p = std::make_unique<A>(1);"),
        ("v = result.ConsumeValueOrDie();", "v = std::move(result).value();"),
        ("d->tensorflow_gpu_device_info()", "d->tensorflow_accelerator_device_info()"),
        (
            "Status s(error::Code::INTERNAL, m);",
            "Status s(static_cast<absl::StatusCode>(::tensorflow::error::INTERNAL), m);",
        ),
        (
            '#include "tensorflow/a.h"\nstd::stack<int> s{FLT_MAX};',
            '#include <float.h>\n#include "tensorflow/a.h"\nstd::stack<int> s{FLT_MAX};',
        ),
        (
            "#include <cfloat>\n#include <tensorflow/a.h>\nFLT_MAX",
            "<cfloat>\n#include <tensorflow/a.h>\nFLT_MAX",
        ),
        ("GetWindowedOutputSize(f(a, b), c, s, p, &o, &q)", "(f(a, b), c, 1, s, p, &o, &q)"),
        ("GetWindowedOutputSizeV2(a, b, d, s, p, &o, &q)", "OutputSize(a, b, d, s, p, &o, &q)"),
        ("LaunchBatchMatMul<D, T>::Launch(c, x, y, a, b, t, u, m, &o)", "u, false, false, m, &o)"),
        ("PersistentTensor t; f(*a.t[i].AccessTensor(c));", "Tensor t; f(*(&a.t[i]));"),
        ("c->allocate_persistent(d, S({1, 2}), &t, nullptr)", "c->allocate_temp(d, S({1, 2}), &t)"),
        ("c->allocate_persistent(d, s, &t, &p, a)", "c->allocate_temp(d, s, *(&p) = &t, a)"),
        ("Reply reply; g(reply.error_message());", "g(reply.error_message());"),
    ],
)
def test_only_tensorflows_own_old_names_are_renamed(mini, tmp_path, old, new):
    tree(tmp_path, {"op.cc": f"// tensorflow\n{old}"})
    changed = migrate.migrated(SourceTree(tmp_path), Host(locate(str(mini.prefix))))
    assert changed.get(Path("op.cc"), old).endswith(new)


def test_a_failure_names_every_next_step_at_once(mini, tmp_path):
    files = {
        "a.cc": "#include <jpeglib.h>",
        "b.h": "#ifndef B\n#define B\n#include <fftw3.h>\n#ifdef MPI\n#include <mpi.h>\n#endif\n#endif",
        "c.cc": "#include <unicode/uchar.h>\ntensorflow::Status::OK();",
        "BUILD": 'cc_library(deps = ["@icu//:common"])',  # which has a stand-in
        ".gitmodules": '[submodule "a"]\n\tpath = third_party/a\n',
    }
    log = "a.cc:1:10: fatal error: 'jpeglib.h' file not found\nsh: 1: swig: not found\n"
    log += "-- Could NOT find MPI (missing: MPI_C_FOUND)\n"
    log += "make: virtualenv: No such file or directory\n"
    log += "ModuleNotFoundError: No module named 'Cython'"
    request, host = Request("manylinux2014", Conda()), Host(locate(str(mini.prefix)))
    error = with_next_steps(
        BuildError(log, Path("log")), request, SourceTree(tree(tmp_path, files)), host
    )
    options = "--build-requires Cython --conda libjpeg-turbo --conda swig --build-requires virtualenv --migrate --conda fftw"
    assert f"In all, add: {options}. " in str(error)
    assert "Its submodule third_party/a is empty" in str(error)


@pytest.mark.slow
def test_make_gets_protoc_and_gcc_and_not_this_machines_nvcc(tmp_path):
    """Only GCC takes its flag, and its message is derived from, as old protobuf allowed."""
    python = downloads.tensorflow_2_15()
    rule = "op.so:\n\t! command -v nvcc\n\tneighbour\n\techo $(MAKEFLAGS) | grep j2\n"
    rule += "\t$(CXX) -fconserve-stack -c -xc /dev/null -o none.o\n"
    rule += "\tprotoc --cpp_out=. a.proto\n\t$(CXX) -shared op.cc a.pb.cc -o $@\n"
    before = '#include "a.pb.h"\nstruct B : A {};'
    files = {
        "Makefile": rule,
        "a.proto": 'syntax = "proto3"; message A { int32 n = 1; }',
        "unused.cu": "",
    }
    tree(tmp_path / "project", files | {"op.cc": scale_op("factor_ + B().n()", before)})
    for name in ("nvcc", "neighbour"):
        tree(tmp_path / "bin", {name: "#!/bin/sh"}).joinpath(name).chmod(0o755)
    path = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    done = rebuild(python, "--workspace=project", "--jobs=2", env=path, status=0)
    assert "starts again with --compiler gcc" in done.stderr
    assert exercise(python, tmp_path / "abicheck-out/op.so") == ["works"]


@pytest.mark.slow
def test_a_library_that_setup_py_leaves_out_is_added_to_the_wheel(tmp_path):
    setup = 'from setuptools import setup; setup(name="demo", packages=["demo"], package_dir={"": "src"})'
    files = {"setup.py": setup, "src/demo/__init__.py": "", "op.cc": scale_op()}
    files["Makefile"] = "src/demo/_scale.so:\n\t$(CXX) -shared op.cc -o $@"
    rebuild(downloads.tensorflow_2_19(), "--workspace", tree(tmp_path / "p", files), status=0)
    with zipfile.ZipFile(next(tmp_path.glob("abicheck-out/*.whl"))) as wheel:
        assert b"demo/_scale.so,sha256=" in wheel.read("demo-0.0.0.dist-info/RECORD")


def test_eigens_copies_of_type_traits_become_the_standard_ones(mini, tmp_path):
    old = "namespace Eigen { internal::enable_if<a>::type f(Eigen::internal::conditional <b>, internal::remove_all<c>); }"
    changed = migrate.migrated(
        SourceTree(tree(tmp_path, {"a.h": old})), Host(locate(str(mini.prefix)))
    )
    new = "namespace Eigen { std::enable_if<a>::type f(std::conditional <b>, internal::remove_all<c>); }"
    assert changed == {Path("a.h"): new}


@pytest.mark.slow
def test_a_project_in_a_subfolder_whose_first_goal_is_clean(tmp_path):
    files = {
        "a/setup.py": 'from setuptools import setup, Extension; setup(name="demo", packages=["demo"])',
        "a/demo/__init__.py": "LIBRARY = '_scale.so'",
        "a/cc/op.cc": scale_op(),
        "a/cc/Makefile": "clean:\n\trm -f *.so\ncpu:\n\tg++ -shared op.cc -o _scale.so\n",
    }
    rebuild(downloads.tensorflow_2_19(), "--workspace", tree(tmp_path / "p", files), status=0)
    with zipfile.ZipFile(next(tmp_path.glob("abicheck-out/*.whl"))) as wheel:
        assert "demo/_scale.so" in wheel.namelist()


def test_a_failed_download_is_not_put_down_to_cuda():
    log = "CMAKE_CUDA_COMPILER is nvcc\nCould not resolve host: example.invalid"
    steps = list(in_log(log, Request("manylinux2014", Conda())))
    assert steps == [NextStep("Its build downloads something. Check the network")]


@pytest.mark.slow
def test_a_project_with_old_limits_whose_first_goal_is_an_object(tmp_path):
    """Its NumPy would keep TensorFlow from importing, and its wheel from being installed."""
    setup = "import numpy; assert numpy.__version__ > '2'; from setuptools import setup\n"
    setup += "import importlib.util, os; package = importlib.util.find_spec('tensorflow').origin\n"
    setup += "os.stat(package.replace('__init__.py', 'libtensorflow_framework.so'))\n"
    setup += (
        "setup(name='demo', packages=['demo'], install_requires=['tensorflow==2.3', 'numpy<1.19'])"
    )
    files = {
        "pyproject.toml": "[build-system]\nrequires = ['setuptools', 'numpy<2']",
        "setup.py": setup,
        "demo/__init__.py": "",
        "op.cc": scale_op(),
        "Makefile": "OP = demo/_op.so\nop.o:\n\t$(CXX) -fPIC -c op.cc\n$(OP): op.o\n\t$(CXX) -shared $^ -o $@\n",
    }
    options = "--migrate", "--workspace", tree(tmp_path / "p", files)
    rebuild(downloads.tensorflow_2_19(), *options, status=0)
    wheel = open_wheel(next(tmp_path.glob("abicheck-out/*.whl")))
    assert [library.path for library in wheel.libraries] == ["demo/_op.so"]
    numpy, tensorflow = wheel.metadata.requires
    assert (numpy, "==2.19" in tensorflow) == ("numpy", True)


@pytest.mark.slow
def test_a_package_gets_the_libraries_that_the_first_goal_leaves_out(tmp_path):
    files = {
        "setup.py": "from setuptools import setup; setup(name='demo', packages=['demo'])\n"
        "import os; os.listdir('build')  # which is absent when it is only asked for its needs",
        "demo/__init__.py": "",
        **dict.fromkeys(["a.cc", "b.cc"], scale_op()),
        "Makefile": "other/c.so:\n\tfalse\n".join(
            f"demo/{name}.so:\n\t$(CXX) -shared {name}.cc -o $@\n" for name in "ab"
        ),
    }
    files["b.cc"] = files["b.cc"].replace('"Scale"', '"Other"')
    rebuild(downloads.tensorflow_2_19(), "--workspace", tree(tmp_path / "p", files), status=0)
    wheel = open_wheel(next(tmp_path.glob("abicheck-out/*.whl")))
    assert [library.path for library in wheel.libraries] == ["demo/a.so", "demo/b.so"]


@pytest.mark.parametrize(
    ("old", "before"),
    [
        ('#include <memory>\n#include "tensorflow/a.h"\n', '#include "tensorflow/a.h"'),
        ('\ufeff#include "tensorflow/a.h"\n', '#include "tensorflow/a.h"'),
        ('#if GPU\n#include "tensorflow/a.h"\n#endif\n#include "tensorflow/b.h"\n', '#include "tensorflow/'),
    ],
)  # fmt: skip
def test_a_header_is_added_where_every_build_sees_it(mini, tmp_path, old, before):
    old += "absl::WrapUnique(p);"
    (tmp_path / "op.cc").write_bytes(old.encode())
    changed = migrate.migrated(SourceTree(tmp_path), Host(locate(str(mini.prefix))))
    new = old.replace(before, f'#include "absl/memory/memory.h"\n{before}')
    assert changed == {Path("op.cc"): new}


def test_git_takes_the_patch_of_a_source_with_a_link_to_it(mini, tmp_path):
    project = SourceTree(tree(tmp_path, {"real.cc": "tensorflow::Status::OK();\n"}))
    (tmp_path / "link.cc").symlink_to("real.cc")
    patch = migrate.patch(project, migrate.migrated(project, Host(locate(str(mini.prefix)))))
    subprocess.run(["git", "apply"], input=patch, text=True, check=True)
    assert "OK()" not in (tmp_path / "link.cc").read_text()


def test_loose_sources_keep_a_header_after_a_byte_order_mark_and_one_that_is_named(tmp_path):
    tree(tmp_path, {"op.h": "", "by_macro.h": ""})
    (tmp_path / "op.cc").write_bytes(b'\xef\xbb\xbf#include "op.h"\n')
    found = loose.gather([tmp_path / "op.cc", tmp_path / "by_macro.h"], LooseOptions())
    assert sorted(map(str, found.tree.entries)) == ["by_macro.h", "op.cc", "op.h"]


def test_an_output_folder_is_left_out_unless_it_has_sources(tmp_path):
    tree(tmp_path, {"pkg/op.cc": "", "out/op.so": ""})
    assert Path("pkg/op.cc") in SourceTree(tmp_path, tmp_path / "pkg").entries
    tree(tmp_path, {"out/unpacked/a.py": ""})
    assert SourceTree(tmp_path, tmp_path / "out").entries == [Path("pkg/op.cc")]


def test_an_environment_in_a_hidden_folder_is_not_copied(tmp_path):
    project = tree(tmp_path / "project", {".tox/py/pyvenv.cfg": "", ".tox/log": ""})
    SourceTree(project).copy_into(tmp_path / "copy", {}, lambda path: True)
    assert os.listdir(tmp_path / "copy/.tox") == ["log"]


def test_a_zipped_sdist_with_damaged_data_is_refused(tmp_path):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", "text" * 100)
    whole = Path("a.zip").read_bytes()
    Path("a.zip").write_bytes(whole[:31] + b"\xff" * 4 + whole[35:])
    with pytest.raises(AbicheckError, match="cannot unpack it"):
        sdist.unpacked(tmp_path / "a.zip")
