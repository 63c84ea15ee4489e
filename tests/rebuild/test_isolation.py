"""A build reaches none of the user's files, and does not outlive abicheck."""

import os
import signal
import subprocess
import tarfile
import time
from contextlib import suppress

import psutil
import pytest

from abicheck.compilers.conda import Conda
from abicheck.errors import AbicheckError
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.find import find_project
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.rebuild.toolchain.mirror import Mirror
from abicheck.rebuild.toolchain.old_sources import FRAMEWORK, OLD_FRAMEWORK, add_expected_paths
from tests.support import downloads
from tests.support.build import ROOT
from tests.support.rebuilding import bazel_processes, rebuild, snapshot, tree
from tests.support.running import started

HARMFUL = "git describe --tags >&2; git reset -q --hard; git tag made; git -C sub reset -q --hard"
GENRULE = 'genrule(name = "a", srcs = ["file"], outs = ["a.so"], cmd = "%s", local = 1)'


def git(folder, *arguments):
    settings = "-c user.name=a -c user.email=a@example.org -c protocol.file.allow=always"
    return subprocess.check_output(["git", *settings.split(), "-C", folder, *arguments], text=True)


def repository(folder):
    tree(folder, {"file": "committed"})
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    git(folder, "tag", "v1.2")
    return folder


@pytest.fixture
def home(tmp_path):
    """A clone, a worktree of it, and their submodules, each with a change that is staged."""
    home = tmp_path / "home"
    clone = repository(home / "clone")
    git(clone, "submodule", "-q", "add", repository(home / "library"), "sub")
    git(clone, "commit", "-qm", "second")
    git(clone, "worktree", "add", "-q", home / "worktree")
    git(home / "worktree", "submodule", "-q", "update", "--init")
    for folder in ("clone", "clone/sub", "worktree", "worktree/sub"):
        git(tree(home / folder, {"file": "staged"}), "add", "file")
    return home


def copy_of(folder, copy):
    SourceTree(folder).copy_into(copy, {}, lambda path: True)
    return copy


@pytest.mark.parametrize("project", ["clone", "worktree", "worktree/sub"])
def test_git_in_the_copy_knows_the_version_and_changes_only_the_copy(home, tmp_path, project):
    before, described = snapshot(home), git(home / project, "describe", "--tags")
    copy = copy_of(home / project, tmp_path / "copy")
    assert git(copy, "describe", "--tags") == described
    assert git(copy, "diff", "--cached", "--name-only") == "file\n"
    subprocess.run(HARMFUL, shell=True, cwd=copy)
    assert (copy / "file").read_text() == "committed"
    assert snapshot(home) == before


def test_the_copy_has_no_login_of_the_clones(tmp_path):
    clone = repository(tmp_path / "clone")
    git(clone, "remote", "add", "origin", "https://ci:S3CRET@forge.invalid/a.git")
    git(clone, "config", "http.extraheader", "AUTHORIZATION: basic S3CRET")
    copy = copy_of(clone, tmp_path / "copy")
    assert git(copy, "remote", "get-url", "origin") == "https://forge.invalid/a.git\n"
    assert not any(b"S3CRET" in content for content in snapshot(copy).values() if content)


@pytest.mark.parametrize("link", ["link", ".hidden/deep/link"])
@pytest.mark.parametrize(
    ("target", "below"),
    [
        ("project/own", ""),
        ("outside/file", ""),
        ("outside", "/file"),
        ("outside", "/back"),
        ("", "/project/own"),
    ],
)
def test_a_write_through_a_link_stays_in_the_copy(tmp_path, link, target, below):
    home = tree(tmp_path / "home", {"project/own": "mine", "outside/file": "mine"})
    (home / "outside/back").symlink_to(home / "project/own")
    (home / "outside/loop").symlink_to(home / "outside")
    (home / "project" / link).parent.mkdir(parents=True, exist_ok=True)
    (home / "project" / link).symlink_to(home / target)
    before = snapshot(home)
    through = copy_of(home / "project", tmp_path / "copy") / (link + below)
    assert through.read_text() == "mine"
    through.write_text("the build's")
    assert snapshot(home) == before


def test_a_link_to_nothing_and_a_fifo_are_left_out(tmp_path):
    project = tree(tmp_path / "project", {".hidden/file": ""})
    (project / "link").symlink_to(tmp_path / "absent")
    os.mkfifo(project / ".hidden/fifo")
    assert [x.name for x in copy_of(project, tmp_path / "copy").rglob("*")] == [".hidden", "file"]


def test_of_a_large_folder_behind_a_link_only_sources_are_copied(tmp_path):
    with (tree(tmp_path / "data", {"a.h": ""}) / "images.tfrecord").open("wb") as file:
        file.truncate(2 << 30)
    (tree(tmp_path / "project", {"a.cc": ""}) / "data").symlink_to(tmp_path / "data")
    assert os.listdir(copy_of(tmp_path / "project", tmp_path / "copy") / "data") == ["a.h"]


