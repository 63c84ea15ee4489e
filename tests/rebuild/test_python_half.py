"""The mending of a package's Python files, and the data that it goes by."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from abicheck.db import python_renames
from abicheck.rebuild.obstacles import Obstacles
from abicheck.rebuild.packaging.metadata import MetadataChanges
from abicheck.rebuild.packaging.requirements import loosened
from abicheck.rebuild.sources import migrate
from abicheck.rebuild.sources.python import PythonMending, version_checks
from abicheck.rebuild.sources.python.refused_options import with_accepted_options
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.rebuild.trial.import_failure import ImportFailure
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from tests.support import downloads
from tests.support.rebuilding import rebuild, run_with, tree

OPS = "from tensorflow.python.framework import ops\n"
SLICES = "from tensorflow.python.framework import indexed_slices\n"
MENDED = {
    "from keras.engine import base_layer": "from tf_keras.src.engine import base_layer",
    "from keras.src.engine import x  # why": "from tf_keras.src.engine import x  # why",
    "import keras\nkeras.layers.Dense": "import tf_keras as keras\nkeras.layers.Dense",
    "if x:\n\timport keras.backend as K": "if x:\n\timport tf_keras.backend as K",
    "from keras.utils import tf_utils, Sequence": (
        "from tf_keras.src.utils import tf_utils\nfrom tf_keras.utils import Sequence"
    ),
    "import numpy as xp\né = 'ü', xp.Inf, xp.float": "import numpy as xp\né = 'ü', xp.inf, float",
    "from numpy import product": "from numpy import prod as product",
    "from tensorflow.python.training.tracking import base as b": (
        "from tensorflow.python.trackable import base as b"
    ),
    f"{OPS}ops.IndexedSlices, ops.Graph": (
        f"{OPS}from tensorflow.python.framework import indexed_slices\n"
        "indexed_slices.IndexedSlices, ops.Graph"
    ),
    f"def a():\n {OPS}def b():\n {OPS} ops.IndexedSlices": (
        f"def a():\n {OPS} {SLICES}def b():\n {OPS} {SLICES} indexed_slices.IndexedSlices"
    ),
    "import numpy as np\ndef f(object): np.object": (
        "import numpy as np\nimport builtins\ndef f(object): builtins.object"
    ),
    "import numpy\n# \udce9\n['\udce9', numpy.Inf]": "import numpy\n# \udce9\n['\udce9', numpy.inf]",
}
UNTOUCHED = [
    "'from keras import layers'  # np.Inf",
    "from . import keras\nkeras.engine",
    "import keras_nlp, mine.keras",
    "import jax.numpy as np\nnp.product",
    "import numpy as np\nnp.float32, a.np.float",
    "print 'import keras'\nimport keras",
    "import numpy as np\nnp.float = np.float32\nnp.float(1)",
    pytest.param("import numpy\nversion = (" + "'a' + " * 400 + "'').strip()", id="deep"),
]


@pytest.fixture(scope="module")
def mending(mini):
    return PythonMending(Host(locate(str(mini.prefix))), made_for="2.15.1")


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize("old", MENDED)
def test_a_moved_name_is_rewritten_once(mending, old, start, newline):
    def saved(text):
        return start + f"{text}\n".replace("\n", newline)

    assert mending.changes({"a.py": saved(old)}) == {"a.py": saved(MENDED[old])}
    assert mending.changes({"a.py": saved(MENDED[old])}) == {}


@pytest.mark.parametrize("text", UNTOUCHED)
def test_what_only_looks_like_one_stays(mending, text):
    assert mending.changes({"a.py": text}) == {}


def test_before_keras_had_src_any_of_its_modules_had_private_names(mending):
    old = "from keras import backend\nfrom keras.layers.merge import Add\n"
    new = "from tf_keras.src import backend\nfrom tf_keras.src.layers import Add\n"
    assert PythonMending(mending.host, "2.10.0").changes({"a.py": old}) == {"a.py": new}


def test_a_package_for_keras_3_keeps_it(mending):
    files = {"a.py": "import keras\nimport tensorflow as tf\ntf.keras.Model\n"}
    assert PythonMending(mending.host).changes(files) == {}
    assert PythonMending(mending.host).changes(files | {"b.py": "import keras.engine"})["a.py"]
    assert (
        PythonMending(mending.host).changes(files | {"examples/b.py": "import keras.engine"}) == {}
    )
    both = "try:\n  from keras import ops\nexcept ImportError:\n  import keras.engine"
    assert PythonMending(mending.host).changes(files | {"b.py": both}) == {}
    assert PythonMending(mending.host).changes({"a.py": both, "b.py": "import keras.engine"})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('MIN_TF_VERSION = "2.13.0"\nMAX_TF_VERSION = "2.16.0"', ("2.16.0", "2.23.0")),
        ('assert tf.__version__.startswith("2.4.")', ("2.4.", "2.22.")),
        ('v = tf.__version__\nif v != "2.4.1":\n  raise OSError', ("2.4.1", "2.22.1")),
        ('if not V("2.3") <= V(tf.__version__) < V("2.6"):\n  raise OSError', ("2.6", "2.23")),
        ('if tf.__version__ < "2.4":\n  raise OSError', ("", "")),
        ('if tf.__version__ >= "2.4":\n  a = 1\nelse:\n  a = 2', ("", "")),
        ('assert numpy.__version__ < "2.0"', ("", "")),
        ('TF_VERSION_PREFIX = "2.4."\nTF2_VERSION = "2.3"', ("2.4.", "2.22.")),
        ('assert V(tf.__version__) <= V("2.15")', ("2.15", "2.22.99")),
        ('SUPPORTED_TF_VERSIONS = ["2.6.0", "2.9.0"]', ("2.9.0", "2.22.1")),
        ('UNSUPPORTED_TF_VERSIONS = ["2.6.0", "2.9.0"]\nLEGACY_TF_VERSION = "2.10"', ("", "")),
        ('if tf.__version__ >= "2.4":\n  m = "a %s" % b\n  warnings.warn(m)', ("2.4", "2.23")),
        ('if tf.__version__ >= "2.0":\n  tf = tf.compat.v1\n  logging.warning("a")', ("", "")),
    ],
)
def test_a_check_of_the_version_admits_the_new_one(old, new):
    assert version_checks.admitting(old, "2.22.1") == old.replace(*new)


def test_a_package_says_that_it_needs_keras_2_and_does_not_switch(mending, tmp_path):
    files = {
        "demo/__init__.py": '"""Demo."""\nfrom __future__ import annotations\n',
        "demo/layer.py": "import tensorflow as tf\nclass A(tf.keras.layers.Layer): pass\n",
        "setup.py": "NEEDS = ['six']\nsetup(install_requires=NEEDS)\n",
    }
    changed = mending.changes(files)
    assert "NEEDS = [\"tf-keras\", 'six']" in changed["setup.py"]
    tree(tmp_path, files | changed)
    command = [sys.executable, "-c", "import demo, os; print(os.getenv('TF_USE_LEGACY_KERAS'))"]
    unset = subprocess.run(command, capture_output=True, text=True, env={})
    assert (unset.stdout, "Set TF_USE_LEGACY_KERAS=1" in unset.stderr) == ("None\n", True)
    assert not subprocess.run(command, capture_output=True, env={"TF_USE_LEGACY_KERAS": "1"}).stderr


def test_git_takes_the_patch_of_both_halves(mending, tmp_path):
    files = {
        "my ops/op.cc": "using namespace tensorflow;\r\nreturn Status::OK();",
        "a.py": "import numpy\n\x0c\nnumpy.NaN",
    }
    sources = SourceTree(tree(tmp_path / "project", files))
    (sources.root / "b.py").write_bytes(b"# coding: latin-1\nimport keras  # caf\xe9\n")
    changed = migrate.all_migrated(sources, mending)
    assert len(changed) == 3
    patch = migrate.patch(sources, changed).encode(errors="surrogateescape")
    subprocess.run(["git", "apply"], input=patch, cwd=sources.root, check=True)
    assert {path: sources.text(path) for path in changed} == changed


def test_only_limits_that_follow_tensorflow_are_lifted(mending):
    requires = ["scipy~=1.11.0", "tensorflow-probability~=0.15", "typeguard<3", "tensorflow<2.4"]
    assert loosened(requires, mending.host) == {
        "scipy~=1.11.0": "scipy>=1.11.0",
        "tensorflow-probability~=0.15": "tensorflow-probability>=0.25",
    }


def test_a_semicolon_in_a_url_is_no_marker():
    old = b"Name: a\nRequires-Dist: tensorflow @ https://a.invalid/x;extra=='y'.whl\n"
    new = MetadataChanges(tensorflow="tensorflow==2.20.0").applied_to(old)
    assert new.splitlines()[1:] == [b"Requires-Dist: tensorflow==2.20.0"]


IS_THERE = """
import json, pkgutil, sys
def is_there(name):
    try:
        return pkgutil.resolve_name(name) is not None
    except (ImportError, AttributeError):
        return False
