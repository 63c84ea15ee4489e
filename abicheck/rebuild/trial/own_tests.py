"""Finds a project's own tests, and runs them on a wheel that is installed."""

import json
import re
import shutil
import subprocess
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from abicheck import cache
from abicheck.db.python_renames import PACKAGE_OF_MODULE
from abicheck.errors import AbicheckError
from abicheck.inputs.wheel import install_location
from abicheck.rebuild.backends.failure import BuildError, where_is
from abicheck.rebuild.backends.project.python import BuildPython
from abicheck.rebuild.backends.project.shell import Shell
from abicheck.rebuild.request import OwnTests
from abicheck.rebuild.sources.file_kinds import OF_DOCS, OF_OTHERS, OF_TOOLS, is_in_folder
from abicheck.rebuild.sources.tree import Rewrites, SourceTree
from abicheck.rebuild.trial import outcomes_plugin
from abicheck.util.files import read_text

PASSED, FAILED = "passed", "failed"
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_PLUGIN = "abicheck_outcomes"
# What tests commonly import, by module. No other name is installed unasked, as anyone may own it.
_USUAL_PACKAGES = PACKAGE_OF_MODULE | {
    name: name for name in "hypothesis matplotlib mock pandas parameterized scipy six tqdm".split()
}


class Sources(NamedTuple):
    """A project's files, with the rewrites that were made to build them."""

    tree: SourceTree
    own_folder: Path  # the project's, in a tree that may have its neighbours too
    rewrites: Rewrites


@dataclass
class Outcomes:
    """The outcome of each test in one run of a project's own tests."""

    on: str  # what was tested, in words
    by_test: dict[str, tuple[str, str]] = field(default_factory=dict)  # each with its error
    is_whole: bool = True  # false if the time ran out


def tests_in(sources: Sources, options: OwnTests) -> list[str]:
    """List the files of tests, from the project's own folder."""
    files = []
    for entry in sources.tree.entries:
        if entry.is_relative_to(sources.own_folder):
            files.append(entry.relative_to(sources.own_folder))
    tests = [path for path in files if _TEST_FILE.fullmatch(path.name)]
    if not options.paths:
        own = [path for path in tests if not is_in_folder(path, *OF_OTHERS, *OF_DOCS, *OF_TOOLS)]
        return _at_least_one(own, "the project")
    found = []
    for place in map(Path, options.paths):
        inside = [place] if place in files else [t for t in tests if t.is_relative_to(place)]
        found += _at_least_one(inside, str(place))
    return list(dict.fromkeys(found))


def _at_least_one(tests: list[Path], place: str) -> list[str]:
    """Return the paths of the tests that were found in a place, or raise if there are none."""
    if not tests:
        raise AbicheckError(f"found no test_*.py or *_test.py in {place}. Give --test-command")
    return [path.as_posix() for path in tests]


def run_tests(
    wheel: Path, on: str, sources: Sources, options: OwnTests, python: BuildPython, shell: Shell
) -> Outcomes:
    """Run a project's tests with pytest on an installed wheel, and return their outcomes.

    They run in a copy of the project, with the wheel's files in place of its own.
    """
    scratch, files = shell.folder, tests_in(sources, options)
    folder, plugins = scratch / "project" / sources.own_folder, scratch / "plugins"
    python.install(
        ["pytest", "pytest-xdist", *_usual_packages_in(sources, files), *options.requires]
    )
    sources.tree.copy_into(scratch / "project", sources.rewrites, lambda path: True)
    _lay_wheel_over(wheel, python.site, folder)
    plugins.mkdir(exist_ok=True)
    shutil.copyfile(outcomes_plugin.__file__, plugins / f"{_PLUGIN}.py")
    written = scratch / "tests.jsonl"
    written.unlink(missing_ok=True)
    # A worker that crashes is replaced. The project's own options may need other plugins.
    command = [str(python.folder / "bin/python"), "-m", "pytest", "-p", _PLUGIN, "--rootdir=."]
    command += ["--override-ini=addopts=", "--numprocesses=auto", "--max-worker-restart=1000"]
    command += ["--continue-on-collection-errors", "--tb=short", "-q", *files]
    variables = {
        outcomes_plugin.OUTCOMES: str(written),
        "PYTHONPATH": str(plugins),
        "PYTHONHASHSEED": "0",
    }
    # Those of a pytest that has started abicheck are not meant for this one.
    shell.environment = {
        name: value for name, value in shell.environment.items() if not name.startswith("PYTEST_")
    }
    is_in_time = True
    try:
        with suppress(BuildError):  # as when any test fails
            shell.run(command, str(folder), variables, seconds=60 * options.minutes)
    except subprocess.TimeoutExpired:
        is_in_time = False
    finally:
        cache.remove(scratch / "project")
    return _read_outcomes(written, Outcomes(on, is_whole=is_in_time), shell.log)


def _read_outcomes(file: Path, outcomes: Outcomes, log: Path) -> Outcomes:
    """Fill in a run's outcomes from the plugin's file. Raise if pytest ran none, or broke off."""
    lines = read_text(file).splitlines()
    for line in lines:
        if line == outcomes_plugin.ENDED:
            continue
        test, outcome, error = json.loads(line)
        if outcome == FAILED or test not in outcomes.by_test:
            outcomes.by_test[test] = outcome, error
    if not outcomes.by_test:
        raise AbicheckError(f"none of its tests could be run on {outcomes.on}. {where_is(log)}")
    if outcomes.is_whole and outcomes_plugin.ENDED not in lines:
        raise AbicheckError(f"pytest broke off on {outcomes.on}. {where_is(log)}")
    return outcomes


def _usual_packages_in(sources: Sources, files: list[str]) -> set[str]:
    """Return the well-known packages that these files of tests import."""
    packages = set()
    for file in files:
        text = sources.tree.text(sources.own_folder / file)
        for module in re.findall(r"(?m)^\s*(?:import|from)\s+(\w+)", text):
            if module in _USUAL_PACKAGES:
                packages.add(_USUAL_PACKAGES[module])
    return packages


def _lay_wheel_over(wheel: Path, site: Path, project: Path) -> None:
    """Copy a wheel's installed files over the same packages in a copy of the project.

    Tests may lie inside the package, and import their neighbours, which no wheel has.
    """
    with zipfile.ZipFile(wheel) as archive:
        members = list(map(install_location, archive.namelist()))
    for member in members:
        if member.startswith("..") or not (site / member).is_file():
            continue
        for top in (project, project / "src"):
            first = member.partition("/")[0]
            if (top / first).exists() or first.endswith(".libs"):
                cache.remove(top / member)
                (top / member).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(site / member, top / member)
