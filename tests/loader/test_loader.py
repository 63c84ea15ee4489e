"""The loader model, each prediction beside the real dynamic loader's answer."""

import shutil

import pytest

from abicheck import AbicheckError, check_library, check_wheel, limits
from tests.support.build import FRAMEWORK, MiniTensorFlow, compile_library, install, make_wheel
from tests.support.linking import CALLS_HELPER, HELPER, helper, predict, versioned
from tests.support.running import finding, rules


def test_the_framework_is_found_because_it_is_loaded(mini, good):
    assert predict(mini, good).verdict == "compatible"


def test_an_unused_missing_symbol_fails_the_load(mini, broken):
    found = finding(predict(mini, broken), "undefined-symbol")
    assert found.symbols == ("_Z9forgottenv",)
    assert "forgotten()" in found.evidence[0]


def test_a_weak_symbol_may_be_missing(mini, tmp_path):
    code = "__attribute__((weak)) int optional(); int use() { return optional ? optional() : 0; }"
    assert predict(mini, mini.extension(tmp_path / "a.so", code)).verdict == "compatible"


def test_a_symbol_without_a_relocation_is_never_looked_up(mini, tmp_path):
    library = mini.extension(tmp_path / "a.so", 'asm(".globl never_used");', "-Wl,-u,never_used")
    assert predict(mini, library).verdict == "compatible"


def test_a_python_module_gets_its_symbols_from_the_interpreter(mini, tmp_path):
    code = 'extern "C" void* PyLong_FromLong(long); void* use() { return PyLong_FromLong(1); }'
    assert predict(mini, mini.extension(tmp_path / "a.so", code)).verdict == "compatible"


@pytest.mark.parametrize("is_global", [False, True])
def test_an_unlinked_library_needs_the_global_scope(tmp_path, is_global):
    tf = MiniTensorFlow(tmp_path, is_global=is_global)
    result = predict(tf, tf.extension(tmp_path / "a.so", linked=False))
    assert rules(result) == (set() if is_global else {"not-linked"})


def test_not_linked_names_the_file_that_holds_the_symbol(mini, tmp_path):
    library = mini.extension(tmp_path / "a.so", "int use() { return tensorflow::OnlyInCc(); }")
    assert "-l:libtensorflow_cc.so.2" in finding(predict(mini, library), "not-linked").help


@pytest.mark.parametrize(("tags", "loads"), [("disable", True), ("enable", False)])
def test_rpath_is_inherited_and_runpath_is_not(mini, tmp_path, tags, loads):
    deep = helper(tmp_path / "libs/libdeep.so")
    middle = helper(tmp_path / "libs/libmiddle.so", CALLS_HELPER, deep)
    flags = f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/libs"
    result = predict(mini, mini.extension(tmp_path / "a.so", "", middle, flags))
    assert rules(result) == (set() if loads else {"missing-library"})


def test_ld_library_path_is_searched(mini, tmp_path, monkeypatch):
    library = mini.extension(tmp_path / "a.so", CALLS_HELPER, helper(tmp_path / "far/libfar.so"))
    assert rules(predict(mini, library)) == {"missing-library"}
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "far"))
    assert rules(predict(mini, library)) == set()


@pytest.mark.parametrize(("provided", "loads"), [("V2", True), ("V1", False), (None, True)])
def test_symbol_versions(mini, tmp_path, provided, loads):
    code = '#include <cstdio>\nint helper() { return puts(""); }'
    needed = helper(tmp_path / "libv.so", code, versioned(tmp_path, "V2"))
    library = mini.extension(tmp_path / "a.so", CALLS_HELPER, needed, "-Wl,-rpath,$ORIGIN")
    helper(needed, code, *([versioned(tmp_path, provided)] if provided else []))
    assert rules(predict(mini, library)) == (set() if loads else {"symbol-version"})


def test_an_environments_own_libstdcxx_is_the_one_that_counts(tmp_path):
    tf = MiniTensorFlow(tmp_path)
    code = "#include <stdexcept>\nvoid use() { throw std::runtime_error(std::string(40, 'x')); }"
    library = tf.extension(tmp_path / "a.so", code)
    assert rules(check_library(library, tf.prefix)) == set()

    # As in conda: the interpreter's RPATH leads to the environment's lib folder.
    helper(
        tf.prefix / "lib/libstdc++.so.6", HELPER, "-nostdlib", versioned(tmp_path, "GLIBCXX_3.4")
    )
    rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib"
    compile_library(tf.prefix / "bin/python3", "", rpath)
    found = finding(check_library(library, tf.prefix), "symbol-version")
    assert any(line.startswith("GLIBCXX_3.4.21 (GCC 5.1), for std::") for line in found.evidence)
    assert f"{tf.prefix}/lib/libstdc++.so.6" in found.evidence[-1]


