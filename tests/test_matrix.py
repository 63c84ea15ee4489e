"""--matrix, against a local index of miniature TensorFlows."""

import pytest

from tests.support.build import MiniTensorFlow, make_wheel
from tests.support.running import abicheck, report
from tests.test_compiled_rules import KERNEL


@pytest.fixture
def index(mini, tmp_path):
    changed = MiniTensorFlow(tmp_path / "changed", "-DINSERTED")
    releases = {
        "2.97.0": changed,
        "2.98.0": mini,
        "2.98.1": mini,
        "2.98.2": mini,
        "2.99.0": changed,
    }
    for version, tf in releases.items():
        for name in ("tensorflow", "tensorflow-cpu"):
            make_wheel(tmp_path / "index", tf.files, name, version)
    make_wheel(tmp_path / "index", changed.files, "tf-nightly", "2.100.0.dev1")
    return {
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": tmp_path / "index",
        "ABICHECK_CACHE_DIR": tmp_path / "cache",
    }


@pytest.fixture
def wheel_for(mini, tmp_path):
    files = {"demo/a.so": mini.extension(tmp_path / "a.so", KERNEL)}
    return lambda *requires: make_wheel(tmp_path, files, requires=requires)


def test_the_grid_and_the_range_that_it_supports(index, wheel_for, tmp_path):
    wheel = wheel_for("tensorflow>=2.98; extra == 'tf' and sys_platform == 'linux'")
    document = report("wheel", wheel, "--matrix", env=index)
    (matrix,) = document["matrices"]
    assert document["status"] == 1
    assert {version: set(row.values()) for version, row in matrix["grid"].items()} == {
        "2.98.0": {"compatible"},
        "2.98.2": {"compatible"},
        "2.99.0": {"incompatible"},
    }
    assert matrix["requires_dist"] == ["tensorflow>=2.98.0,<2.99", "tensorflow-cpu>=2.98.0,<2.99"]

    # The second run reads no wheel: those that it has seen may as well be junk.
    for published in (tmp_path / "index").glob("*"):
        published.write_text("junk")
    assert report("wheel", wheel, "--matrix", env=index) == document
    done = abicheck("wheel", wheel_for("tensorflow~=2.98.0"), "--all-patches", env=index)
    assert done.returncode == 2
    assert "2.98.1   not fetched  not fetched" in done.stdout
    assert "Requires-Dist: tensorflow>=2.98.0,<2.99,!=2.98.1" in done.stdout


def test_the_nightly(index, wheel_for):
    (matrix,) = report("wheel", wheel_for("tensorflow==2.98.0"), "--nightly", env=index)["matrices"]
    assert matrix["grid"]["nightly"] == {"tensorflow": "incompatible"}


def test_metadata_without_tensorflow_is_no_pass(wheel_for):
    done = abicheck("wheel", wheel_for("numpy"), "--matrix")
    assert done.returncode == 2
    assert "requires no TensorFlow" in done.stderr
