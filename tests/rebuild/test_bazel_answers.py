"""What is read from a workspace, and from Bazel's account of a build."""

import json

from abicheck.rebuild.backends.bazel.events import Events
from abicheck.rebuild.backends.bazel.libraries import icu_spec


def test_an_icu_that_conda_forge_skipped_becomes_the_next():
    prefixes = "icu-release-64-2", "icu-release-77-1", "icu4c-80_1", ""
    assert list(map(icu_spec, prefixes)) == ["icu=64", "icu=78", "icu=80", "icu=69"]


def test_a_dependency_that_does_not_exist_is_named(tmp_path):
    child = {"unconfiguredLabel": {"label": "@@other//:gone"}}
    target = {"id": {"targetConfigured": {"label": "//:a.so"}}, "children": [child]}
    events = [target | {"aborted": {"reason": "ANALYSIS_FAILURE"}}, {"id": child, "aborted": {}}]
    (path := tmp_path / "events").write_text("".join(f"{json.dumps(x)}\n" for x in events))
    assert "needs @@other//:gone" in Events(path).failures["//:a.so"]
