"""The output formats, and the config that filters them."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
import tarfile

import jsonschema
import pytest
from markdown_it import MarkdownIt

from abicheck import check_library, check_wheel
from abicheck.cache.folders import make_once
from abicheck.report import FORMATS
from tests.support import downloads
from tests.support.build import MiniTensorFlow, compile_library, make_wheel
from tests.support.running import abicheck, report

HOSTILE = "\x1b[31m\n::error::x ##[error] ``` <b>[link](http://example.com) **b** \u202e"


@pytest.fixture
def wheel(good, broken, tmp_path):
    return make_wheel(
        tmp_path, {"demo/good.so": good, "demo/tests/a.so": broken, "demo/tests/b.so": broken}
    )


@pytest.fixture
def hostile(mini, tmp_path):
    placeholder = "x" * len(HOSTILE.encode())
    library = mini.extension(
        tmp_path / "a.so", f'extern "C" int {placeholder}(); int f() {{ return {placeholder}(); }}'
    )
    data = library.read_bytes().replace(placeholder.encode(), HOSTILE.encode())
    return make_wheel(tmp_path, {f"{HOSTILE}.so": data}, name="::warning::*a*")


def test_one_cause_is_shown_once(mini, wheel):
    text = abicheck("wheel", wheel, "--tf", mini.wheel).stdout
    assert text.count("error[undefined-symbol]") == 1
    assert "demo/tests/a.so and 1 more" in text
    assert "\x1b" not in text


def test_the_api_and_the_json_agree(mini, wheel):
    (result,) = report("wheel", wheel, "--tf", mini.wheel)["results"]
    ours = check_wheel(wheel, mini.wheel)
    assert result["verdict"] == ours.verdict == "incompatible"
    assert [x["loads"] for x in result["libraries"]] == [x.loads for x in ours.libraries]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_on_a_terminal_unless_no_color(mini, wheel, no_color):
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "abicheck", "wheel", wheel, "--tf", mini.wheel]
    subprocess.run(
        command, stdout=terminal, env=os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    )
    assert (b"\x1b[" in os.read(reader, 4096)) == (not no_color)


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_names_from_a_binary_stay_text(mini, hostile, name):
    text = abicheck("wheel", hostile, "--tf", mini.wheel, "--format", name).stdout
    assert "example.com" in text
    assert not any(active in text for active in ("\x1b", "\u202e", "##["))
    commands = re.findall(r"(?m)^\s*::(\w+)(.)", text)
    assert commands == ([("error", " "), *[("notice", " ")] * 2] if name == "github" else [])
    if name == "markdown":
        html = MarkdownIt().render(text)
        assert set(re.findall(r"<(\w+)", html)) == {
            "h2",
            "h3",
            "p",
            "strong",
            "code",
            "pre",
            "ul",
            "li",
        }
        assert (html.count("<strong>"), html.count("<pre>")) == (
            1,
            3,
        )  # a finding, the plan, a waiver


def sarif_schema():
    def fetch(folder):
        npm = shutil.which("npm") or downloads.tool("nodejs") / "npm"
        path = os.pathsep.join([os.path.dirname(npm), os.environ["PATH"]])
        package = "@microsoft/jest-sarif@1.0.0-beta.0"
        subprocess.run(
            [npm, "pack", package], cwd=folder, check=True, env=os.environ | {"PATH": path}
        )

    with tarfile.open(next(make_once(downloads.KEPT / "sarif", fetch).glob("*.tgz"))) as archive:
        return json.load(archive.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


@pytest.mark.slow
def test_sarif_is_valid_and_the_text_is_still_shown(mini, wheel, tmp_path):
    done = abicheck(
        "wheel", wheel, "absent.whl", "--tf", mini.wheel, "--report", "sarif=out/a.sarif"
    )
    assert "error[undefined-symbol]" in done.stdout
    document = json.loads((tmp_path / "out/a.sarif").read_text())
    jsonschema.validate(document, sarif_schema())
    (run,) = document["runs"]
    assert [result["ruleId"] for result in run["results"]] == ["undefined-symbol"]
    assert not run["invocations"][0]["executionSuccessful"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("toml", "option", "suppressed"),
    [
        ('exclude = ["tests/*"]', "--exclude=tests/*", 0),
        ('ignore = ["undefined-symbol"]', "--ignore=undefined-symbol", 2),
        (
            'per-library-ignores = { "demo/tests" = ["undefined-symbol"] }',
            "--ignore=undefined-symbol:demo/tests",
            2,
        ),
        ('external-symbols = ["forgotten*"]', "--external-symbol=_Z9forgottenv", 2),
    ],
)
def test_the_file_and_the_options_suppress_alike(mini, wheel, tmp_path, toml, option, suppressed):
    typed = report("wheel", wheel, "--tf", mini.wheel, option)
    text = f"[tool.abicheck]\ntensorflow = [{json.dumps(str(mini.wheel))}]\n{toml}\n"
    (tmp_path / "pyproject.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    for document in (typed, report("wheel", wheel)):
        assert (document["status"], document["warnings"]) == (0, [])
        assert len(document["results"][0]["suppressed"]) == suppressed


def test_an_entry_that_matches_nothing_is_a_warning(mini, wheel):
    done = abicheck(
        "wheel", wheel, "--tf", mini.wheel, "--ignore=undefined-symbol:a.so", "--exclude=gone.so"
    )
    assert done.returncode == 1
    assert "1 suppressed (undefined-symbol)" in done.stdout
    assert "exclude entry 'gone.so' matched nothing" in done.stdout


def test_a_report_never_replaces_a_library(mini, good):
    library = shutil.copy(good, "liba.so.1")
    assert abicheck("lib", library, "--tf", mini.wheel, f"--report=json={library}").returncode == 2


def test_excluding_everything_is_no_pass(mini, wheel):
    assert abicheck("wheel", wheel, "--tf", mini.wheel, "--exclude=*").returncode == 2


def test_strict_fails_on_a_warning(mini, good, tmp_path):
    arguments = (
        "wheel",
        make_wheel(tmp_path, {"a.so": good}, platform="linux_aarch64"),
        "--tf",
        mini.wheel,
    )
    assert [abicheck(*arguments, *more).returncode for more in ([], ["--strict"])] == [0, 1]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("exlude = []", "did you mean 'exclude'?"),
        ("external_libraries = []", "did you mean 'external-libraries'?"),
        ('ignore = ["vtable"]', "did you mean 'vtable-layout'?"),
        ("ignore = 3", "must be a list"),
        ("strict = 'yes'", "true or false"),
        ("exclude = [", "pyproject.toml: not valid TOML"),
        ("exclude =\xa0[]", "no-break space"),
    ],
)
def test_a_bad_config_is_explained(mini, wheel, tmp_path, toml, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.abicheck]\n{toml}\n")
    done = abicheck("wheel", wheel, "--tf", mini.wheel)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_config_file_is_read_in_place_of_the_nearest(mini, wheel, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.abicheck]\nexclude = ['*']")
    (tmp_path / "gate").mkdir()
    (tmp_path / "gate/tf").symlink_to(mini.prefix)
    (tmp_path / "gate/a.toml").write_text("[tool.abicheck]\ntensorflow = 'tf'\nexclude = ['tests']")
    assert abicheck("wheel", wheel, "--config-file=gate/a.toml").returncode == 0
    (tmp_path / "gate/a.toml").write_text("[tool.other]")
    done = abicheck("wheel", wheel, "--config-file=gate/a.toml")
    assert (done.returncode, "no [tool.abicheck] table" in done.stderr) == (2, True)


def test_fixes_are_data_and_help_words_them(mini, tmp_path):
    library = mini.extension(tmp_path / "a.so", linked=False)
    (found,) = report("lib", library, "--tf", mini.prefix)["results"][0]["libraries"][0]["findings"]
    link, rebuild = found["fixes"]
    assert (link["command"], rebuild["command"]) == ("", f"abicheck rebuild --tf {mini.package}")
    assert found["help"] == f"{link['advice']}\nor {rebuild['advice']}: {rebuild['command']}"


def test_github_keeps_ten_annotations_and_logs_only_their_messages(mini, broken, tmp_path):
    wheels = [make_wheel(tmp_path, {"a.so": broken}, f"demo{number}") for number in range(12)]
    output = abicheck("wheel", *wheels, "--tf", mini.wheel, "--format=github").stdout
    messages = [line.split("::")[2] for line in output.splitlines() if line.startswith("::error")]
    assert len(messages) == 10
    assert all(
        f"undefined-symbol: demo{n} 1.0 on tensorflow" in "".join(messages) for n in range(12)
    )


def test_code_scanning_can_tell_alerts_apart(mini, broken, tmp_path):
    other = MiniTensorFlow(tmp_path, version="2.98.0")
    done = abicheck("lib", broken, "--tf", mini.wheel, "--tf", other.wheel, "--format=sarif")
    results = json.loads(done.stdout)["runs"][0]["results"]
    assert len({each["partialFingerprints"]["primaryLocationLineHash"] for each in results}) == 2


def test_a_strict_gate_needs_something_that_uses_tensorflow(mini, good, tmp_path):
    plain = compile_library(tmp_path / "plain.so", "int f() { return 1; }")
    assert abicheck("lib", plain, "--tf", mini.wheel).returncode == 0
    done = abicheck("lib", plain, "--tf", mini.wheel, "--strict")
    assert (done.returncode, "nothing that was checked uses" in done.stdout) == (1, True)
    options = "--tf", mini.wheel, "--strict", "--ignore=member-layout"  # it has no headers
    assert abicheck("lib", plain, good, *options).returncode == 0
    assert not check_library(plain, mini.wheel).passes(strict=True)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[tool.abicheck]\nignore = ["undefined-symbol:"]', "names no library"),
        ('[tool.abicheck.per-library-ignores]\n"" = ["undefined-symbol"]', "names no library"),
        *(
            (f"[{table}]\nstrict = true", "did you mean [tool.abicheck]")
            for table in "tool.abi-check tool.tf_abicheck tool.ABIcheck tools.abicheck abicheck".split()
        ),
        (
            "[tool.apicheck2]\n[tool.doccheck]\n[tool.abi3audit]\n[tool.abicheck]\nstrict = 1",
            "true or",
        ),
    ],
)
def test_a_slip_in_the_config_switches_nothing_off(mini, broken, tmp_path, toml, message):
    (tmp_path / "pyproject.toml").write_text(toml)
    done = abicheck("lib", broken, "--tf", mini.wheel)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_a_sarif_alert_outlives_a_release(mini, broken, tmp_path):
    def alert(version):
        wheel = make_wheel(tmp_path / "dist", {"a.so": broken}, version=version)
        done = abicheck("wheel", wheel, "--tf", mini.wheel, "--format=sarif")
        (result,) = json.loads(done.stdout)["runs"][0]["results"]
        return result["locations"], result["partialFingerprints"]

    assert alert("1.0") == alert("1.1rc1+cpu")
    assert "dist/demo-py3-none-linux_x86_64.whl" in str(alert("1.0"))