@pytest.mark.slow
def test_a_build_from_a_hook_in_a_worktree_leaves_what_is_staged(home):
    before, own = snapshot(home), home / "clone/.git/worktrees/worktree"
    as_in_a_hook = {"GIT_DIR": own, "GIT_INDEX_FILE": own / "index"}
    options = "--workspace", home / "worktree", "--command", f"{HARMFUL}; false"
    done = rebuild(downloads.tensorflow_2_19(), *options, env=as_in_a_hook, status=2)
    assert "v1.2-1-g" in done.stderr
    assert snapshot(home) == before


@pytest.mark.slow
def test_a_bazel_rule_that_writes_to_its_source_changes_only_the_copy(tmp_path):
    build = GENRULE % "echo changed > $<; cat $< >&2; false"
    project = tree(tmp_path / "project", {"WORKSPACE": "", "BUILD": build, "file": "mine"})
    options = "--workspace", project, "//:a", "--", "--repo_env=A=https://ci:S3CRET@forge.invalid"
    done = rebuild(downloads.tensorflow_2_19(), *options, status=2)
    assert ("changed" in done.stderr, (project / "file").read_text()) == (True, "mine")
    builds = downloads.KEPT / "abicheck/builds"
    assert subprocess.run(["grep", "-rq", "S3CRET", *builds.glob("workspace-*")]).returncode == 1


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize("system", ["script", "bazel"])
def test_a_build_ends_when_abicheck_is_killed(tmp_path, system):
    pid_file = tmp_path / "pid"
    sleeper = tree(tmp_path, {"sleeper": f"echo $$ > {pid_file}; exec sleep 120"}) / "sleeper"
    files = {"WORKSPACE": "", "BUILD": GENRULE % f"sh {sleeper}", "file": ""}
    build = ["//:a"] if system == "bazel" else ["--command", f"setsid sh {sleeper} & wait"]
    options = "--workspace", tree(tmp_path / "project", files), *build
    run = started("rebuild", "--tf", downloads.tensorflow_2_19(), *options)
    wait_until(lambda: run.poll() or (pid_file.exists() and pid_file.read_text()), 600)
    sleeping = psutil.Process(int(pid_file.read_text()))
    run.send_signal(signal.SIGKILL)
    assert run.wait() == -signal.SIGKILL
    wait_until(lambda: has_ended(sleeping), 15)
    for idle_server in bazel_processes():  # which the next test would take for its own
        with suppress(psutil.NoSuchProcess):
            idle_server.kill()


@pytest.mark.slow
def test_a_tar_sdist_is_unpacked_by_a_python_whose_tarfile_has_no_filter(mini, tmp_path):
    downloads.uv("venv", "--python", downloads.tool("python=3.11.0") / "python", "venv")
    downloads.uv("pip", "install", "--python", "venv", ROOT)
    tree(tmp_path, {"demo/Makefile": "a.so:\n\tg++ -shared a.cc"})
    for name, member in (("good.tar.gz", "demo"), ("bad.tar.gz", "../demo")):
        with tarfile.open(name, "w:gz") as archive:
            archive.add("demo", member)
    command = ["venv/bin/abicheck", "rebuild", "--dry-run", "--tf", downloads.tensorflow_2_19()]
    assert "make" in subprocess.check_output([*command, "good.tar.gz"], text=True)
    refused = subprocess.run([*command, "bad.tar.gz"], capture_output=True, text=True)
    assert (refused.returncode, "outside the destination" in refused.stderr) == (2, True)


@pytest.mark.parametrize("target", [FRAMEWORK, "elsewhere"])
def test_a_refresh_keeps_only_the_old_name_that_another_build_may_use(tmp_path, target):
    mirror = Mirror(tree(tmp_path / "site", {f"tensorflow/{FRAMEWORK}": ""}))
    mirror.refresh()
    (link := mirror.folder / "tensorflow" / OLD_FRAMEWORK).symlink_to(target)
    mirror.refresh()
    assert link.is_symlink() == (target == FRAMEWORK)


def test_a_refresh_keeps_the_folders_that_old_builds_expect_and_empties_them(tmp_path):
    mirror = Mirror(tree(tmp_path / "site", {"tensorflow/include/op.h": ""}))
    mirror.refresh()
    add_expected_paths(mirror.folder / "tensorflow")
    expected = sorted(mirror.folder.rglob("*"))
    assert mirror.folder / "tensorflow/include/external/nsync/public" in expected
    tree(mirror.folder, {"external/nsync/public/left.h": "", "external/other/left.h": ""})
    mirror.refresh()
    assert sorted(mirror.folder.rglob("*")) == expected


def test_a_copy_never_replaces_its_original(tmp_path):
    project = tree(tmp_path / "project", {"op.cc": "int a;"})
    with pytest.raises(AbicheckError, match="would replace it"):
        SourceTree(project).copy_into(tmp_path, {}, lambda path: True)
    assert (project / "op.cc").read_text() == "int a;"


def test_the_root_folder_is_no_project():
    with pytest.raises(AbicheckError, match="a folder of its own"):
        find_project(Request("manylinux2014", Conda(), workspace="/", command="make"))
