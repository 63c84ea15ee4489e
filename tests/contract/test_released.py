"""What each release promised. A folder named after its commit holds what it had and wrote.

Those files never change: a later release adds a folder of its own, with `record.py`.
"""

import dataclasses
import inspect
import json
import os
import re
from operator import attrgetter
from pathlib import Path

import jsonschema
import pytest

import abicheck as api
from abicheck.cli.group import cli
from abicheck.rules import all_rules
from tests.contract.scenes import play
from tests.support.build import ROOT, USES_TENSORFLOW, make_wheel, stamp_note
from tests.support.running import abicheck, schema_of

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def promised(release, key):
    return json.loads((release / "interface.json").read_text())[key]


def options_of(command):
    """Each way to call it, in a line that must never go."""
    for option in command.params:
        kind = "flag" if getattr(option, "is_flag", False) else "value"
        for name in option.opts if option.param_type_name == "option" else ["ARGUMENT"]:
            yield f"{name} {kind}"
            yield from (f"{name} {choice}" for choice in getattr(option.type, "choices", ()))
            yield from [f"{name} repeats"] * (option.multiple or option.nargs == -1)
            yield from [f"{name} ${option.envvar}"] * bool(option.envvar)


def parameters_of(function):
    return [
        f"{'*' * (each.kind == each.KEYWORD_ONLY)}{name}{'=' * (each.default is not each.empty)}"
        for name, each in inspect.signature(function).parameters.items()
    ]


def key_paths(value, path=""):
    """As in "results[].verdict: str". A grid's keys are data, not names."""
    if value is not None:
        yield f"{path}: {type(value).__name__}"
    if isinstance(value, dict):
        for key, inner in value.items():
            name = "*" if ".grid" in path else key
            yield f"{path}.{name}"
            yield from key_paths(inner, f"{path}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{path}[]")


@each_release
def test_commands_and_options(release):
    for name, options in promised(release, "commands").items():
        assert set(options) <= set(options_of(cli.commands[name])), name
    assert abicheck("--version").stdout.startswith("abicheck, version ")


@each_release
def test_rule_names(release):
    assert set(promised(release, "rules")) <= set(all_rules())


@each_release
def test_the_python_api(release):
    assert set(promised(release, "names")) <= set(api.__all__)
    assert issubclass(api.AbicheckError, Exception)
    for path, then in promised(release, "signatures").items():
        now = parameters_of(attrgetter(path)(api))
        assert [name for name in now if name in then] == then, path
        positional = [name for name in then if not name.startswith("*")]
        assert now[: len(positional)] == positional, path
        assert all(name.endswith("=") for name in now if name not in then), path


@each_release
def test_what_the_api_returns(release, mini, broken):
    result = api.check_library(broken, mini.prefix)
    assert set(promised(release, "result")) <= set(
        key_paths(json.loads(json.dumps(dataclasses.asdict(result))))
    )
    assert (result.title, result.passes(strict=False)) == (str(broken), False)
    ((path, found),) = result.all_findings()
    assert (path, type(found), type(result.libraries[0])) == (
        str(broken),
        api.Finding,
        api.LibraryResult,
    )


@each_release
def test_starlark(release):
    exported = re.findall(r"(?m)^(\w+) = ", (ROOT / "toolchains/defs.bzl").read_text())
    private = "".join(path.read_text() for path in (ROOT / "toolchains/private").glob("*.bzl"))
    for name, arguments in promised(release, "defs.bzl").items():
        assert name in exported
        definition = re.search(rf"(?ms)^def {name}\(.*?\):|^{name} = rule\(.*?^\)", private)[0]
        assert all(re.search(rf'\b{argument}( = |": attr)', definition) for argument in arguments)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    os.chdir(folder := tmp_path_factory.mktemp("scenes"))
    return play(folder)


@each_release
def test_json_keys_and_exit_statuses(release, scenes):
    for name, status in promised(release, "statuses").items():
        then, now = (
            json.loads((release / f"{name}.json").read_text()),
            json.loads(scenes[name].stdout),
        )
        assert set(key_paths(then)) - set(key_paths(now)) == set(), name
        assert scenes[name].returncode == status, name
        jsonschema.validate(now, schema_of(name.removeprefix("no-")))


@each_release
def test_stored_reports_still_fit_the_schema(release):
    for name in promised(release, "statuses"):
        jsonschema.validate(
            json.loads((release / f"{name}.json").read_text()), schema_of(name.removeprefix("no-"))
        )


def test_each_verdicts_exit_status(mini, good, broken, tmp_path):
    unproven = make_wheel(tmp_path, {"a.so": good}, requires=["tensorflow<2.99"])
    runs = [
        abicheck("lib", path, "--tf", mini.prefix) for path in (good, unproven, broken, "absent")
    ]
    assert [run.returncode for run in runs] == [0, 1, 1, 2]
    assert [run.stdout.partition("\n")[0].rpartition(" ")[2] for run in runs[:3]] == [
        "compatible",
        "unproven",
        "incompatible",
    ]


@each_release
def test_a_stored_config_opens_whole(release):
    config = api.load_config(release / "config.toml")
    for field, value in promised(release, "config").items():
        assert json.loads(json.dumps(getattr(config, field))) == value


@each_release
def test_a_stored_stamp_opens_whole(release, mini, tmp_path):
    library = mini.extension(tmp_path / "a.so", USES_TENSORFLOW, stamp_note(release / "stamp.json"))
    (artifact,) = json.loads(abicheck("inspect", library, "--format=json").stdout)["artifacts"]
    assert artifact["libraries"][0]["stamp"] == promised(release, "stamp")
    assert api.check_library(library, mini.prefix).verdict == "unproven"
