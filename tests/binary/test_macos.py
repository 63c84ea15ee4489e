"""Mach-O and dyld. No Mac runs these: LLVM is the oracle for the reader, and reports for the model."""

import re
import subprocess
import sys
import zipfile
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abicheck import AbicheckError, check_library, check_wheel
from abicheck.binary.formats import open_binary, read_binary
from abicheck.binary.macho.constants import Stream
from abicheck.inputs.wheel import open_wheel
from abicheck.library.info import LibraryInfo
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from tests.support import downloads
from tests.support.build import ROOT, USES_TENSORFLOW, install, make_wheel
from tests.support.damage import (
    artifact_of,
    assert_consistent_result,
    assert_tables_or_clear_error,
)
from tests.support.fuzzing import fuzz
from tests.support.macos import MODULE, MacTensorFlow, dylib, llvm
from tests.support.running import abicheck, finding, report, rules
from tests.support.snippets import KERNEL, RESOURCE, SECOND_BASE

pytestmark = pytest.mark.slow

ENCODINGS = {"opcodes": ["-no_fixup_chains"], "chains": ["-fixup_chains"]}
FLAT = "-undefined", "dynamic_lookup"
USES_MODULE = "int use() { return tensorflow::OnlyInCc(); }"


@pytest.fixture(scope="module")
def mac(tmp_path_factory):
    return MacTensorFlow(tmp_path_factory.mktemp("mac"))


@pytest.fixture(params=ENCODINGS)
def encoding(request):
    return ENCODINGS[request.param]


def objdump(path, *options):
    command = [llvm("llvm-objdump"), "--macho", *options, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("requirement", "machine", "member", "is_chained"),
    [
        ("tensorflow-text==2.17.0", "macosx_arm64", "/_sentencepiece_tokenizer.dylib", False),
        ("tensorflow-text==2.15.0", "macosx_x86_64", "/_sentencepiece_tokenizer.dylib", True),
        ("tensorflow-metal==1.1.0", "macosx_arm64", "libmetal_plugin.dylib", False),
        ("tensorflow-metal==0.6.0", "macosx_arm64", "libmetal_plugin.dylib", True),
    ],
)
def test_the_reader_agrees_with_llvm(requirement, machine, member, is_chained, tmp_path):
    with zipfile.ZipFile(downloads.wheel(requirement, machine)) as archive:
        path = archive.extract(next(n for n in archive.namelist() if n.endswith(member)), tmp_path)
    ours = read_binary(path)
    assert ("LC_DYLD_CHAINED_FIXUPS" in objdump(path, "--private-headers")) == is_chained
    exports = re.findall(r"(?m)^(?:0x(\w+)|\[re-export\]) +_(\S+)", objdump(path, "--exports-trie"))
    assert ours.symbols.addresses == {
        name.encode(): int(at, 16) if at else None for at, name in exports
    }
    needed = re.findall(r"(?m)^\t(\S+) \(", objdump(path, "--dylibs-used"))
    assert list(ours.linkage.needed) == [name for name in needed if name != ours.linkage.soname]

    listing = objdump(path, *(["--dyld-info"] if is_chained else ["--bind", "--lazy-bind"]))
    row = r"(?m)^__\w+ +__\w+ +0x(\w+) +(?!0x\w+ rebase)(?:.* )?(\S+) +_?([^(\s]\S*)( \(weak.import\))? *$"
    binds = [(int(at, 16), *rest) for at, *rest in re.findall(row, listing)]
    pointers = ours.read_pointers()
    assert len(binds) > 100
    assert [pointers.at(at).symbol for at, *_ in binds] == [name for _, _, name, _ in binds]

    def short(library):
        return library.rpartition("/")[2].partition(".")[0] or "flat-namespace"

    theirs = {
        (name, short(source.replace("weak", "")), bool(weak))
        for _, source, name, weak in binds
        if ours.definition(name) is None
    }
    assert {(s.name, short(s.library), s.weak) for s in ours.symbols.imports} == theirs
    rebases = objdump(path, "--dyld-info" if is_chained else "--rebase")
    places = re.findall(r"(?m)^__\w+ +__\w+ +0x(\w+) +(?:pointer|0x\w+ rebase)", rebases)
    assert places and all(pointers.at(int(at, 16)) for at in places)


