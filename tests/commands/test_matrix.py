"""--matrix, against a local index of miniature TensorFlows."""

import functools
import http.server
import socket
import threading
from pathlib import Path

import pytest

from abicheck.abi.stamp import Stamp
from abicheck.db.releases import FLAVORS
from abicheck.inputs.artifact import Metadata
from abicheck.tensorflow.declared_range import declared_range
from tests.support.build import MiniTensorFlow, make_wheel, stamp_note
from tests.support.running import abicheck, report
from tests.support.snippets import KERNEL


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


@pytest.mark.slow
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

    # The matrix takes only the ends of each minor release.
    for published in (tmp_path / "index").glob("*2.98.1*"):
        published.write_text("junk")
    assert report("wheel", wheel, "--matrix", env=index) == document
    done = abicheck("wheel", wheel_for("tensorflow~=2.98.0"), "--all-patches", env=index)
    assert done.returncode == 2
    assert "2.98.1   not fetched  not fetched" in done.stdout
    assert "Requires-Dist: tensorflow>=2.98.0,<2.99,!=2.98.1" in done.stdout


@pytest.mark.parametrize(
    ("requires", "flavors"),
    [("tensorflow-cpu==2.98.0", ["tensorflow-cpu"]), ("tensorflow-cpu<=2.98.0,>2.97", FLAVORS)],
)
def test_a_wheel_pinned_to_its_stamp_promises_one_flavor(index, mini, tmp_path, requires, flavors):
    stamp = tmp_path / "stamp.json"
    stamp.write_text(Stamp("tensorflow-cpu", "2.98.0", "manylinux2014", "GCC", ()).encode())
    files = {"a.so": mini.extension(tmp_path / "a.so", KERNEL, stamp_note(stamp))}
    document = report(
        "wheel", make_wheel(tmp_path, files, requires=[requires]), "--matrix", env=index
    )
    assert document["matrices"][0]["grid"] == {"2.98.0": dict.fromkeys(flavors, "compatible")}


def test_the_fix_is_the_maintainers_and_is_given_once(index, wheel_for):
    wheel = wheel_for("tensorflow>=2.98")
    failing = report("wheel", wheel, "--matrix", env=index)["results"][-1]
    fixes = failing["libraries"][0]["findings"][0]["fixes"]
    changes = [fix["advice"] for fix in fixes if fix["changes_releases"]]
    assert changes == ["require only what passes: tensorflow>=2.98.0,<2.99"]
    text = abicheck("wheel", wheel, "--matrix", env=index).stdout
    assert ("fix:" in text, text.count("tensorflow>=2.98.0,<2.99")) == (False, 1)


def test_the_nightly(index, wheel_for):
    (matrix,) = report("wheel", wheel_for("tensorflow==2.98.0"), "--nightly", env=index)["matrices"]
    assert matrix["grid"]["nightly"] == {"tensorflow": "incompatible"}


def test_metadata_without_tensorflow_is_no_pass(wheel_for):
    done = abicheck("wheel", wheel_for("numpy"), "--matrix")
    assert done.returncode == 2
    assert "requires no TensorFlow" in done.stderr


@pytest.mark.slow
def test_a_project_chooses_its_flavours(index, wheel_for, tmp_path):
    wheel = wheel_for("tensorflow==2.98.0")
    text = abicheck("wheel", wheel, "--matrix", env=index).stdout
    assert "tensorflow>=2.98.0,<=2.98.0\n    or\n    Requires-Dist: tensorflow-cpu>=" in text
    (tmp_path / "pyproject.toml").write_text("[tool.abicheck]\nflavors = ['tensorflow-cpu']")
    for options, flavor in (([], "tensorflow-cpu"), (["--flavor=tensorflow"], "tensorflow")):
        (matrix,) = report("wheel", wheel, "--matrix", *options, env=index)["matrices"]
        assert matrix["grid"] == {"2.98.0": {flavor: "compatible"}}
    assert "did you mean" in abicheck("wheel", wheel, "--matrix", "--flavor=tensorflow_cpu").stderr


def test_an_ignored_failure_is_no_evidence_of_support(index, wheel_for):
    options = "--matrix", "--flavor=tensorflow", "--ignore=vtable-layout"
    document = report("wheel", wheel_for("tensorflow>=2.98.2"), *options, env=index)
    (matrix,) = document["matrices"]
    assert (document["status"], matrix["ignored"]) == (0, ["tensorflow==2.99.0"])
    assert matrix["requires_dist"] == ["tensorflow>=2.98.2,<2.99"]


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("cp38-cp38", "tensorflow<2.14"),
        ("cp312-cp312", "tensorflow>=2.16"),
        ("cp312-abi3", "tensorflow>=2.16"),
        ("py3-none", "tensorflow<2.14 or tensorflow>=2.16"),
    ],
)
def test_markers_are_evaluated_for_the_wheels_python(tag, expected):
    requires = "tensorflow<2.14; python_version<'3.9'", "tensorflow>=2.16.*; python_version>='3.9'"
    assert str(declared_range(Metadata(requires=requires, pythons=(tag,)), "x86_64")) == expected


