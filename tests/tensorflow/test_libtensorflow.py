"""TensorFlow outside a wheel, as conda-forge and the C API's archives lay it out."""

import pytest

from tests.support.build import FRAMEWORK, MiniTensorFlow, compile_library
from tests.support.running import report
from tests.support.snippets import KERNEL


def lay_out(prefix, tf, name):
    lib = prefix / "lib"
    lib.mkdir(parents=True)
    (lib / f"{FRAMEWORK}.18.1").write_bytes((tf.package / FRAMEWORK).read_bytes())
    (lib / FRAMEWORK).symlink_to(f"{FRAMEWORK}.18.1")
    code = "namespace tensorflow { int OnlyInCc() { return 5; } }"
    compile_library(lib / f"{name}.so.2.18.1", code, f"-Wl,-soname,{name}.so.2", lib / FRAMEWORK)
    (lib / f"{name}.so.2").symlink_to(f"{name}.so.2.18.1")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["libtensorflow", "libtensorflow_cc"])
@pytest.mark.parametrize("given", ["", "lib", f"lib/{FRAMEWORK}", "lib/{}.so.2.18.1"])
def test_a_prefix_its_folder_or_a_library(mini, tmp_path, name, given):
    lay_out(tmp_path / "p", mini, name)
    # The program is linked to TensorFlow, so an op sees it without being linked itself.
    library = mini.extension(
        tmp_path / "a.so", "int use() { return tensorflow::OnlyInCc(); }", linked=False
    )
    (result,) = report("lib", library, "--tf", tmp_path / "p" / given.format(name))["results"]
    assert (result["verdict"], result["tensorflow"]["distribution"]) == (
        "compatible",
        name.replace("_", "-"),
    )
    assert result["tensorflow"]["version"] == "2.18.1"


def test_the_advice_is_for_a_program_and_not_for_pip(mini, tmp_path):
    lay_out(tmp_path / "p", MiniTensorFlow(tmp_path, "-DINSERTED"), "libtensorflow_cc")
    (result,) = report("lib", mini.extension(tmp_path / "a.so", KERNEL), "--tf=p")["results"]
    (found,) = (x for x in result["libraries"][0]["findings"] if x["severity"] == "error")
    assert found["fixes"][0]["command"].endswith(f"--tf {tmp_path}/p/lib")
    assert "pip" not in found["help"]