@pytest.mark.parametrize("processor", ["arm64", "x86_64"])
@pytest.mark.parametrize("code", [KERNEL, RESOURCE, SECOND_BASE])
def test_a_shifted_vtable_and_its_twin(tmp_path, encoding, processor, code):
    same = MacTensorFlow(tmp_path / "same", processor=processor, link=encoding)
    changed = MacTensorFlow(
        tmp_path / "changed", "-DINSERTED", "-DGROWN_RESOURCE", processor=processor, link=encoding
    )
    library = same.extension(tmp_path / "op.dylib", code, same.framework, *encoding)
    assert check_library(library, same.wheel).passes(strict=True)
    assert rules(check_library(library, changed.wheel)) == {"vtable-layout"}


def test_a_symbol_is_sought_only_in_the_library_that_it_names(mac, tmp_path, encoding):
    named = mac.extension(tmp_path / "a.dylib", USES_MODULE, mac.module, *encoding)
    assert check_library(named, mac.wheel).passes(strict=True)
    had_it = dylib(
        tmp_path / "old" / mac.framework.name,
        "namespace tensorflow { int OnlyInCc() { return 1; } }",
    )
    moved = mac.extension(tmp_path / "b.dylib", USES_MODULE, had_it, *encoding)
    assert f"TensorFlow has it in {MODULE}" in "".join(
        finding(check_library(moved, mac.wheel), "tensorflow-release").evidence
    )


@pytest.mark.parametrize(
    ("code", "loads"),
    [
        (USES_TENSORFLOW, True),
        (USES_MODULE, False),  # Python opened that one with RTLD_LOCAL
        ('extern "C" int iconv(); int use() { return iconv() + TF_Answer(); }', True),
        ('extern "C" int TF_Absent(); int use() { return TF_Absent(); }', False),
        ("int forgotten(); int use() { return forgotten(); }", False),
        (
            "__attribute__((weak_import)) int maybe(); int use() { return maybe ? maybe() : 0; }",
            True,
        ),
    ],
)
def test_flat_and_weak_look_ups(mac, tmp_path, encoding, code, loads):
    result = check_library(mac.extension(tmp_path / "a.dylib", code, *FLAT, *encoding), mac.wheel)
    assert (result.libraries[0].loads, result.passes()) == (loads, loads)
    assert "assumed" in result.notes[0]


def test_a_loaded_library_is_known_by_its_install_name(mac, tmp_path):
    library = mac.extension(tmp_path / "a.dylib", USES_MODULE, mac.module)
    renamed = MacTensorFlow(tmp_path / "renamed", module_name="bazel-out/module.so")
    assert (
        f"@rpath/{MODULE}"
        in finding(check_library(library, renamed.wheel), "missing-library").message
    )


@pytest.mark.parametrize(
    ("name", "link", "is_shipped", "loads"),
    [
        ("@rpath/libh.dylib", ["-rpath", "@loader_path/sub"], True, True),
        ("@rpath/libh.dylib", ["-rpath", "@loader_path"], True, False),
        ("@loader_path/sub/libh.dylib", [], True, True),
        ("/opt/homebrew/lib/libh.dylib", [], True, False),
        ("/usr/lib/libh.dylib", [], False, True),
        ("@rpath/libh.dylib", ["-weak_library"], False, True),
    ],
)
def test_search_paths(mac, tmp_path, name, link, is_shipped, loads):
    helper = dylib(tmp_path / "libh.dylib", "int help() { return 1; }", name=name)
    library = mac.extension(
        tmp_path / "a.dylib", "int help(); int use() { return help(); }", *link, helper
    )
    files = {"demo/a.dylib": library} | ({"demo/sub/libh.dylib": helper} if is_shipped else {})
    result = check_wheel(make_wheel(tmp_path, files, platform=mac.platform), mac.wheel)
    assert rules(result) == (set() if loads else {"missing-library"})


@pytest.mark.parametrize("passes_on", [True, False])
def test_a_library_can_pass_on_anothers_exports(mac, tmp_path, passes_on):
    code, here = "int help() { return 1; }", ("-rpath", "@loader_path")
    library = mac.extension(
        tmp_path / "a.dylib",
        "int help(); int use() { return help(); }",
        dylib(tmp_path / "libouter.dylib", code),
        *here,
    )
    inner = dylib(tmp_path / "libinner.dylib", code)
    dylib(tmp_path / "libouter.dylib", "", *["-reexport_library"] * passes_on, inner)
    assert check_library(library, mac.wheel).passes() == passes_on


