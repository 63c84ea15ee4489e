"""What released versions have promised. `released/` has their interface, and files that they wrote.

`make_record.py` brings it up to date at a release. Nothing is ever taken out of it.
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

RECORD = Path(__file__).parent / "released"


def promised(key):
    return json.loads((RECORD / "interface.json").read_text())[key]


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


def test_commands_and_options():
    for name, options in promised("commands").items():
        assert set(options) <= set(options_of(cli.commands[name])), name
    assert abicheck("--version").stdout.startswith("abicheck, version ")


def test_rule_names():
    assert set(promised("rules")) <= set(all_rules())


def test_the_python_api():
    assert set(promised("names")) <= set(api.__all__)
    assert issubclass(api.AbicheckError, Exception)
    for path, then in promised("signatures").items():
        now = parameters_of(attrgetter(path)(api))
        assert [name for name in now if name in then] == then, path
        positional = [name for name in then if not name.startswith("*")]
        assert now[: len(positional)] == positional, path
        assert all(name.endswith("=") for name in now if name not in then), path


def test_what_the_api_returns(mini, broken):
    result = api.check_library(broken, mini.prefix)
    assert set(promised("result")) <= set(
        key_paths(json.loads(json.dumps(dataclasses.asdict(result))))
    )
    assert (result.title, result.passes(strict=False)) == (str(broken), False)
    ((path, found),) = result.all_findings()
    assert (path, type(found), type(result.libraries[0])) == (
        str(broken),
        api.Finding,
        api.LibraryResult,
    )


def test_starlark():
    exported = re.findall(r"(?m)^(\w+) = ", (ROOT / "toolchains/defs.bzl").read_text())
    private = "".join(path.read_text() for path in (ROOT / "toolchains/private").glob("*.bzl"))
    for name, arguments in promised("defs.bzl").items():
        assert name in exported
        definition = re.search(rf"(?ms)^def {name}\(.*?\):|^{name} = rule\(.*?^\)", private)[0]
        assert all(re.search(rf'\b{argument}( = |": attr)', definition) for argument in arguments)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    os.chdir(folder := tmp_path_factory.mktemp("scenes"))
    return play(folder)


def test_json_keys_and_exit_statuses(scenes):
    """A result has the same keys in every report, so any scene may show one."""
    of_results = set(key_paths({"results": json.loads(scenes["wheel"].stdout)["results"]}))
    for name, status in promised("statuses").items():
        then, now = (
            json.loads((RECORD / f"{name}.json").read_text()),
            json.loads(scenes[name].stdout),
        )
        assert set(key_paths(then)) - set(key_paths(now)) - of_results == set(), name
        assert scenes[name].returncode == status, name
        jsonschema.validate(now, schema_of(name.removeprefix("no-")))


def test_stored_reports_still_fit_the_schema():
    for name in promised("statuses"):
        jsonschema.validate(
            json.loads((RECORD / f"{name}.json").read_text()), schema_of(name.removeprefix("no-"))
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


def test_a_stored_config_opens_whole():
    config = api.load_config(RECORD / "config.toml")
    for field, value in promised("config").items():
        assert json.loads(json.dumps(getattr(config, field))) == value


def test_a_stored_stamp_opens_whole(mini, tmp_path):
    library = mini.extension(tmp_path / "a.so", USES_TENSORFLOW, stamp_note(RECORD / "stamp.json"))
    (artifact,) = json.loads(abicheck("inspect", library, "--format=json").stdout)["artifacts"]
    assert artifact["libraries"][0]["stamp"] == promised("stamp")
    assert api.check_library(library, mini.prefix).verdict == "unproven"