def test_a_forwarder_is_followed(index, mini, good, tmp_path):
    make_wheel(tmp_path / "index", mini.files, "tensorflow-cpu-aws", "2.96.0")
    requires = ["tensorflow-macos==2.96.0; platform_system=='Darwin'",
                "tensorflow-cpu-aws==2.96.0; platform_system=='Linux'"]  # fmt: skip
    forwarder = make_wheel(tmp_path / "index", {}, "tensorflow", "2.96.0", requires)
    for tensorflow in (forwarder, "tensorflow==2.96.0"):
        (result,) = report("lib", good, "--tf", tensorflow, env=index)["results"]
        assert (result["verdict"], result["tensorflow"]["distribution"]) == (
            "compatible",
            "tensorflow",
        )


@pytest.fixture
def server(index, tmp_path):
    """The index over HTTP, where `statuses` replace the next answers. 2.97.0 is for Python 3.8."""
    old = next((tmp_path / "index").glob("tensorflow-2.97.0-*"))
    old.rename(old.with_name(old.name.replace("py3-none", "cp38-cp38")))
    statuses = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/closed/"):
                return self.send_error(403)
            if self.path.startswith("/simple/"):
                if statuses and (status := statuses.pop(0)):
                    return self.send_error(status)
                self.path = "/" + Path(self.path).name * self.path.endswith(".whl")
            return super().do_GET()

    handler = functools.partial(Handler, directory=tmp_path / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever).start()
        variables = {"PIP_INDEX_URL": f"http://127.0.0.1:{running.server_port}/simple", "PIP_RETRIES": 0,
                     "PIP_CONFIG_FILE": "/dev/null", "PIP_EXTRA_INDEX_URL": "", "NO_PROXY": "127.0.0.1",
                     "no_proxy": "127.0.0.1", "ABICHECK_CACHE_DIR": index["ABICHECK_CACHE_DIR"]}  # fmt: skip
        yield variables, statuses
        running.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "status"), [([429], 1), ([429] * 3, 2), ([403], 2), ([0] + [403] * 20, 2)]
)
def test_a_listing_that_fails_drops_no_release(server, wheel_for, answers, status):
    variables, statuses = server
    statuses += answers
    wheel = wheel_for("tensorflow>=2.97,<=2.98.0")
    done = abicheck("wheel", wheel, "--matrix", "--flavor=tensorflow", env=variables)
    assert done.returncode == status
    assert f"HTTP {answers[-1]}" in done.stderr if status == 2 else "2.97.0" in done.stdout


def test_a_refusal_is_not_an_absent_wheel(server, good):
    variables, statuses = server
    statuses += [403] * 20
    error = abicheck("lib", good, "--tf", "tensorflow==2.98.0", env=variables).stderr
    assert ("HTTP 403" in error, "no Linux" in error) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("extra", ["refusing", "dead"])
def test_an_extra_index_that_is_down_blocks_nothing(server, wheel_for, extra):
    variables, _ = server
    with socket.socket() as unused:  # bound, so that nothing else can answer there
        unused.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{unused.getsockname()[1]}/simple"
        refusing = variables["PIP_INDEX_URL"].replace("simple", "closed")
        variables["PIP_EXTRA_INDEX_URL"] = dead if extra == "dead" else refusing
        wheel = wheel_for("tensorflow==2.97.0")
        document = report("wheel", wheel, "--matrix", "--flavor=tensorflow", env=variables)
    assert document["matrices"][0]["grid"] == {"2.97.0": {"tensorflow": "incompatible"}}
    assert "its releases were not listed" in document["warnings"][0]


@pytest.mark.slow
def test_an_upcoming_tensorflow_warns_unless_it_is_to_fail(index, wheel_for, mini, tmp_path):
    arguments = "wheel", wheel_for("tensorflow==2.98.*"), "--flavor=tensorflow"
    document = report(*arguments, "--upcoming=warn", env=index)
    assert document["matrices"][0]["grid"]["upcoming"] == {"tensorflow": "incompatible"}
    assert (document["status"], document["results"][-1]["is_advisory"]) == (0, True)
    annotations = abicheck(*arguments, "--upcoming=warn", "--format=github", env=index).stdout
    assert ("::error" in annotations, "::warning title=vtable-layout" in annotations) == (
        False,
        True,
    )
    assert report(*arguments, "--upcoming=fail", env=index)["status"] == 1

    next(tmp_path.glob("index/tf_nightly*")).unlink()
    document = report(*arguments, "--upcoming=warn", env=index)
    assert (document["status"], "no early warning" in document["warnings"][-1]) == (0, True)
    make_wheel(tmp_path / "index", mini.files, "tensorflow", "2.100.0rc0")
    last = report(*arguments, "--upcoming=warn", env=index)["results"][-1]
    assert last["tensorflow"]["version"] == "2.100.0rc0"
