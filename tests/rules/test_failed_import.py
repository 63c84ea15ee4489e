"""What stops `import tensorflow`, beside what really happens with published packages."""

import os
import subprocess

import pytest

from tests.support import downloads
from tests.support.build import MiniTensorFlow
from tests.support.rebuilding import tree
from tests.support.running import report

pytestmark = pytest.mark.slow
STACKS = {
    "new numpy": ["numpy==2.0.2", "h5py==3.8.0", "ml-dtypes==0.3.1", "protobuf==4.25.3"],
    "too old numpy": ["numpy==1.23.5", "ml-dtypes==0.7.0"],
    "all new": ["numpy==2.0.2", "h5py==3.11.0"],
    "old numpy": ["numpy==1.23.5", "ml-dtypes==0.2.0", "protobuf==5.27.2"],
}
GENERATED = """from google.protobuf import runtime_version as _runtime_version
_runtime_version.ValidateProtobufRuntimeVersion(
    _runtime_version.Domain.PUBLIC,
    5,
    %d,
    0,
    '',
    'a.proto'
)"""
OLD_CODE = """from google.protobuf import descriptor as _descriptor
_descriptor.EnumValueDescriptor(name='A', index=0, number=0, type=None)"""
CAUGHT = "try:\n    import {}\nexcept ImportError:\n    pass".format


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    """Miniature TensorFlows, each among real packages."""
    python, made = downloads.tool("python=3.11") / "python", {}
    for name, pins in STACKS.items():
        made[name] = tf = MiniTensorFlow(tmp_path_factory.mktemp("stack"))
        downloads.uv("pip", "install", "--no-deps", "--python", python, "--target", tf.site, *pins)
    return python, made


@pytest.mark.parametrize(
    ("stack", "code", "rule", "blamed"),
    [
        ("new numpy", "import numpy", "", ""),
        ("new numpy", "import ml_dtypes", "numpy-abi", "ml-dtypes 0.3.1"),
        ("new numpy", CAUGHT("ml_dtypes"), "", ""),
        ("new numpy", CAUGHT("h5py"), "numpy-abi", "h5py 3.8.0"),
        ("new numpy", CAUGHT("absent, h5py"), "", ""),
        ("new numpy", CAUGHT("ml_dtypes") + "\nimport ml_dtypes", "numpy-abi", "ml-dtypes"),
        ("new numpy", "try:\n    import ml_dtypes\nexcept ImportError:\n    raise OSError", "numpy-abi", "ml-dtypes"),
        ("new numpy", 'def f():\n    """\nimport h5py\n"""\n    import h5py\nif 0:\n    import h5py', "", ""),
        ("new numpy", GENERATED % 27, "protobuf-version", "protobuf 4.25.3"),
        ("new numpy", OLD_CODE, "protobuf-version", "protobuf 4.25.3"),
        ("new numpy", "from google.protobuf import runtime_version", "missing-name", "protobuf"),
        ("all new", "import h5py", "", ""),
        ("old numpy", GENERATED % 27, "", ""),
        ("old numpy", GENERATED % 28, "protobuf-version", "protobuf 5.27.2"),
        ("old numpy", "import ml_dtypes as m\nA = [m.bfloat16]", "", ""),
        ("old numpy", "import ml_dtypes as m\nA = [m.float8_e3m4]", "missing-name", "ml-dtypes 0.2.0"),
        ("too old numpy", "import ml_dtypes", "numpy-abi", "ml-dtypes 0.7.0"),
    ],
)  # fmt: skip
def test_each_prediction_beside_the_real_import(stacks, stack, code, rule, blamed):
    python, tf = stacks[0], stacks[1][stack]
    files = {"__init__.py": "from . import a_pb2", "a_pb2.py": code}
    tree(tf.site / "tensorflow", files)
    variables = os.environ | {"PYTHONPATH": str(tf.site), "PYTHONDONTWRITEBYTECODE": "1"}
    real = subprocess.run([python, "-c", "import tensorflow"], env=variables, capture_output=True)
    found = report("env", "--offline", tf.prefix)
    assert (real.returncode, found["status"]) == (bool(rule), bool(rule)), real.stderr
    findings = [each for result in found["results"] for each in result["findings"]]
    assert [(x["rule"], blamed in x["message"]) for x in findings] == [(rule, True)] * bool(rule)


@pytest.mark.parametrize(("member", "status"), [("present", 0), ("gone", 1)])
def test_a_name_that_keras_takes_from_tensorflow(tmp_path, member, status):
    files = {
        "tensorflow/_api/v2/compat/v2/__init__.py": "",
        "tensorflow/_api/v2/compat/v2/inner/__init__.py": "present = print",
        "keras/__init__.py": f"import tensorflow.compat.v2 as tf\ntf.inner.{member}(1)",
    }
    tf = MiniTensorFlow(tmp_path)
    tree(tf.site, files)
    assert report("env", "--offline", tf.prefix)["status"] == status


@pytest.mark.parametrize(("other_size", "status"), [(1, 0), (9, 1)])
def test_two_tensorflows_in_one_folder_fail_only_as_a_mixture(tmp_path, other_size, status):
    tf = MiniTensorFlow(tmp_path)
    start = "tensorflow/__init__.py,,\n"
    files = {
        "tensorflow/a.py": "1",
        "tensorflow/b.py": "22",
        "tensorflow-2.99.0.dist-info/RECORD": f"{start}tensorflow/a.py,,{other_size}\ntensorflow/b.py,,2",
        "tensorflow_cpu-2.98.0.dist-info/RECORD": f"{start}tensorflow/a.py,,1\ntensorflow/b.py,,9",
        "tensorflow_cpu-2.98.0.dist-info/METADATA": "Name: tensorflow-cpu\nVersion: 2.98.0",
    }
    tree(tf.site, files)
    found = report("env", "--offline", tf.prefix)
    assert (found["status"], "mixed-tensorflow" in str(found["results"])) == (status, bool(status))
