"""`abicheck env FILE`: lock files and requirements files, with nothing installed."""

import codecs
import os
import re
import subprocess
import sys

import pytest
import yaml

import abicheck as api
from benchmarks.index import serving
from tests.support import downloads
from tests.support.build import ROOT, MiniTensorFlow, compile_library, install, make_wheel
from tests.support.projects import lockers, project, run, uv
from tests.support.rebuilding import tree
from tests.support.running import abicheck, report

PLATFORM = "manylinux_2_17_x86_64"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory, good, broken):
    """TensorFlow, ops 1.0 that works on it and 2.0 that does not, and packages that are no ops."""
    folder = tmp_path_factory.mktemp("wheels")
    files = MiniTensorFlow(folder / "mini").files
    make_wheel(folder, files, "tensorflow", "2.99.0", platform=PLATFORM)
    for version, library in (("1.0", good), ("2.0", broken)):
        make_wheel(folder, {"ops/_ops.so": library}, "ops", version, ["tensorflow"], PLATFORM)
    make_wheel(folder, {"silent/a.so": broken}, "silent", platform=PLATFORM)
    plain = compile_library(folder / "plain.so", "int f() { return 1; }")
    files = {"big/data": os.urandom(8 << 20), "big/plain.so": plain}
    make_wheel(folder, files, "big", platform=PLATFORM)
    make_wheel(folder, {"pure.py": ""}, "pure", platform="any")
    make_wheel(
        folder, {}, "meta", requires=["tensorflow", "silent; extra == 'more'"], platform="any"
    )
    make_wheel(folder, {"two/_ops.so": broken, "two/plain.so": plain}, "two", platform=PLATFORM)
    return sorted(folder.glob("*.whl"))


@pytest.fixture
def index(wheels):
    with serving(wheels) as served:
        yield served


def check(index, file, *arguments):
    return report("env", "--offline", file, *arguments, env=index.variables)


def verdicts(document):
    return {(each["name"], each["version"]): each["verdict"] for each in document["results"]}


def locked_by(tool, folder, pins, index):
    """Have the real tool write its lock file."""
    if tool == "uv":
        uv("lock", "--python", sys.executable, "--project", project(folder, *pins), index=index)
        return folder / "uv.lock"
    if tool == "uv pip compile":
        source = tree(folder, {"requirements.in": "\n".join(pins)}) / "requirements.in"
        uv(
            "pip",
            "compile",
            source,
            "--generate-hashes",
            "-o",
            folder / "requirements.txt",
            index=index,
        )
        return folder / "requirements.txt"
    tools = lockers()
    if tool == "pip":
        folder.mkdir()
        run(tools, "-m", "pip", "lock", *pins, index=index, cwd=folder)
        return folder / "pylock.toml"
    source = f'[[tool.poetry.source]]\nname = "own"\nurl = "{index.variables["PIP_INDEX_URL"]}"'
    run(
        tools,
        "-m",
        "poetry",
        "--no-cache",
        "lock",
        index=index,
        cwd=project(folder, *pins, more=source),
    )
    return folder / "poetry.lock"


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["uv", "uv pip compile", "pip", "poetry"])
def test_a_real_tools_lock_gets_the_verdict_of_its_installation(index, tmp_path, tool):
    for pin, status in (("ops==1.0", 0), ("ops==2.0", 1)):
        pins = [pin, "big", "pure", "silent; sys_platform == 'win32'"]
        locked = check(index, locked_by(tool, tmp_path / pin, pins, index))
        uv("venv", "--python", sys.executable, tmp_path / pin / "env", index=index)
        uv("pip", "install", "--python", tmp_path / pin / "env", *pins, index=index)
        installed = report("env", "--offline", tmp_path / pin / "env")
        assert (locked["status"], verdicts(locked)) == (status, verdicts(installed)), locked
        warnings = [each for each in locked["warnings"] if "the index lists no hash" not in each]
        assert (installed["status"], warnings) == (status, [])


