"""Makes the repositories that take the place of those a workspace would download."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from abicheck.compilers.conda import PLATFORMS
from abicheck.rebuild.backends.bazel import starlark
from abicheck.rebuild.backends.bazel.repositories import STAND_INS, STARLARK, bazel_cpu
from abicheck.util.files import read_text

LIBRARIES = "abicheck_libraries"
TENSORFLOW = "org_tensorflow"
PROTOBUF = "com_google_protobuf"
SENTENCEPIECE = "com_google_sentencepiece"
LITE = "lite"

# For each repository or module, the target of @abicheck_libraries that all its targets alias.
# First those whose objects cross over to TensorFlow, so that only its own copy will do.
_TENSORFLOWS_OWN = {
    **dict.fromkeys([TENSORFLOW, "local_tsl", "local_xla", "tsl", "xla"], "tensorflow"),
    **dict.fromkeys(["pypi_tensorflow", "pypi_tf_nightly", "release_or_nightly"], "tensorflow"),
    **dict.fromkeys(["com_google_absl", "abseil-cpp", "eigen_archive", "eigen"], "tensorflow"),
    **dict.fromkeys([PROTOBUF, "protobuf", "protobuf_archive"], "tensorflow"),
    **dict.fromkeys(["com_googlesource_code_re2", "re2"], "com_googlesource_code_re2"),
    "pybind11": "pybind11",
    "icu": "icu",  # from conda-forge: built from source, it needs TensorFlow's patches and data
}
# Each has a package of its own in @abicheck_libraries.
WITH_SOURCES = (SENTENCEPIECE, "darts_clone", "cppitertools")
_OTHERS = {
    "local_config_tf": "tensorflow",
    "local_config_cuda": "nothing",  # the toolchain has its headers and runtime
    "cub_archive": "nothing",
    "local_config_python": "python_headers",
    "flatbuffers": "flatbuffers",
    **{name: name for name in WITH_SOURCES},
    **{name: name for name in ("zlib", "nsync", "farmhash_archive", "highwayhash", "gemmlowp")},
    **{name: name for name in ("snappy", "double_conversion", "ruy", "dlpack", "png", "gif")},
}
_ONLY_RULES = ("rules_cc", "rules_python", "rules_proto", "bazel_skylib", "pybind11_bazel")
_SPECIAL = {
    r"tensorflow/lite/kernels/shim:tf_op_shim": "op_shim",
    r"tensorflow/lite(?!/kernels/shim:(?!tflite_))[/:].*": LITE,
    r"third_party/(python_runtime|py/python_runtime):headers": "python_headers",
    r":(protoc|flatc|cc_toolchain)": r"\1",
    r":(any|descriptor|duration|empty|field_mask|struct|timestamp|wrappers)_proto": "well_known",
}
_INSTALLED_TENSORFLOW = re.compile(
    r" (libtensorflow_framework|tf_header_lib)|(tensorflow|tf)\w* (includes|headers|framework_lib)$"
)
_PUBLIC = 'visibility = ["//visibility:public"]'
_CONDITIONS = {
    **dict.fromkeys(["linux", "oss"], "constraint_values = ['@platforms//os:linux']"),
    **{f"linux_{machine}": f"values = {{'cpu': '{bazel_cpu(machine)}'}}" for machine in PLATFORMS},
}
WITH_TENSORFLOW = tuple(_TENSORFLOWS_OWN)
KNOWN = tuple(dict.fromkeys([*STAND_INS, *_TENSORFLOWS_OWN, *_OTHERS, *_ONLY_RULES]))
_MACROS = STARLARK / "repositories" / LIBRARIES / "macros.bzl"
# Bazel's own rules use these, whether or not the workspace names them.
_PROTO_TOOLS = {starlark.Label("", "protoc"), starlark.Label("", "cc_toolchain")}


def has_file(load: starlark.LoadStatement) -> bool:
    """Whether abicheck ships a working version of a loaded file, and not a mere placeholder."""
    return (STARLARK / "repositories" / load.repository).joinpath(*load.file).is_file()


def aliases_of_tensorflow(mentions: starlark.RepositoryReferences) -> set[str]:
    """Name a workspace's own repositories that only lead to an installed TensorFlow's files."""
    found = set()
    for repository, targets in mentions.targets.items():
        if not targets or repository in KNOWN:
            continue
        if all(_INSTALLED_TENSORFLOW.search(f"{repository} {target.name}") for target in targets):
            found.add(repository)
    return found


def uses_lite(mentions: starlark.RepositoryReferences) -> bool:
    """Whether a workspace names a target that needs TensorFlow Lite's sources."""
    return any(_special_target(target) == LITE for target in mentions.targets[TENSORFLOW])