def test_a_universal_file_is_checked_by_the_slice_that_fits(mac, mini, tmp_path):
    intel = MacTensorFlow(tmp_path / "intel", processor="x86_64")
    fine = mac.extension(tmp_path / "a.dylib", USES_TENSORFLOW, mac.framework)
    broken = intel.extension(
        tmp_path / "b.dylib", "int absent(); int use() { return absent(); }", *FLAT
    )
    subprocess.run(
        [llvm("llvm-lipo"), "-create", fine, broken, "-output", "both.dylib"], check=True
    )
    assert check_library("both.dylib", mac.wheel).passes(strict=True)
    assert rules(check_library("both.dylib", intel.wheel)) == {"undefined-symbol"}
    assert rules(check_library("both.dylib", mini.wheel)) == {"wrong-platform"}
    (described,) = report("inspect", "both.dylib")["artifacts"]
    assert {x["machine"] for x in described["libraries"]} == {"macosx_arm64", "macosx_x86_64"}


def test_a_private_copy_of_the_framework_is_a_warning(mac, tmp_path):
    name = mac.framework.name
    copy = dylib(
        tmp_path / name,
        "namespace tensorflow { int Version() { return 1; } }",
        name=f"@loader_path/{name}",
    )
    files = {
        "demo/a.dylib": mac.extension(tmp_path / "a.dylib", USES_TENSORFLOW, copy),
        f"demo/{name}": copy,
    }
    result = check_wheel(make_wheel(tmp_path, files, platform=mac.platform), mac.wheel)
    assert (result.verdict, rules(result, "warning")) == ("compatible", {"bundled-tensorflow"})


def test_a_dylib_in_a_linux_package_is_passed_over(mac, mini, good, tmp_path):
    for platform in ("linux_x86_64", "any"):
        files = {"demo/a.so": good, "demo/a.dylib": mac.framework}
        assert check_wheel(make_wheel(tmp_path, files, platform=platform), mini.wheel).passes()


@pytest.mark.parametrize(("macos", "warnings"), [("11.0", set()), ("13.3", {"platform-tag"})])
def test_the_oldest_macos_is_compared_with_the_tag(mac, tmp_path, macos, warnings):
    library = mac.extension(tmp_path / "a.dylib", USES_TENSORFLOW, mac.framework, macos=macos)
    result = check_wheel(
        make_wheel(tmp_path, {"a.dylib": library}, platform=mac.platform), mac.wheel
    )
    assert (result.verdict, rules(result, "warning")) == ("compatible", warnings)


def test_tensorflow_needs_the_newest_macos_that_any_of_its_libraries_does(mac, tmp_path):
    module = dylib(tmp_path / mac.module.name, "int a;", mac.framework, macos="13.0")
    files = mac.files | {f"tensorflow/python/{module.name}": module}
    wheel = make_wheel(tmp_path, files, "tensorflow", "2.99.0", platform=mac.platform)
    assert list(Host(locate(str(wheel))).profile.oldest_macos) == [13, 0]


def test_requirements_forwarders_the_matrix_and_match(mac, mini, tmp_path):
    index = tmp_path / "index"
    make_wheel(index, mac.files, "tensorflow-macos", "2.98.0", platform=mac.platform)
    forward = [
        "tensorflow-macos==2.98.0; platform_system=='Darwin' and platform_machine=='arm64'",
        "tensorflow-cpu-aws==2.98.0; platform_system=='Linux'",
    ]
    make_wheel(index, {}, "tensorflow", "2.98.0", forward, mac.platform)
    changed = MacTensorFlow(tmp_path / "changed", "-DINSERTED")
    make_wheel(index, changed.files, "tensorflow", "2.99.0", platform=mac.platform)
    make_wheel(index, mini.files, "tensorflow", "2.99.0")
    files = {"demo/a.dylib": mac.extension(tmp_path / "a.dylib", KERNEL, mac.framework)}
    wheel = make_wheel(
        index, files, requires=["tensorflow>=2.98; sys_platform=='darwin'"], platform=mac.platform
    )
    env = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index, "ABICHECK_CACHE_DIR": tmp_path / "cache"}
    platform = "--platform=macosx_14_0_arm64"
    assert report("wheel", "demo==1.0", "--tf=tensorflow==2.98.0", platform, env=env)["status"] == 0
    (matrix,) = report("wheel", wheel, "--matrix", env=env)["matrices"]
    assert {version: row["tensorflow"] for version, row in matrix["grid"].items()} == {
        "2.98.0": "compatible",
        "2.99.0": "incompatible",
    }
    assert (
        report("match", "demo", platform, env=env)["fix"]
        == 'pip install "tensorflow==2.98.0" "demo==1.0"'
    )
    assert abicheck("wheel", "demo==1.0", "--platform=win_amd64").returncode == 2