@pytest.mark.slow
def test_an_extra_that_is_not_chosen_is_said(index, tmp_path):
    project(tmp_path, "ops==1.0", more='[project.optional-dependencies]\nmore = ["silent"]')
    uv("lock", "--python", sys.executable, index=index)
    assert check(index, "uv.lock")["status"] == 0
    assert verdicts(check(index, "uv.lock", "--extra=more"))["silent", "1.0"] == "incompatible"
    assert "no extra or group" in check(index, "uv.lock", "--extra=typo")["errors"][0]["message"]
    groups = '[dependency-groups]\nmy_ml = ["silent"]\n[tool.uv]\ndefault-groups = ["my_ml"]'
    uv(
        "lock",
        "--python",
        sys.executable,
        "--project",
        project(tmp_path / "b", "ops==1.0", more=groups),
        index=index,
    )
    assert check(index, "b/uv.lock")["status"] == 1
    assert "is for Python" in check(index, "uv.lock", "--python=3.8")["errors"][0]["message"]


@pytest.mark.slow
@pytest.mark.weekly
def test_the_fix_for_a_published_pair_is_the_tools_own_command(tmp_path):
    project(tmp_path, "tensorflow==2.18.0", "tensorflow-io==0.37.1")
    tree(
        tmp_path,
        {"pyproject.toml": (tmp_path / "pyproject.toml").read_text().replace("<4", "<3.12")},
    )
    downloads.uv("lock")
    found = report("env", "uv.lock")
    assert (found["status"], found["fix"][:7]) == (1, "uv add ")
    subprocess.run(f"{sys.executable} -m {found['fix']}", shell=True, check=True)
    assert report("env", "uv.lock")["status"] == 0


SAVED = {
    "as it is": str.encode,
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "by Notepad": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_requirements_as_people_save_them(index, tmp_path, save):
    files = {
        "requirements.txt": "# café\n-r more/base.txt\nOPS  # pinned elsewhere\n\nsilent==1.0 ; python_version < '3'\n",
        "more/base.txt": "-c constraints.txt\nTensorFlow[and-cuda] == \\\n  2.99.0",
        "more/constraints.txt": "ops==2.0\nsilent==1.0\n",
    }
    (tmp_path / "more").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_bytes(save(text))
    found = check(index, "requirements.txt")
    assert (found["errors"], found["warnings"]) == ([], [])
    assert verdicts(found) == {("ops", "2.0"): "incompatible"}


def test_only_extensions_are_downloaded_and_a_warm_check_lists_nothing(index, tmp_path):
    tree(tmp_path, {"requirements.txt": "tensorflow==2.99.0\nbig==1.0\nsilent==1.0\npure==1.0"})
    variables = index.variables | {"ABICHECK_CACHE_DIR": tmp_path / "cache"}
    assert verdicts(report("env", "--offline", "requirements.txt", env=variables)) == {
        ("silent", "1.0"): "incompatible"
    }
    assert (cold := index.sent) < 2 << 20
    assert report("env", "--offline", "requirements.txt", env=variables)["status"] == 1
    assert index.sent - cold < 50_000


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("tensorflow==2.99.0\nops>=1", 1, "it is not pinned"),
        ("tensorflow\nops==1.0", 2, "pins no TensorFlow"),
        ("ops==1.0", 2, "pins no TensorFlow"),
        ("tensorflow==2.99.0\nops==3", 2, "has no such release"),
        ("tensorflow==2.99.0\nops==1.0 --hash=sha256:" + "0" * 64, 2, "locked hash"),
        ("tensorflow==2.99.0\nops=1.0", 2, "requirements.txt:2: not a requirement"),
        ("tensorflow==2.99.0\nops==1.0\n-e .", 0, "Checked 1 extension"),
        ("tensorflow==2.99.0\nops==1.0\nmeta[more]==1.0", 1, "required, but not listed"),
        ("silent==1.0\nmeta==1.0", 2, "pins no TensorFlow"),
        ("-r absent.txt", 2, "absent.txt: No such file"),
        ("-r requirements.txt", 2, "includes itself"),
        ("tensorflow-text @ git+https://forge.invalid/text", 1, "built from a folder or a repository"),
        ("tensorflow==2.99.0\nops==1.0\npure", 0, "Checked 1 extension"),
        ("tensorflow==2.99.0\nops==1.0\nother @ git+https://forge.invalid/a", 1, "other: unproven"),
        ("# nothing yet", 2, "lists no package"),
        ("pure==1.0", 0, "No TensorFlow is pinned"),
    ],
)  # fmt: skip
def test_what_was_not_checked_is_said_and_never_passes(index, tmp_path, text, status, said):
    tree(tmp_path, {"requirements.txt": text})
    done = abicheck("env", "--offline", "requirements.txt", env=index.variables)
    assert (done.returncode, said in done.stdout + done.stderr) == (status, True), done.stderr


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("uv.lock", "<<<<<<< HEAD\nversion = 1", "not a valid lock file"),
        ("uv.lock", "version = 1\n[[package]]\nname = 1", "not a valid lock file"),
        ("uv.lock", "version = 9", "too new"),
        (
            "uv.lock",
            "version = 1\nsupported-markers = [\"sys_platform == 'win32'\"]",
            "is only for",
        ),
        (
            "pylock.toml",
            'lock-version = "1.0"\n[[packages]]\nname = "a"\nversion = "a b"',
            "not a valid",
        ),
        ("pylock.toml", "", "not a lock file"),
        ("pyproject.toml", "", "pins nothing"),
    ],
)
def test_a_bad_lock_file(tmp_path, name, text, said):
    done = abicheck("env", tree(tmp_path, {name: text}) / name)
    assert (done.returncode, said in done.stderr) == (2, True)