print(json.dumps([name for name in sys.argv[1:] if is_there(name)]))
"""


def present(python, names):
    done = subprocess.run([python, "-c", IS_THERE, *names], capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.mark.slow
def test_the_real_releases_have_each_new_name_and_no_old_one():
    moves, numpy = python_renames.TENSORFLOW_MOVES, python_renames.NUMPY_NAMES
    new = [*(move.new for move in moves), *(f"numpy.{name}" for name in numpy.values())]
    old = [f"numpy.{name}" for name in (*numpy, *python_renames.NUMPY_BUILTINS)]
    old.remove("numpy.row_stack")  # which NumPy 2 only deprecates
    assert present(downloads.tensorflow_2_19(), [*old, *(move.old for move in moves), *new]) == new
    assert present(downloads.tensorflow_2_15(), new) == new

    wheel = zipfile.ZipFile(downloads.wheel("tf-keras==2.19.0"))
    paths = wheel.namelist()
    modules = {x.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for x in paths}
    for name in python_renames.KERAS_PRIVATE:
        assert (f"tf_keras.src.{name}" in modules, f"tf_keras.{name}" in modules) == (True, False)
    for name in (*python_renames.KERAS_ONCE_WHOLE, *python_renames.KERAS_MOVES.values()):
        module, _, last = f"tf_keras.src.{name}".rpartition(".")
        is_module = f"{module}.{last}" in modules
        assert is_module or f" {last}".encode() in wheel.read(f"{module.replace('.', '/')}.py")


@pytest.mark.slow
def test_a_stale_pb2_is_written_anew(mending, tmp_path):
    files = {
        "a.proto": 'syntax = "proto3"; message A { enum E { X = 0; } map<string, E> m = 1; }',
        "b.proto": 'syntax = "proto3"; import "a.proto"; message B { A a = 1; }',
    }
    tree(tmp_path, files)
    subprocess.run([downloads.tool("libprotobuf=3.14") / "protoc", "--python_out=.", *files])
    use = "import b_pb2; print(b_pb2.B(a={'m': {'k': 'X'}}).ByteSize())"
    command = [downloads.tensorflow_2_19(), "-B", "-c", use]
    assert b"Descriptors cannot" in subprocess.run(command, capture_output=True).stderr
    tree(tmp_path, mending.changes({x.name: x.read_text() for x in tmp_path.glob("*.py")}))
    assert subprocess.check_output(command) == b"9\n"


@pytest.mark.slow
def test_obstacles_are_read_from_the_sources(tmp_path):
    files = {
        "op.cc": '#include "tensorflow/core/framework/op.h"\n#include "tensorflow/c/gone.h"\n'
        '#include "tensorflow/core/util/cuda_kernel_helper.h"\n'
        '#if OLD\n#include "tensorflow/optional.h"\n#endif\n',
        "op_test.cc": '#include "tensorflow/core/of_tests.h"\n',
        "demo/a.py": f"{OPS}from tensorflow.contrib import rnn\n",
        "demo/b.py": "from tensorflow.python.training.tracking import base\n",
        "WORKSPACE": 'http_archive(name = "codec")\nhttp_archive(name = "com_google_absl")\n',
        "BUILD": 'cc_binary(deps = ["@codec", "@com_google_absl//absl/strings"])\n',
    }
    host, sources = (
        Host(locate(str(downloads.tensorflow_2_19()))),
        SourceTree(tree(tmp_path, files)),
    )
    found = Obstacles(sources, migrate.all_migrated(sources, PythonMending(host)), host)
    assert found.headers == ["tensorflow/c/gone.h"]
    assert (found.modules, found.downloads) == (["tensorflow.contrib.rnn"], ["codec"])
    assert Obstacles(SourceTree(Path("demo")), {}, host).modules[-1].endswith("tracking.base")


def test_a_given_requirement_replaces_the_wheels_own():
    old = b"Name: a\nRequires-Dist: Helper\nRequires-Dist: keras<3\nRequires-Dist: six\n"
    new = MetadataChanges(added=("helper<2", "tf-keras==2.19.*")).applied_to(old)
    assert new.decode().split()[3::2] == ["six", "helper<2", "tf-keras==2.19.*"]


@pytest.mark.slow
def test_c_from_an_old_cython_is_generated_again(tmp_path):
    setup = """from setuptools import Extension, setup