def write(
    name: str, apparent: str, mentions: starlark.RepositoryReferences, base: Path, folder: Path
) -> None:
    """Write one stand-in into `folder`, with each symbol and target that the workspace uses.

    `base` may hold its fixed part. The workspace knows it as `apparent`.
    """
    if base.is_dir():
        shutil.copytree(base, folder, symlinks=True, copy_function=shutil.copyfile)
    folder.mkdir(exist_ok=True)
    (folder / "WORKSPACE").touch()
    packages: dict[str, list[str]] = defaultdict(list)
    for file, symbols in mentions.symbols[apparent].items():
        packages.setdefault(file.package, [])  # a file can be loaded only from a package
        _define_symbols(folder.joinpath(*file), symbols, apparent)
    for target, rule in _rules(name, apparent, mentions):
        build_text = read_text(folder / target.package / "BUILD")
        if target.name not in starlark.declared_in(build_text):
            packages[target.package].append(rule)
    for package, rules in packages.items():
        (folder / package).mkdir(parents=True, exist_ok=True)
        with (folder / package / "BUILD").open("a") as build_file:
            build_file.writelines(rules)


def _define_symbols(path: Path, symbols: set[str], repository: str) -> None:
    """Make or extend a stand-in's .bzl file, so that it defines each of these symbols."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = read_text(path)
    lacking = []
    for symbol in sorted(symbols):
        is_defined = re.search(rf"(?m)^(def )?{re.escape(symbol)}\b", text)
        if symbol.isidentifier() and not is_defined:
            lacking.append(symbol)
    path.write_text(_with_symbols(text, lacking, repository))


def _rules(
    name: str, apparent: str, mentions: starlark.RepositoryReferences
) -> Iterator[tuple[starlark.Label, str]]:
    """Yield each target that a workspace takes from a stand-in, with the rule that defines it."""
    conditions = mentions.conditions[apparent]
    for target in sorted(conditions):
        yield target, condition_rule(target.name)
    library = {**_TENSORFLOWS_OWN, **_OTHERS}.get(name)
    if name in aliases_of_tensorflow(mentions):
        library = "tensorflow"
    if not library:
        return
    targets = set(mentions.targets[apparent])
    if name in (PROTOBUF, "protobuf"):
        targets |= _PROTO_TOOLS
    for target in sorted(targets - conditions):
        own = _special_target(target) or library
        package = own if own in (*WITH_SOURCES, LITE) else ""
        actual = f"@{LIBRARIES}//{package}:{own}"
        yield target, f'alias(name = "{target.name}", actual = "{actual}", {_PUBLIC})\n'


def condition_rule(name: str) -> str:
    """Return the rule for one of another project's conditions, such as `linux` or `android`."""
    never = f"define_values = {{'never': '{name}'}}"  # a phone or another system is not this one
    return f'config_setting(name = "{name}", {_CONDITIONS.get(name, never)}, {_PUBLIC})\n'


def _special_target(target: starlark.Label) -> str:
    """Return the target of @abicheck_libraries for a label that needs one of its own, or ""."""
    for pattern, actual in _SPECIAL.items():
        if match := re.fullmatch(pattern, ":".join(target)):
            return match.expand(actual)
    return ""


def _with_symbols(text: str, symbols: list[str], repository: str) -> str:
    """Return a .bzl file's text, with a definition added for each of these symbols.

    A macro with no stand-in lets its package load, and fails only the targets that use it.
    """
    if not symbols:
        return text
    known = set(re.findall(r"(?m)^def (\w+)", _MACROS.read_text()))
    loaded = "".join(f', _{name} = "{name}"' for name in ("absent", *symbols) if name in known)
    lines = [f'load("@{LIBRARIES}//:macros.bzl"{loaded})', text]
    for name in symbols:
        if name in known:
            lines.append(f"{name} = _{name}")
        elif name.isupper():
            lines.append(f"{name} = []")
        else:
            call = f'_absent("{name}", "{repository}", args, kwargs)'
            lines.append(f"def {name}(*args, **kwargs):\n    return {call}")
    return "\n".join([*lines, ""])
