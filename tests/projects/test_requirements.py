"""`abicheck env FILE` for the files that are no locks: requirements, and projects."""

import codecs

import pytest

from abicheck.inputs.links import best_wheel
from abicheck.inputs.listing import listing
from abicheck.tensorflow.published import usual_wheel
from benchmarks.index import Handler, serving
from tests.support.build import MiniTensorFlow, compile_library, install, make_wheel
from tests.support.projects import PLATFORM, check, project, verdicts
from tests.support.rebuilding import tree
from tests.support.running import abicheck, report


def test_an_extension_of_one_extra_meets_the_tensorflow_of_another(index, tmp_path):
    groups = '[dependency-groups]\nml = ["tensorflow"]\nmore = ["silent"]'
    assert verdicts(check(index, project(tmp_path, more=groups))) == {
        ("silent", "1.0"): "incompatible"
    }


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


def test_only_extensions_are_downloaded(index, tmp_path):
    tree(tmp_path, {"requirements.txt": "tensorflow==2.99.0\nbig==1.0\nsilent==1.0\npure==1.0"})
    variables = index.variables | {"ABICHECK_CACHE_DIR": tmp_path / "cache"}
    assert verdicts(report("env", "--offline", "requirements.txt", env=variables)) == {
        ("silent", "1.0"): "incompatible"
    }
    assert (cold := index.sent) < 2 << 20
    assert report("env", "--offline", "requirements.txt", env=variables)["status"] == 1
    assert index.sent - cold < 700_000  # this index lists no hashes, so each wheel's end is read


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("tensorflow==2.99.0\nops>=1", 1, "ops 2.0 on tensorflow 2.99.0; for Python"),
        ("ops~=1.0", 0, "as pip resolved it today"),
        ("tensorflow==2.99.0\nmeta[more]==1.0", 1, "silent 1.0 on tensorflow 2.99.0: incompatible"),
        ("silent==1.0", 1, "no TensorFlow is installed with it"),
        ("tensorflow==2.99.0\nops==3", 2, "No matching distribution found for ops==3"),
        ("tensorflow==2.99.0\nops=1.0", 2, "Invalid requirement: 'ops=1.0'"),
        ("tensorflow==2.99.0\nops==1.0\nops==2.0", 2, "conflicting dependencies"),
        ("ops==1.0 --hash=sha256:" + "0" * 64, 2, "locked hash"),
        ("-r absent.txt", 2, "absent.txt: No such file"),
        ("-r requirements.txt", 2, "includes itself"),
        ("# nothing yet", 2, "lists no package"),
        ("pure==1.0", 0, "no TensorFlow"),
    ],
)  # fmt: skip
def test_what_a_requirements_file_comes_to(index, tmp_path, text, status, said):
    tree(tmp_path, {"requirements.txt": text})
    done = abicheck("env", "--offline", "requirements.txt", env=index.variables)
    assert (done.returncode, said in done.stdout + done.stderr) == (status, True), done.stderr


def test_an_exclusion_is_not_remembered(index, tmp_path):
    files = {
        "requirements.txt": "tensorflow==2.99.0\n-c c.txt",
        "c.txt": "-r r.txt",
        "r.txt": "two==1.0",
    }
    tree(tmp_path, files)
    assert check(index, "requirements.txt", "--exclude=_ops.so")["status"] == 0
    assert check(index, "requirements.txt")["status"] == 1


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
    assert "To keep tensorflow 2.19.0, make requirements.txt require ydf<0.16" in done.stdout


def test_poetrys_own_tables_and_a_pipfile_need_no_lock(index, tmp_path):
    poetry = '[tool.poetry.dependencies]\npython = "^3.10"\nops = "^1.0"\n[tool.poetry.group.a.dependencies]\nsilent = "*"'
    pipfile = '[packages]\nops = "<2"\n[dev-packages]\nsilent = {version = "*", sys_platform = "== \'linux\'"}'
    for name, text in {"a/pyproject.toml": poetry, "b/Pipfile": pipfile}.items():
        found = verdicts(check(index, tree(tmp_path, {name: text}) / name))
        assert found == {("ops", "1.0"): "compatible", ("silent", "1.0"): "incompatible"}


def test_a_server_that_refuses_to_describe_a_file_is_asked_for_all_of_it(wheels, tmp_path):
    class OnlyGet(Handler):
        def do_HEAD(self):
            self.send_error(403)

    with serving(wheels, OnlyGet) as index:
        assert check(index, tree(tmp_path, {"requirements.txt": "ops<2"}))["status"] == 0