setup(name="demo", version="1", ext_modules=[Extension(x, [f"{x}.c"]) for x in ("old", "own")])"""
    files = {"setup.py": setup, "old.pyx": "print 'two', 3 / 2", "own.pyx": "", "own.c": "int a;"}
    # Its own mending is kept when its path to a compiler is redirected.
    files["setup.py"] += "\n# /usr/bin/g++"
    files["demo/__init__.py"] = ""
    files["old.c"] = "/* Generated by Cython 0.29.32 */\n#error for an older Python\n"
    python = downloads.tensorflow_2_19()
    done = rebuild(python, "--migrate", "--workspace", tree(tmp_path / "p", files), status=0)
    assert "Running Cython again for old.c." in done.stderr
    assert (
        run_with(python, next(tmp_path.glob("abicheck-out/*.whl")), "import old, demo") == "two 1"
    )
    subprocess.run(["git", "apply", "../abicheck-out/migrate.patch"], cwd="p", check=True)
    assert (tmp_path / "p/old.c").read_text().startswith("/* Generated by Cython 3")


@pytest.mark.parametrize(
    ("error", "last_frame", "advice"),
    [
        ("No module named 'plots'", "demo/a.py:1", "add --requires plots --requires pyyaml"),
        ("cannot import name 'A' from 'there.b'", "demo/a.py:1", "add --requires there==VERSION"),
        (
            "module 'numpy' has no attribute 'int'",
            "there/b.py:1",
            "release of that with --requires",
        ),
        ("No module named 'keras.src.engine'", "there/b.py:1", "first, with abicheck rebuild"),
        ("cannot import name 'A' from 'tf_keras'", "demo/a.py:1", "again with --workspace"),
    ],
)
def test_a_failed_import_gets_its_next_step(tmp_path, error, last_frame, advice):
    modules = {"demo/a.py": "import os, plots, there, demo\nfrom yaml import load"}
    sites = [tree(tmp_path, {"there/__init__.py": ""})]
    failure = ImportFailure(error, ["demo/a.py:1", last_frame], modules, sites)
    assert failure.advice(is_migrated=True).endswith(advice)


def test_a_subpackage_that_setup_py_forgot_is_packed(mending):
    files = dict.fromkeys(["a/__init__.py", "a/b/__init__.py", "a/tests/__init__.py"], "")
    changed = mending.changes(files | {"setup.py": "setup(packages=['a'])"})
    assert changed == {"setup.py": "setup(packages=[\"a.b\", 'a'])"}


def test_shape_functions_of_tensorflow_1_are_dropped(mending):
    old = '@ops.RegisterShape("A")\ndef a(op): pass\nif a:\n    tf.RegisterShape("B")(None)\n'
    assert mending.changes({"a.py": old}) == {"a.py": "def a(op): pass\nif a:\n    pass\n"}


def test_a_setup_py_with_only_extensions_is_given_its_packages(mending):
    files = {"setup.py": "setup(ext_modules=[e])\n", "a/__init__.py": ""}
    assert mending.changes(files) == {"setup.py": "setup(ext_modules=[e], packages=['a'])\n"}
    assert mending.changes(files | {"setup.py": "setup(ext_modules=[e], **rest)\n"}) == {}


@pytest.mark.parametrize("script", ["setup(use_2to3=%s)", "options['use_2to3'] = %s"])
def test_2to3_is_turned_off(mending, script):
    assert mending.changes({"setup.py": script % True}) == {"setup.py": script % False}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("h5py>=1.13.0<1.14", "h5py>=1.13.0,<1.14"),
        ("a >= 2.1.*", "a>=2.1"),
        ("a2>1, <3", "a2>1, <3"),
    ],
)
def test_a_malformed_requirement_is_corrected(old, new):
    assert with_accepted_options(f"NEEDS = [{old!r}]") == f"NEEDS = [{new!r}]"


@pytest.mark.parametrize(
    "files",
    [
        {"src/a/__init__.py": "", "build/lib/a/__init__.py": ""},
        {"tools/__init__.py": "", "setup.cfg": "[options]\npackage_dir =\n  =src\n"},
        {"tools/__init__.py": "", "pyproject.toml": "[tool.setuptools.packages.find]\n"},
    ],
)
def test_packages_that_are_configured_elsewhere_are_not_listed(mending, tmp_path, files):
    sources = SourceTree(tree(tmp_path, {"setup.py": "setup(ext_modules=[e])\n", **files}))
    assert migrate.all_migrated(sources, mending) == {}


@pytest.mark.parametrize(
    ("script", "count"),
    [
        ("setup(install_requires=open('requirements.txt').read())", 0),
        ("if a:\n  R = ['b']\nelse:\n  R = []\nsetup(install_requires=R)", 2),
    ],
)
def test_tf_keras_is_added_only_to_lists(mending, script, count):
    changed = mending.changes({"setup.py": script, "a.py": "import keras"})
    assert changed.get("setup.py", script).count("tf-keras") == count


def test_a_computed_name_is_taken_for_the_only_top_package(mending):
    files = dict.fromkeys(["a/__init__.py", "a/b/__init__.py"], "")
    files["setup.py"] = "setup(packages=[NAME])"
    assert mending.changes(files) == {"setup.py": 'setup(packages=["a.b", NAME])'}
    assert mending.changes(files | mending.changes(files)) == {}
    assert mending.changes(files | {"c/__init__.py": ""}) == {}
    assert mending.changes(files | {"setup.py": "setup(packages=[NAME], package_dir=D)"}) == {}


def test_a_search_of_op_list_for_a_name_goes_over_the_library(mending):
    old = "for op in lib.OP_LIST.op:\n    if op.name == wanted: break\n"
    new = "for op in dir(lib):\n    if op == wanted: break\n"
    assert mending.changes({"a.py": old}) == {"a.py": new}
    assert mending.changes({"a.py": old + "    print(op.attr)\n"}) == {}
