"""The repository itself: packaging, generated data, linters and the direction of imports."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from abicheck.loader.glibc import manylinux
from abicheck.rules import all_rules
from scripts import make_compatibility_page
from scripts.make_manylinux_table import make_table
from scripts.make_rules_page import PAGE, make_page
from tests.support import downloads
from tests.support.build import ROOT, compile_library, copy_checkout, make_wheel


def test_imports_point_one_way():
    linter = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(linter, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_only_rules_name_rules():
    for file in (ROOT / "abicheck").rglob("*.py"):
        named = set(re.findall(r'"([\w-]+)"', file.read_text())) & set(all_rules())
        assert file.parent.name == "rules" or not named, file


def test_the_manylinux_table_is_auditwheels():
    assert json.loads(manylinux.TABLE.read_text()) == make_table()


def test_every_rule_is_in_the_manual():
    assert PAGE.read_text() == make_page(), "run python scripts/make_rules_page.py"
    assert set(re.findall(r"\]\(#([\w-]+)\)", PAGE.read_text())) >= set(all_rules())


def test_the_compatibility_page_is_the_catalogues():
    page = make_compatibility_page
    assert page.PAGE.read_text() == page.make_page(), "run scripts/make_compatibility_page.py"


@pytest.mark.slow
def test_buildifier():
    command = [downloads.tool("buildifier=8.5.1") / "buildifier", "-mode=diff", "-lint=warn"]
    # Bazel 7's built-in rules are what works with no network.
    unwanted = ["cc-binary", "cc-import", "cc-library", "cc-objc-library", "cc-proto", "cc-shared-library",
                "cc-test", "cc-toolchain", "cc-toolchain-suite", "cc-common", "py", "proto",
                "proto-lang-toolchain"]  # fmt: skip
    # TensorFlow's wheel keeps its dependencies' headers in a folder named "external".
    command.append("-warnings=-external-path," + ",".join(f"-native-{name}" for name in unwanted))
    done = subprocess.run(
        [*command, "-r", "toolchains", "examples", "BUILD", "WORKSPACE", "MODULE.bazel"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.slow
def test_actionlint(tmp_path):
    """actionlint reads workflows, so use the action in one, and give it the action's steps too."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    steps = [{"uses": "./", "with": dict.fromkeys(inputs, "x")}, *action["runs"]["steps"]]
    workflow = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"a": {"runs-on": "ubuntu-latest", "steps": steps}},
    }
    for folder in (".git", ".github/workflows"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / ".github/workflows/a.yml").write_text(yaml.safe_dump(workflow))
    (tmp_path / "action.yml").write_text((ROOT / "action.yml").read_text())
    shutil.copytree(ROOT / ".github", tmp_path / ".github", dirs_exist_ok=True)
    done = subprocess.run(
        [downloads.tool("actionlint=1.7.12") / "actionlint"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_the_actions_script(mini, broken, tmp_path):
    make_wheel(tmp_path / "dist", {"a.so": broken})
    (tmp_path / "abicheck").symlink_to(sys.prefix)
    variables = {"WHEELS": "dist/*.whl", "TENSORFLOW": str(mini.wheel), "ARGS": "--strict -v", "SARIF": "a.sarif",
                 "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": "summary.md"}  # fmt: skip
    *_, check, save = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    assert save["uses"].startswith("actions/cache/save") and "!cancelled()" in save["if"]
    script = check["run"]
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stdout.startswith("::error title=undefined-symbol")
    assert all(
        "undefined-symbol" in (tmp_path / name).read_text() for name in ("summary.md", "a.sarif")
    )
    lines = f"tensorflow @ {mini.wheel.as_uri()}\ndemo @ {next(tmp_path.glob('dist/*')).as_uri()}"
    (tmp_path / "requirements.txt").write_text(lines)
    variables |= {"LOCK_FILES": "requirements.txt", "TENSORFLOW": "", "ARGS": "--offline"}
    done = subprocess.run(["bash", "-ec", script], env=os.environ | variables, capture_output=True)
    assert (done.returncode, b"title=undefined-symbol" in done.stdout) == (1, True), done.stderr


def test_the_cibuildwheel_recipe_finds_the_config(mini, broken, tmp_path):
    (project := tmp_path / "project").mkdir()
    settings = f"tensorflow = '{mini.wheel}'\nignore = ['undefined-symbol']"
    (project / "pyproject.toml").write_text(f"[tool.abicheck]\n{settings}")
    recipe = re.search(r'test-command = "(.*)"', (ROOT / "docs/ci.md").read_text())[1]
    command = recipe.format(package=project, wheel=make_wheel(tmp_path, {"a.so": broken}))
    path = f"{sys.prefix}/bin:{os.environ['PATH']}"
    assert not subprocess.run(command, shell=True, env=os.environ | {"PATH": path}).returncode


@pytest.fixture(scope="module")
def built_wheel(tmp_path_factory):
    """Built from the sdist, so that both are known to be whole."""
    folder = tmp_path_factory.mktemp("dist")
    checkout = copy_checkout(folder)
    (checkout / "bazel-checkout").mkdir()  # as Bazel leaves it
    (checkout / "bazel-checkout/toolchains").symlink_to(checkout / "toolchains")
    downloads.uv("build", "--out-dir", folder, checkout)
    return next(folder.glob("*.whl"))


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.10", "3.13"])
def test_it_works_from_an_installed_wheel(built_wheel, python, mini, good, tmp_path):
    downloads.uv("venv", "--python", downloads.tool(f"python={python}") / "python", "venv")
    downloads.uv("pip", "install", "--python", "venv", built_wheel)
    (tmp_path / "pyproject.toml").write_text(f"[tool.abicheck]\ntensorflow = '{mini.wheel}'")
    text = subprocess.check_output(
        ["venv/bin/abicheck", "wheel", make_wheel(tmp_path, {"a.so": good})], text=True
    )
    assert ": compatible" in text
    files = (path for path in tmp_path.glob("venv/lib/*/site-packages/**/*") if path.is_file())
    assert sum(path.stat().st_size for path in files if "pip" not in path.parts) < 45e6
    install = (
        "from abicheck.compilers.conda import Conda; print(Conda().provide('patchelf=0.17.2'))"
    )
    fresh = os.environ | {"ABICHECK_CACHE_DIR": "cache"}
    prefix = subprocess.check_output(["venv/bin/python", "-c", install], text=True, env=fresh)
    assert os.path.exists(f"{prefix.strip()}/bin/patchelf")
    command = ["venv/bin/abicheck", "toolchain", "--tf", downloads.tensorflow_2_15()]
    folder = subprocess.check_output(command, text=True).strip()
    assert os.path.exists(f"{folder}/abicheck_toolchain/cc_config.bzl")


def test_the_action_runs_a_python_that_was_moved_from_where_it_was_built(tmp_path):
    """As setup-python's is in a container: its RUNPATH leads nowhere."""
    tool = tmp_path / "tool"
    library = compile_library(
        tool / "lib/libmoved.so", "int f() { return 0; }", "-Wl,-soname,libmoved.so"
    )
    (tool / "bin").mkdir()
    main = b'#include <cstdio>\nint f(); int main() { puts("ran"); return f(); }'
    subprocess.run(["g++", "-xc++", "-", "-xnone", library, "-o", tool / "bin/python"], input=main)
    (tmp_path / "abicheck/bin").mkdir(parents=True)
    for name in ("pip", "abicheck"):
        (tmp_path / "abicheck/bin" / name).symlink_to(tool / "bin/python")
    variables = {"PYTHON": str(tool / "bin/python"), "RUNNER_TEMP": str(tmp_path)}
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    for script in (step["run"] for step in steps if "run" in step):
        command = ["bash", "-eo", "pipefail", "-c", script]
        assert b"ran" in subprocess.check_output(command, env=os.environ | variables)
    on_node_24 = {"actions/cache/restore@v5", "actions/setup-python@v6", "actions/cache/save@v5"}
    assert {step["uses"] for step in steps if "uses" in step} == on_node_24