def test_origin_works_inside_a_wheel_and_its_data_folder(mini, tmp_path):
    needed = helper(tmp_path / "libfoo.so.1.2")
    library = mini.extension(
        tmp_path / "a.so", CALLS_HELPER, needed, "-Wl,-rpath,$ORIGIN/../demo.libs"
    )
    files = {
        "demo/": "",
        "demo-1.0.data/platlib/demo/a.so": library,
        "demo.libs/libfoo.so.1.2": needed,
    }
    result = check_wheel(make_wheel(tmp_path, files), mini.wheel)
    assert result.verdict == "compatible"
    assert len(result.libraries) == 2

    misplaced = make_wheel(tmp_path, {"demo/a.so": library, "demo/sub/libfoo.so.1.2": needed})
    assert "$ORIGIN/sub" in finding(check_wheel(misplaced, mini.wheel), "missing-library").help


def test_an_installed_older_copy_does_not_fill_a_wheels_gaps(tmp_path):
    tf = MiniTensorFlow(tmp_path)
    needed = helper(tmp_path / "libfoo.so")
    library = tf.extension(tmp_path / "a.so", CALLS_HELPER, needed, "-Wl,-rpath,$ORIGIN")
    install(make_wheel(tmp_path, {"demo/a.so": library, "demo/libfoo.so": needed}), tf.site)
    wheel = make_wheel(tmp_path, {"demo/a.so": library}, version="2.0")
    assert rules(check_wheel(wheel, tf.prefix)) == {"missing-library"}


def test_a_helper_that_loads_only_as_a_dependency_is_a_warning(mini, tmp_path):
    needy = helper(tmp_path / "p/libneedy.so", CALLS_HELPER)
    main = mini.extension(tmp_path / "p/a.so", HELPER, needy, "-Wl,-rpath,$ORIGIN")
    result = check_library(tmp_path / "p", mini.prefix)
    assert [x.loads for x in result.libraries] == [mini.really_loads(x) for x in (main, needy)]
    assert (result.verdict, rules(result, "warning")) == ("compatible", {"undefined-symbol"})


def test_cycles_of_dependencies_and_of_links_end(mini, tmp_path):
    first = helper(tmp_path / "p/liba.so")
    second = helper(tmp_path / "p/libb.so", CALLS_HELPER, first, "-Wl,-rpath,$ORIGIN")
    helper(first, HELPER, second, "-Wl,-rpath,$ORIGIN")
    (tmp_path / "p/loop").symlink_to(tmp_path / "p")
    (tmp_path / "p/liba.so.1").symlink_to(first)
    result = check_library(tmp_path / "p", mini.prefix)
    assert [(x.path, x.loads) for x in result.libraries] == [("liba.so", True), ("libb.so", True)]


def test_dependencies_past_the_limit_are_refused(mini, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DEPENDENCY_DEPTH", 5)
    below = []
    for number in range(7):
        below = [helper(tmp_path / f"p/lib{number}.so", "", *below, "-Wl,-rpath,$ORIGIN")]
    with pytest.raises(AbicheckError, match="deeper than the limit"):
        check_library(tmp_path / "p", mini.prefix)


@pytest.mark.parametrize(
    ("soname", "severity"), [("libtensorflow_framework-1a2b.so.2", "error"), (FRAMEWORK, "warning")]
)
def test_a_bundled_tensorflow_is_an_error_only_if_it_is_used(mini, tmp_path, soname, severity):
    copy = helper(tmp_path / soname, "namespace tensorflow { int Version() { return 2; } }")
    library = mini.extension(
        tmp_path / "a.so",
        "int f() { return tensorflow::Version(); }",
        copy,
        "-Wl,-rpath,$ORIGIN",
        linked=False,
    )
    wheel = make_wheel(tmp_path, {"demo/a.so": library, f"demo/{soname}": copy})
    assert rules(check_wheel(wheel, mini.wheel), severity) == {"bundled-tensorflow"}


def test_another_architecture(mini, good, tmp_path):
    data = bytearray(good.read_bytes())
    data[18] = 183
    (tmp_path / "arm.so").write_bytes(data)
    assert rules(predict(mini, tmp_path / "arm.so")) == {"wrong-platform"}


def test_platform_tag_and_baseline(mini, tmp_path):
    code = (
        "#include <sys/random.h>\nint use() { return getrandom(0, 0, 0) + tensorflow::Version(); }"
    )
    files = {"demo/a.so": mini.extension(tmp_path / "a.so", code)}
    honest = make_wheel(tmp_path, files, platform="manylinux_2_28_x86_64")
    assert not any(check_wheel(honest, mini.wheel).all_findings())

    renamed = shutil.copy(honest, tmp_path / "demo-1.0-py3-none-manylinux2014_x86_64.whl")
    found = finding(check_wheel(renamed, mini.wheel), "platform-tag")
    assert found.evidence == ("GLIBC_2.25 (glibc 2.25), for getrandom",)
    assert "manylinux_2_26_x86_64" in found.help
