"""What the loader refuses though nothing is missing, and what it takes though that looks wrong."""

import os
import re
import shutil
import stat
import subprocess
import sys
import zipfile

import pytest

from abicheck import AbicheckError, check_library, check_wheel
from abicheck.binary.formats import read_binary
from abicheck.loader.glibc.libraries import SystemLibraries
from abicheck.loader.python_api import is_python_api
from tests.support import downloads
from tests.support.build import MiniTensorFlow, install, make_wheel
from tests.support.linking import CALLS_HELPER, HELPER, helper, predict, versioned
from tests.support.random_links import RandomLinks
from tests.support.running import abicheck, finding, rules

INITIAL_EXEC = "-ftls-model=initial-exec"
CALLS_LIBC = "#include <unistd.h>\nint use() { return getpid(); }"


def thread_local(size, alignment=16):
    return f"alignas({alignment}) __thread char b[{size}]; char* use() {{ return b; }}"


# A table of versions that has none, from mold; two segments that share a page, from gold
ONCE_WRONG = (421, 2795)


@pytest.mark.slow
def test_random_links_agree_with_the_real_loader(mini, tmp_path):
    """ABICHECK_TEST_LINKS tries more. Seed 1309 loads with relocations unapplied, and is refused."""
    outcomes, wrong = [], []
    for seed in sorted({*range(int(os.environ.get("ABICHECK_TEST_LINKS", 40))), *ONCE_WRONG}):
        links = RandomLinks(seed, tmp_path / str(seed))
        if library := links.make():
            outcomes.append(mini.really_loads(library))
            result = check_library(library, mini.prefix)
            if {result.libraries[0].loads, result.verdict == "compatible"} != {outcomes[-1]}:
                wrong.append("\n".join([f"seed {seed} loads: {outcomes[-1]}", *links.story]))
    print(f"{outcomes.count(True)} load, {outcomes.count(False)} do not, {len(wrong)} wrong")
    assert not wrong, "\n\n".join(wrong[:10])
    assert 0.3 < sum(outcomes) / len(outcomes) < 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "linker", "flags", "severity", "words"),
    [
        (thread_local(64), "bfd", [INITIAL_EXEC], None, ""),
        (thread_local(65536), "bfd", [], None, ""),
        (thread_local(1200), "bfd", [INITIAL_EXEC], "warning", "1,200 bytes"),
        (thread_local(65536), "bfd", [INITIAL_EXEC], "error", "65,536 bytes"),
        (thread_local(8, 256), "bfd", [INITIAL_EXEC], "error", "aligned to 256"),
        ("", "bfd", ["-fsanitize=address"], "error", "AddressSanitizer"),
        ("", "bfd", ["-fsanitize=address", "-static-libasan"], "error", "AddressSanitizer"),
        ("", "bfd", ["-fsanitize=thread"], "error", "ThreadSanitizer"),
        ("", "bfd", ["-fsanitize=undefined"], None, ""),
        ("", "bfd", ["-Wl,-z,nodlopen"], "error", "cannot be dlopen"),
        ("", "bfd", ["-Wl,-z,max-page-size=1024,-z,common-page-size=1024"], "error", "pages of"),
        (CALLS_LIBC, "lld", ["-Wl,--pack-dyn-relocs=relr"], "error", "GLIBC_ABI_DT_RELR"),
        (CALLS_LIBC, "lld", ["-Wl,--pack-dyn-relocs=android"], "error", "Android"),
        (CALLS_LIBC, "lld", ["-Wl,-z,rel"], "error", "REL format"),
    ],
)
def test_how_it_was_linked(mini, tmp_path, code, linker, flags, severity, words):
    library = mini.extension(tmp_path / "a.so", code, *downloads.linkers()[linker], *flags)
    found = [f for _, f in predict(mini, library).all_findings()]
    assert [(f.rule, f.severity) for f in found] == [("unloadable", severity)] * bool(severity)
    assert all(words in f.evidence[0] for f in found)


@pytest.mark.parametrize(("offset", "byte"), [(6, 2), (7, 9), (8, 1), (12, 1), (20, 2)])
def test_a_header_that_glibc_does_not_take(mini, good, tmp_path, offset, byte):
    data = bytearray(good.read_bytes())
    data[offset] = byte
    (tmp_path / "a.so").write_bytes(data)
    assert rules(predict(mini, tmp_path / "a.so")) == {"unloadable"}


