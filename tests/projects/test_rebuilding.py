"""Which of a project's packages `rebuild` takes from the package index."""

from benchmarks.index import serving
from tests.support.build import install, make_wheel
from tests.support.projects import PLATFORM, sdist
from tests.support.rebuilding import tree
from tests.support.running import abicheck, report

STRANGERS = {"op.cc": "REGISTER_OP(Scale) // tensorflow", "Makefile": "a.so:\n\tg++ -shared op.cc"}


def errors(index, *arguments):
    return " ".join(
        e["message"] for e in report("rebuild", *arguments, env=index.variables)["errors"]
    )


def test_a_wheel_from_a_url_is_not_mended_with_its_namesake(wheels, broken, tmp_path):
    private = make_wheel(tmp_path / "own", {"mine/a.so": broken}, "mine", platform=PLATFORM)
    with serving([*wheels, sdist(tmp_path, "mine", STRANGERS)]) as index, serving([private]) as own:
        line = f"mine @ http://127.0.0.1:{own.server_port}/{private.name}"
        tree(tmp_path, {"requirements.txt": f"tensorflow==2.99.0\n{line}"})
        assert "mine is not from the package index" in errors(index, "requirements.txt")


def test_a_package_that_was_installed_from_git_is_not_looked_up(index, wheels, broken, tmp_path):
    site = tree(tmp_path, {"venv/pyvenv.cfg": ""}) / "venv/lib/python3.11/site-packages"
    install(next(wheel for wheel in wheels if wheel.name.startswith("tensorflow-")), site)
    install(make_wheel(tmp_path, {"silent/a.so": broken}, "silent"), site)
    tree(site, {"silent-1.0.dist-info/direct_url.json": '{"url": "ssh://git.invalid/silent"}'})
    assert "silent is not from the package index" in errors(index, "venv")


def test_what_was_not_examined_is_not_said_to_need_no_mending(index, tmp_path):
    files = {"tool/pyproject.toml": '[project]\nname = "tool"\nversion = "1"'}
    files["tool/op.cc"] = '#include "tensorflow/core/framework/op.h"'
    tree(tmp_path, files | {"requirements.txt": "tensorflow==2.99.0\n./tool"})
    for options in ([], ["--dry-run"]):
        done = abicheck("rebuild", "requirements.txt", *options, env=index.variables)
        assert (done.returncode, "--workspace ITS_FOLDER" in done.stderr) == (2, True)


def test_a_wheel_that_the_index_lists_is_mended_by_its_pin(index, tmp_path):
    tree(tmp_path, {"requirements.txt": "tensorflow==2.99.0\nsilent==1.0"})
    assert "silent==1.0: found no sources" in errors(index, "requirements.txt")
