"""What goes into a rebuilt wheel, and what its metadata then says."""

import pytest

from abicheck.inputs.files import open_path
from abicheck.library.info import LibraryInfo
from abicheck.rebuild.packaging import bundle, losses, python_suffix
from abicheck.rebuild.packaging.licenses import licenses_for
from abicheck.rebuild.packaging.repack import WheelChanges, repack
from abicheck.rebuild.packaging.requirements import loosened, names_keras_2
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from tests.support.build import compile_library, make_wheel
from tests.support.rebuilding import tree
from tests.support.snippets import registers


def test_only_a_library_that_repeats_the_rebuilt_ops_is_a_gpu_variant(mini, tmp_path, monkeypatch):
    monkeypatch.setattr(losses, "_has_gpu_kernels", lambda library: True)
    helper = mini.extension(tmp_path / "p/libused.so", registers("A"), "-Wl,-soname,libused.so")
    mini.extension(tmp_path / "p/cpu.so", registers("A"), "-Wl,--no-as-needed", helper)
    mini.extension(tmp_path / "p/gpu.so", registers("A"))
    mini.extension(tmp_path / "p/more.so", registers("B"))
    compile_library(tmp_path / "p/module.so", "int a;")
    old = {library.path: LibraryInfo(library) for library in open_path(tmp_path / "p").libraries}
    assert losses.gpu_variants(old, {"cpu.so": old["cpu.so"]}) == {"gpu.so"}


@pytest.mark.parametrize(
    ("files", "found"),
    [
        (["a/LICENSE-2.0.txt", "a/COPYING.GPLv3", "a/license.key"], ["COPYING.GPLv3", "LICENSE-2.0.txt"]),
        (["LICENSE"], []),
    ],
)  # fmt: skip
def test_a_bundled_library_takes_its_own_licence_and_no_key(tmp_path, files, found):
    tree(tmp_path, {name.replace("a/", "vendor/"): "" for name in files})
    assert sorted(licenses_for(tmp_path / "vendor/lib/liba.so")) == found


def test_a_wheel_with_a_module_for_one_python_is_tagged_for_it(tmp_path):
    module = compile_library(tmp_path / "m.so", "int a;")
    wheel = make_wheel(tmp_path / "dist", {"p/_m.cpython-312-x86_64-linux-gnu.so": module})
    assert "-cp312-cp312-" in repack(wheel, WheelChanges("x86_64", 17, {}), tmp_path).name


def test_lifting_a_limit_keeps_exclusions_and_higher_floors(mini):
    requires = ["scipy>1.9,!=1.10.0,<1.11", "tensorflow-probability>=0.26"]
    assert loosened(requires, Host(locate(str(mini.prefix)))) == {
        "scipy!=1.10.0,<1.11,>1.9": "scipy!=1.10.0,>1.9"
    }


def test_a_given_tf_keras_is_recognised_in_any_spelling():
    assert (names_keras_2(["TF_Keras==2.17.0"]), names_keras_2(["keras"])) == (True, False)


def test_a_library_links_to_the_namesake_beside_it():
    shipped = ["p/cpu/libcore.so", "p/gpu/libcore.so"]
    assert bundle._nearest("p/cpu/op.so", shipped) == {"libcore.so": "p/cpu/libcore.so"}


@pytest.mark.parametrize(
    ("code", "loader", "is_renamed"),
    [
        ("int a;", "global ops; load_op_library('op.so')", True),
        ("int a;", "load_op_library('op' + get_config_var('EXT_SUFFIX'))  # op.so", False),
        ('extern "C" void PyInit_op() {}', "load_op_library('op.so')", False),
    ],
)
def test_only_an_op_library_that_is_sought_as_plain_so_is_renamed(
    tmp_path, code, loader, is_renamed
):
    member = "p/op.cpython-311-x86_64-linux-gnu.so"
    found = python_suffix.plain_names({member: compile_library(tmp_path / "a.so", code)}, [loader])
    assert found == ({member: "p/op.so"} if is_renamed else {})
