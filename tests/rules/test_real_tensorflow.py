"""Ops compiled against real headers, each prediction beside what real TensorFlow then does."""

import re
import subprocess
from pathlib import Path

import pytest

from abicheck import check_library
from abicheck.cache import digest
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from tests.support import downloads
from tests.support.build import EXAMPLE, SOURCES, hide_everything
from tests.support.host_builds import HostBuilder
from tests.support.rebuilding import tree
from tests.support.running import exercise, finding, rules

pytestmark = pytest.mark.slow

RESOURCE_OP = SOURCES / "resource_op.cc"
TABLE_OP = SOURCES / "table_op.cc"


def compare(python, cases):
    """Each case is (library, the rules that it breaks, what really happens)."""
    predicted = [rules(check_library(library, python)) for library, _, _ in cases]
    observed = exercise(python, *(library for library, _, _ in cases))
    for index, (library, _, outcome) in enumerate(cases):
        for _ in range(5):  # a wild write sometimes lands where it does no harm
            if (outcome, observed[index]) == ("crashes", "works"):
                (observed[index],) = exercise(python, library, afresh=True)
    assert list(zip(predicted, observed, strict=True)) == [case[1:] for case in cases]


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return HostBuilder(downloads.tensorflow_2_15(), tmp_path_factory.mktemp("new"), "-std=c++17")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    flags = "-std=c++14", "-D_GLIBCXX_USE_CXX11_ABI=0"
    return HostBuilder(downloads.tensorflow_2_2(), tmp_path_factory.mktemp("old"), *flags)


def gcc4_headers():
    """This compiler's std::function, changed to take its arguments by value as GCC 4's did."""
    listing = subprocess.check_output(["g++", "-xc++", "-M", "-"], input=b"#include <functional>")
    header = Path(re.search(r"\S+/bits/std_function\.h", listing.decode())[0]).read_text()
    files = {"bits/std_function.h": re.sub(r"(_Any_data&[ \w]*, _ArgTypes)&&", r"\1", header)}
    return f"-I{tree(downloads.KEPT / 'headers' / digest(files)[:12], files)}"


def test_on_2_15(new, tmp_path):
    clashing = new(RESOURCE_OP)
    clashing.write_bytes(clashing.read_bytes().replace(b"MakeToken\0", b"Unique\0\0\0\0"))
    hidden = [hide_everything(tmp_path)]
    compare(
        new.python,
        [
            (new(RESOURCE_OP), set(), "works"),
            (new(RESOURCE_OP, link=hidden), set(), "works"),
            (new(RESOURCE_OP, linked=False), {"not-linked"}, "does not load"),
            (new(RESOURCE_OP, "-UNDEBUG"), set(), "works"),
            (new(RESOURCE_OP, "-fno-rtti"), {"type-identity"}, "raises"),
            (new(RESOURCE_OP, "-fno-rtti", link=hidden), {"type-identity"}, "raises"),
            (new(EXAMPLE, "-D_GLIBCXX_USE_CXX11_ABI=0"), {"cxx11-abi"}, "does not load"),
            (new(EXAMPLE, "-D_GLIBCXX_DEBUG"), {"debug-build"}, "crashes"),
            (clashing, {"duplicate-op"}, "raises"),
        ],
    )


def test_on_2_2(old, tmp_path):
    static = ["-static-libstdc++", "-Wl,--exclude-libs,ALL"]
    compare(
        old.python,
        [
            (old(RESOURCE_OP), set(), "works"),
            (old(RESOURCE_OP, link=[hide_everything(tmp_path)]), {"type-identity"}, "raises"),
            (old(TABLE_OP), set(), "works"),
            (old(TABLE_OP, link=[hide_everything(tmp_path)]), {"type-identity"}, "raises"),
            (old(RESOURCE_OP, link=static), {"cxx-stdlib"}, "crashes"),
            (old(RESOURCE_OP, "-UNDEBUG"), {"debug-build"}, "crashes"),
            (old(RESOURCE_OP, gcc4_headers()), {"std-function-abi"}, "crashes"),
            (old(EXAMPLE, "-std=c++17"), {"cxx-standard"}, "does not load"),
        ],
    )


def test_a_host_build_needs_a_newer_system_than_tensorflow(new):
    assert rules(check_library(new(RESOURCE_OP), new.python), "warning") == {
        "newer-than-tensorflow"
    }


def test_a_wrong_flag_is_not_answered_with_another_release(new):
    found = finding(check_library(new(EXAMPLE, "-D_GLIBCXX_DEBUG"), new.python), "debug-build")
    assert found.help.startswith("rebuild it")


def test_a_loose_library_is_dated_by_its_own_bytes(new, old):
    result = check_library(new(RESOURCE_OP), old.python)
    assert result.built_for.releases == ("2.15",)
    assert any(clue.startswith("header line numbers") for clue in result.built_for.evidence)
    assert (
        "2.15, which has no wheel for Python 3.8: use 3.9 to" in finding(result, "cxx11-abi").help
    )


def test_every_op_that_tensorflow_registers_is_known():
    python = downloads.tensorflow_2_15()
    code = """import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session as c
from tensorflow.core.framework.op_def_pb2 import OpList
print(*(op.name for op in OpList.FromString(c.TF_GetBuffer(c.TF_GetAllOpList())).op))"""
    real = set(subprocess.check_output([python, "-c", code], text=True).split())
    known = Host(locate(str(python))).ops.names
    assert "TopKUnique" in known
    assert (known - real, real - known) == (set(), {"AudioMicrofrontend"})  # Python loads that one
