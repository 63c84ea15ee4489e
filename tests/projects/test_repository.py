"""`abicheck env FOLDER`: every dependency file of a repository, with one line for each."""

import re
import sys

import pytest
import yaml

from benchmarks.index import serving
from tests.support.build import ROOT, MiniTensorFlow, make_wheel
from tests.support.projects import PLATFORM, check, commit, project, uv
from tests.support.rebuilding import tree
from tests.support.running import abicheck

GOOD, BAD = "tensorflow==2.99.0\nops==1.0", "tensorflow==2.99.0\nops==2.0"


def lines(document):
    return {each["path"]: each["verdict"] for each in document["projects"]}


@pytest.mark.parametrize("is_in_git", [True, False])
def test_each_file_that_git_does_not_ignore_gets_a_line(index, tmp_path, is_in_git):
    files = {
        ".gitignore": "build/",
        "build/requirements.txt": BAD,
        "env/lib/python3.11/site-packages/a/requirements.txt": BAD,
        "requirements/prod.txt": "-r ops.txt\ntensorflow==2.99.0",
        "requirements/ops.txt": "silent==1.0",
        "requirements/constraints.txt": "ops==2.0",
        "docs/requirements.in": "pure",
        "docs/requirements.txt": "pure==1.0",
        "empty/requirements.txt": "",
        "lint/pyproject.toml": "[tool.ruff]",
        "deploy/environment.yml": "replicas: {{ .Values.count }}\n---\na: 1",
        "apt-requirements.txt": "libgl1",
        "requirements/gpu/prod.txt": GOOD,
        "broken/uv.lock": "<<<<<<<",
    }
    uv(
        "lock",
        "--python",
        sys.executable,
        "--project",
        project(tmp_path / "app", "ops==1.0"),
        index=index,
    )
    tree(tmp_path, files)
    if is_in_git:
        commit(tmp_path)
    assert lines(check(index, ".")) == {
        "app/uv.lock": "compatible",
        "broken/uv.lock": "not checked",
        "docs/requirements.txt": "compatible",
        "requirements/gpu/prod.txt": "compatible",
        "requirements/ops.txt": "compatible",
        "requirements/prod.txt": "incompatible",
    }


def test_a_healthy_repository_is_one_line_for_each_file_and_passes_strict(index, tmp_path):
    tree(tmp_path, {"requirements.txt": GOOD, "docs/requirements.txt": "pure==1.0"})
    done = abicheck("env", ".", "--strict", env=index.variables)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 2)


def test_a_file_for_another_system_can_be_excluded(index, tmp_path):
    tree(tmp_path, {"requirements.txt": GOOD, "requirements-windows.txt": "absent==1"})
    found = check(index, ".", "--exclude=*-windows.txt")
    assert (found["status"], found["warnings"]) == (0, [])
    assert found["summary"] == ["requirements-windows.txt was not checked: it is excluded."]


def test_a_folder_with_no_dependency_file_does_not_pass(tmp_path):
    done = abicheck("env", tree(tmp_path, {"requirements.txt": "", "README": ""}))
    assert (done.returncode, "nor a project with dependencies" in done.stderr) == (2, True)


def test_a_workspaces_lock_stands_for_its_members(index, tmp_path):
    member = project(tmp_path / "part", "ops") / "pyproject.toml"
    member.write_text(member.read_text().replace('"app"', '"part"'))
    project(tmp_path, "ops==1.0", more='[tool.uv.workspace]\nmembers = ["part"]')
    uv("lock", "--python", sys.executable, index=index)
    assert lines(check(index, ".")) == lines(check(index, member)) == {"uv.lock": "compatible"}


def test_a_submodule_is_looked_into(index, tmp_path):
    commit(tree(tmp_path / "inner", {"requirements.txt": BAD}))
    assert (
        lines(check(index, commit(tmp_path)))[f"{tmp_path}/inner/requirements.txt"]
        == "incompatible"
    )


def test_a_glob(index, tmp_path):
    tree(tmp_path, {"a/requirements.txt": GOOD, "b/c/requirements.txt": BAD})
    assert list(lines(check(index, "**/requirements.txt")).values()) == [
        "compatible",
        "incompatible",
    ]
    assert check(index, "**/uv.lock")["status"] == 2


def test_the_pre_commit_hook_checks_the_whole_repository(index, tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    names = (
        "requirements/prod.txt",
        "a/pylock.dev.toml",
        "pdm.lock",
        "pyproject.toml",
        "environment.yml",
    )
    assert all(re.search(hook["files"], name) for name in names)
    commit(tree(tmp_path, {"requirements/prod.txt": BAD}))
    assert lines(check(index, *hook["entry"].split()[2:])) == {
        "requirements/prod.txt": "incompatible"
    }


@pytest.mark.parametrize(("mode", "status"), [("warn", 0), ("fail", 1)])
def test_the_upcoming_tensorflow(mini, tmp_path, mode, status):
    code = "namespace tensorflow { int OnlyInCc(); } int use() { return tensorflow::OnlyInCc(); }"
    op = mini.extension(tmp_path / "op.so", code, mini.files["tensorflow/libtensorflow_cc.so.2"])
    files = MiniTensorFlow(tmp_path / "next", "-DOnlyInCc=Gone", version="2.100.0rc0").files
    del files["tensorflow/libtensorflow_cc.so.2"]
    wheels = [
        make_wheel(tmp_path, mini.files, "tensorflow", "2.99.0", platform=PLATFORM),
        make_wheel(tmp_path, files, "tensorflow", "2.100.0rc0", platform=PLATFORM),
        make_wheel(tmp_path, {"ops/op.so": op}, "ops", platform=PLATFORM),
    ]
    tree(tmp_path, {"requirements.txt": GOOD})
    with serving(wheels) as index:
        found = check(index, "requirements.txt", f"--upcoming={mode}")
    results = [(x["tensorflow"]["version"], x["verdict"]) for x in found["results"]]
    assert results == [("2.99.0", "compatible"), ("2.100.0rc0", "incompatible")]
    assert found["status"] == status