def test_an_executable_stack_is_an_error_from_glibc_2_41(mini, tmp_path, monkeypatch):
    library = mini.extension(tmp_path / "a.so", "", "-Wl,-z,execstack")
    assert finding(predict(mini, library), "unloadable")
    for glibc, severity in ((40, "warning"), (41, "error")):
        monkeypatch.setattr(SystemLibraries, "glibc", glibc)
        assert finding(check_library(library, mini.prefix), "unloadable").severity == severity


def test_the_remedies_for_static_tls_work(mini, tmp_path, monkeypatch):
    allocator = helper(tmp_path / "liballoc.so", thread_local(4000), INITIAL_EXEC)
    library = mini.extension(tmp_path / "a.so", "", allocator, "-Wl,-rpath,$ORIGIN")
    assert "brings in liballoc.so" in finding(predict(mini, library), "unloadable").message
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=8192")
    assert predict(mini, library).verdict == "compatible"
    monkeypatch.delenv("GLIBC_TUNABLES")
    monkeypatch.setenv("LD_PRELOAD", str(allocator))
    assert predict(mini, library).passes(strict=True)


def test_a_provider_with_no_version_table(mini, tmp_path):
    needed = helper(tmp_path / "libv.so", HELPER, versioned(tmp_path, "V1"))
    library = mini.extension(tmp_path / "a.so", CALLS_HELPER, needed, "-Wl,-rpath,$ORIGIN")
    helper(needed, HELPER, "-nostdlib")
    assert "no version table" in finding(predict(mini, library), "unloadable").message


@pytest.mark.slow
def test_versions_of_a_library_that_is_no_longer_needed(mini, tmp_path):
    needed = helper(tmp_path / "libv.so", HELPER, versioned(tmp_path, "V1"))
    code = "__attribute__((weak)) " + CALLS_HELPER
    library = mini.extension(tmp_path / "a.so", code, needed, "-Wl,-rpath,$ORIGIN")
    patchelf = downloads.tool("patchelf=0.17.2") / "patchelf"
    subprocess.run([patchelf, "--remove-needed", "libv.so", library], check=True)
    assert "libv.so" in finding(predict(mini, library), "unloadable").evidence[0]


def test_the_symbols_of_a_library_that_it_brings_in(mini, tmp_path):
    needed = helper(tmp_path / "libh.so", "int lost(); int helper() { return lost(); }")
    library = mini.extension(tmp_path / "a.so", CALLS_HELPER, needed, "-Wl,-rpath,$ORIGIN")
    assert "through libh.so" in finding(predict(mini, library), "undefined-symbol").evidence[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["PyramidPool", "PyHelper_Init", "PyList_Invented"])