def test_an_exclusion_is_not_remembered(index, tmp_path):
    files = {
        "requirements.txt": "tensorflow==2.99.0\n-c c.txt",
        "c.txt": "-r r.txt",
        "r.txt": "two==1.0",
    }
    tree(tmp_path, files)
    assert check(index, "requirements.txt", "--exclude=_ops.so")["status"] == 0
    assert check(index, "requirements.txt")["status"] == 1


def test_a_locked_file_is_verified(wheels, tmp_path):
    def package(name, wheel, digest=""):
        return f'[[packages]]\nname = "{name}"\nwheels = [{{path = "{wheel}", hashes = {{sha256 = "{digest}"}}}}]\n'

    named = {each.name.partition("-py3")[0]: each for each in wheels}
    start = 'lock-version = "1.0"\n' + package("tensorflow", named["tensorflow-2.99.0"])
    tree(tmp_path, {"pylock.toml": start + package("ops", named["ops-1.0"])})
    assert api.check_lock_file("pylock.toml").exit_status() == 0
    tree(tmp_path, {"pylock.toml": start + package("ops", named["ops-1.0"], "0" * 64)})
    with pytest.raises(api.AbicheckError, match="does not have the hash"):
        api.check_lock_file("pylock.toml")


def test_a_dependency_that_is_too_new_fails_the_check_and_gets_its_limit(good, tmp_path):
    old = MiniTensorFlow(tmp_path / "old", version="2.19.0")
    install(
        make_wheel(tmp_path, {"trees/_ops.so": good}, "trees", requires=["ydf>=0.11"]), old.site
    )
    install(make_wheel(tmp_path, {}, "ydf", "0.16.1"), old.site)
    found = report("env", "--offline", old.prefix)
    assert "dependency-version" in {each["rule"] for each in found["results"][0]["findings"]}
    assert (found["status"], '"ydf<0.16"' in found["fix"]) == (1, True)


def test_the_plan_for_a_requirements_file_names_the_pins_to_put_in_it(good, tmp_path):
    files = MiniTensorFlow(tmp_path / "old", version="2.19.0").files
    wheels = [
        make_wheel(tmp_path, files, "tensorflow", "2.19.0", platform=PLATFORM),
        make_wheel(tmp_path, {"trees/_ops.so": good}, "trees", "1.0", ["ydf>=0.11"], PLATFORM),
        make_wheel(tmp_path, {}, "ydf", "0.16.1", platform="any"),
    ]
    tree(tmp_path, {"requirements.txt": "tensorflow==2.19.0\ntrees==1.0\nydf==0.16.1"})
    with serving(wheels) as index:
        done = abicheck("env", "--offline", "requirements.txt", env=index.variables)
    assert "To keep tensorflow 2.19.0, put these in requirements.txt: ydf<0.16" in done.stdout


def test_the_pre_commit_hook_takes_every_lock_file_at_once(index, tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    files = {
        "a/requirements-dev.txt": "pure==1.0",
        "requirements.txt": "tensorflow==2.99.0\nops==2.0",
    }
    assert all(re.search(hook["files"], name) for name in (*files, "uv.lock", "a/pylock.dev.toml"))
    done = abicheck(
        *hook["entry"].split()[1:],
        "--offline",
        *files,
        cwd=tree(tmp_path, files),
        env=index.variables,
    )
    assert (done.returncode, "No TensorFlow is pinned in a/" in done.stdout) == (1, True)