def test_a_tensorflow_that_is_not_published_is_read_for_each_python(mini, good, tmp_path):
    files = mini.files | {
        "tensorflow/libtensorflow_framework.so.2": compile_library(
            tmp_path / "empty.so", "", "-Wl,-soname,libtensorflow_framework.so.2"
        )
    }
    wheels = [make_wheel(tmp_path, {"ops/a.so": good}, "ops", platform=PLATFORM)]
    for python, members in (("cp311", mini.files), ("cp312", files)):
        made = make_wheel(tmp_path, members, "tensorflow", "2.99.0", platform=PLATFORM)
        wheels.append(made.rename(str(made).replace("py3-none", f"{python}-{python}")))
    tree(tmp_path, {"requirements.txt": "tensorflow==2.99.0\nops==1.0"})
    with serving(wheels) as index:
        statuses = [
            check(index, "requirements.txt", f"--python={x}")["status"] for x in ("3.11", "3.12")
        ]
    assert statuses[0] == 0 != statuses[1]


@pytest.mark.slow
def test_one_wheel_of_a_published_tensorflow_serves_every_python():
    links = listing("tensorflow-cpu", version="2.15.0").links
    own = best_wheel(links, "3.9", "x86_64")
    assert "cp311" in usual_wheel(own, links, "x86_64").file_name
    mirrored = [link._replace(is_public=False) for link in links]
    assert "cp311" in usual_wheel(own._replace(is_public=False), mirrored, "x86_64").file_name


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"setup.py": "setup(install_requires=compute())"}, "only running its build"),
        ({"setup.py": "setup(install_requires=['ops==2.0'], extras_require=compute())"}, "incompatible"),
        ({"pyproject.toml": "[dependency-groups]\nml = ['ops==2.0', 'absent']"}, "extra ml"),
        ({"pyproject.toml": "[project]\ndynamic = ['dependencies']\noptional-dependencies = {ml = ['ops==2.0']}\n"
          "[tool.poetry.dependencies]\npure = '^0.1 || ^1.0'"}, "incompatible"),
        ({"pyproject.toml": "[tool.poetry.group.ml.dependencies]\nops = '2.0'\n[tool.poetry.dependencies]\n[tool.uv]",
          "setup.cfg": "[flake8]\nbad"}, "incompatible"),
    ],
)  # fmt: skip
def test_a_project_that_is_hard_to_read_does_not_pass(index, tmp_path, files, said):
    found = check(index, tree(tmp_path, files | {"docs/requirements.txt": "pure==1.0"}))
    assert (found["status"], said in str(found["results"])) == (1, True), found


def test_an_extra_for_another_machine_is_no_obstacle(wheels, tmp_path):
    project(
        tmp_path, "ops==1.0", more='[project.optional-dependencies]\nmac = ["metal"]\n[tool.uv]'
    )
    with serving(
        [*wheels, make_wheel(tmp_path, {}, "metal", platform="macosx_12_0_arm64")]
    ) as index:
        found = check(index, "pyproject.toml", "--strict")
    assert (found["status"], found["summary"][0][:20]) == (0, "Not checked with mac")


def test_a_library_from_another_package_is_never_taken_on_trust(wheels, mini, tmp_path):
    helper = compile_library(tmp_path / "libhelp.so", "int help;", "-Wl,-soname,libhelp.so")
    code = "extern int help; int use() { return tensorflow::Version() + help; }"
    op = mini.extension(tmp_path / "op.so", code, helper, "-Wl,-rpath,$ORIGIN/../giver")
    giver = make_wheel(tmp_path, {"giver/libhelp.so": helper}, "giver", platform=PLATFORM)
    taker = make_wheel(tmp_path, {"taker/op.so": op}, "taker", platform=PLATFORM)
    project = tree(tmp_path, {"requirements.txt": "tensorflow==2.99.0\ngiver==1.0\ntaker==1.0"})
    with serving([*wheels, giver, taker]) as index:
        assert check(index, project)["status"] == 1
        assert check(index, project, "--external-library=libhelp.so")["status"] == 0


def test_a_library_by_another_name(wheels, broken, tmp_path):
    odd = make_wheel(tmp_path, {"odd/ops.bin": broken}, "odd", platform=PLATFORM)
    project = tree(tmp_path, {"requirements.txt": "tensorflow==2.99.0\nodd==1.0"})
    with serving([*wheels, odd]) as index:
        assert check(index, project)["status"] == 1