@pytest.mark.weekly
def test_tensorflow_metal_on_the_releases_that_people_reported():
    metal = downloads.wheel("tensorflow-metal==1.1.0", "macosx_arm64")
    tensorflow = downloads.wheel("tensorflow==2.19.0", "macosx_arm64")
    found = finding(check_wheel(metal, tensorflow), "tensorflow-release")
    assert found.symbols == ("_ZN3tsl8internal10LogMessageC1EPKcii",)
    assert '"tensorflow==2.17.*"' in found.help
    assert check_wheel(
        downloads.wheel("tensorflow-metal==1.2.0", "macosx_arm64"), tensorflow
    ).passes()


AS_ON_A_MAC = """
import platform, sys
def refuse(event, arguments):
    subject = str(arguments[0]) if event in ("open", "os.scandir", "os.listdir") else ""
    assert not subject.startswith(("/proc", "/etc/ld.so")), subject
    if event == "ctypes.dlopen" and ".so" in str(arguments[0]):
        raise OSError("image not found")
import click, platformdirs, abicheck.cli
platform.machine, platform.libc_ver, sys.platform = lambda: "arm64", lambda: ("", ""), "darwin"
sys.addaudithook(refuse)
abicheck.cli.main()
"""


def test_env_needs_nothing_of_linux(tmp_path):
    tf = MacTensorFlow(tmp_path)
    plugin = tf.extension(
        tmp_path / "a.dylib", 'extern "C" int TF_Absent(); auto f = TF_Absent;', *FLAT
    )
    install(make_wheel(tmp_path, {"tensorflow-plugins/a.dylib": plugin}, "plugin"), tf.site)
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_A_MAC, "env", tf.prefix], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, "TF_Absent" in done.stdout) == (1, "", True)


@pytest.mark.parametrize(
    "platform", ["aarch64-apple-darwin", "x86_64-apple-darwin", "aarch64-manylinux2014"]
)
def test_every_dependency_has_a_wheel(platform, tmp_path):
    project = ROOT / "pyproject.toml"
    downloads.uv(
        "pip",
        "compile",
        project,
        "--python-platform",
        platform,
        "--only-binary=:all:",
        "-o",
        "pins.txt",
    )
    assert "isal==" in (tmp_path / "pins.txt").read_text()


@pytest.fixture(scope="module")
def samples(mac, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    code = SECOND_BASE + '; struct R { R() { tensorflow::OpDefBuilder b("Mine"); } } r;'
    thin = [
        mac.extension(folder / f"{name}.dylib", code, mac.framework, *link)
        for name, link in ENCODINGS.items()
    ]
    subprocess.run([llvm("llvm-lipo"), "-create", thin[0], "-output", folder / "fat"], check=True)
    return [path.read_bytes() for path in (*thin, folder / "fat")], Host(locate(str(mac.wheel)))


def test_a_damaged_library(samples):
    libraries, tf = samples
    fuzz(
        lambda data: assert_consistent_result(artifact_of("a.dylib", data), tf),
        libraries,
        150,
        AbicheckError,
        "a.dylib",
    )


def test_more_pointers_than_the_file_could_hold_are_refused(samples):
    library = open_binary(samples[0][0], "a.dylib")
    rebases = bytes(library.stream(Stream.REBASE))
    million = b"\x11\x21\x00\x60\xc0\x84\x3d".ljust(len(rebases), b"\0")
    with pytest.raises(AbicheckError, match="bad rebases"):
        open_binary(samples[0][0].replace(rebases, million), "a.dylib").read_pointers().at(0)


def test_a_library_with_damaged_tables(samples):
    fuzz(partial(assert_tables_or_clear_error, "a.dylib"), samples[0], 600)


@given(st.integers(0, 2), st.floats(0, 0.99))
def test_a_truncated_library_is_refused(samples, which, fraction):
    data = samples[0][which]
    assert "a.dylib" in artifact_of("a.dylib", data[: int(len(data) * fraction)]).unreadable


@pytest.mark.slow
def test_ops_are_read_where_the_linker_has_listed_no_initialiser():
    libraries = open_wheel(downloads.wheel("tensorflow-io==0.37.1", "macosx_arm64")).libraries
    (library,) = (each for each in libraries if each.path.endswith("libtensorflow_io.so"))
    found = LibraryInfo(library).registrations
    assert (len(found.ops), found.unnamed_ops, found.repeated) == (133, 0, frozenset())