def test_a_name_that_only_looks_like_pythons(tmp_path, name):
    tf = MiniTensorFlow(tmp_path)
    library = tf.extension(tmp_path / "a.so", f'extern "C" void {name}(); auto use = {name};')
    assert check_library(library, tf.wheel).passes() == (name == "PyList_Invented")
    (tf.prefix / "bin").mkdir()
    (tf.prefix / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    assert rules(predict(tf, library)) == {"undefined-symbol"}


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.8", "3.11", "3.13"])
def test_all_that_python_exports_counts_as_its_own(python):
    exports = read_binary(downloads.tool(f"python={python}") / "python").symbols.exports
    names = [name.decode() for name in exports if re.match(rb"_?Py(?!Init_)", name)]
    assert len(names) > 1000
    assert [name for name in names if not is_python_api(name)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rpath", "rule"),
    [
        ("$ORIGIN/text:$ORIGIN/lib", "unloadable"),
        ("$ORIGIN/lib:$ORIGIN/text", None),
        ("$ORIGIN/missing/../lib", "missing-library"),
        ("$ORIGIN/text/../lib", None),
    ],
)
def test_a_wheels_search_path_is_followed_as_it_will_be_installed(tmp_path, rpath, rule):
    tf, needed = MiniTensorFlow(tmp_path), helper(tmp_path / "libh.so")
    library = tf.extension(tmp_path / "a.so", CALLS_HELPER, needed, f"-Wl,-rpath,{rpath}")
    files = {"p/a.so": library, "p/lib/libh.so": needed, "p/text/libh.so": "INPUT(libh.so.1)"}
    wheel = make_wheel(tmp_path, files)
    assert rules(check_wheel(wheel, tf.wheel)) == {rule} - {None}
    install(wheel, tf.site)
    assert rules(predict(tf, tf.site / "p/a.so")) == {rule} - {None}


def test_origin_through_a_linked_folder_and_hwcaps(mini, tmp_path):
    needed = helper(tmp_path / "out/lib/glibc-hwcaps/x86-64-v2/libh.so")
    mini.extension(tmp_path / "out/ops/a.so", CALLS_HELPER, needed, "-Wl,-rpath,$ORIGIN/../lib")
    (tmp_path / "bazel-bin").symlink_to("out/ops")
    assert predict(mini, tmp_path / "bazel-bin/a.so").passes(strict=True)


@pytest.mark.parametrize("way", ["runpath", "variable", "relative"])
def test_a_helper_that_is_only_in_the_build_tree(mini, tmp_path, monkeypatch, way):
    needed = helper(tmp_path / "build/libh.so")
    flags = {"runpath": [f"-Wl,-rpath,{needed.parent}"], "relative": ["-Wl,-rpath,build"]}
    if way == "variable":
        monkeypatch.setenv("LD_LIBRARY_PATH", str(needed.parent))
    library = mini.extension(tmp_path / "a.so", CALLS_HELPER, needed, *flags.get(way, []))
    assert predict(mini, library).passes()
    result = check_wheel(make_wheel(tmp_path, {"p/a.so": library}), mini.prefix)
    assert result.verdict == "incompatible"
    assert str(needed) in finding(result, "missing-library").evidence[0]


def test_a_sibling_in_a_namespace_package(tmp_path):
    tf, needed = MiniTensorFlow(tmp_path), helper(tmp_path / "libh.so")
    install(make_wheel(tmp_path, {"nvidia/h/libh.so": needed}, "nvidia-h"), tf.site)
    library = tf.extension(tmp_path / "a.so", CALLS_HELPER, needed, "-Wl,-rpath,$ORIGIN/../h")
    wheel = make_wheel(tmp_path, {"nvidia/op/a.so": library})
    assert check_wheel(wheel, tf.prefix).passes(strict=True)
    install(wheel, tf.site)
    assert tf.really_loads(tf.site / "nvidia/op/a.so")


def pip_installs(wheel, site):
    command = [sys.executable, "-m", "pip", "install", "--no-index", "--target", site, wheel]
    return not subprocess.run(command, capture_output=True).returncode


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loaded", "verdict"), [("a.so", "incompatible"), ("a.so.1", "compatible")]
)
def test_pip_installs_a_link_as_text(good, tmp_path, loaded, verdict):
    tf = MiniTensorFlow(tmp_path)
    files = {"p/a.so.1": good, "p/__init__.py": f"load('{loaded}')", "p/a.so": "a.so.1"}
    wheel = make_wheel(tmp_path, files)
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.getinfo("p/a.so").external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.comment = b"so that the directory is written again"
    assert pip_installs(wheel, tf.site)
    assert tf.really_loads(tf.site / "p" / loaded) == (verdict == "compatible")
    result = check_wheel(wheel, tf.wheel)
    assert (result.verdict, result.findings[0].rule) == (verdict, "unloadable")
    assert f": {verdict}" in abicheck("env", tf.prefix).stdout


def test_a_bad_checksum_outside_the_libraries(mini, good, tmp_path):
    wheel = make_wheel(tmp_path, {"p/a.so": good})
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("p/data.txt", "a" * 100_000 + "the end")
    assert check_wheel(wheel, mini.wheel).passes()
    wheel.write_bytes(wheel.read_bytes().replace(b"the end", b"THE END"))
    assert not pip_installs(wheel, tmp_path / "site")
    with pytest.raises(AbicheckError, match=r"p/data\.txt: truncated, corrupt"):
        check_wheel(wheel, mini.wheel)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["lib", "wheel"])
def test_more_libraries_than_file_descriptors(mini, tmp_path, command):
    large = mini.extension(tmp_path / "large.so", "extern const char big[1 << 20] = {1};")
    (tmp_path / "many").mkdir()
    for number in range(80):
        shutil.copy(large, tmp_path / f"many/{number}.so")
    wheel = make_wheel(tmp_path, {file.name: file for file in (tmp_path / "many").iterdir()})
    target = wheel if command == "wheel" else "many"
    limited = ["sh", "-c", 'ulimit -n 64; exec "$@"', "sh", sys.executable, "-m", "abicheck"]
    output = subprocess.check_output([*limited, command, target, "--tf", mini.prefix], text=True)
    assert "80 of 80 libraries load" in output


def test_a_program_is_no_library(mini, tmp_path):
    needed = helper(tmp_path / "libh.so")
    library = mini.extension(tmp_path / "a.so", "", needed, "-Wl,-rpath,$ORIGIN")
    shutil.copy(shutil.which("true"), needed)
    assert "executable" in finding(predict(mini, library), "unloadable").evidence[0]
