"""How a library, a wheel or a TensorFlow was built: the facts behind `abicheck inspect`."""

import re
from collections.abc import Sequence

from abicheck.abi import names
from abicheck.analysis import built_for
from abicheck.cxx.mangling import demangle_type
from abicheck.db.releases import releases
from abicheck.engine.checker import Checker
from abicheck.engine.config import Config
from abicheck.engine.suppression import Suppressions
from abicheck.inputs.artifact import Artifact
from abicheck.isa.cuda import GpuCode
from abicheck.layout import matching
from abicheck.library.info import InfoKind, LibraryInfo, may_be_tensorflows
from abicheck.platforms import manylinux
from abicheck.tensorflow.declared_range import declared_range
from abicheck.tensorflow.host import Host

Description = dict[str, object]  # None stands for "the file does not tell"


def describe_tensorflow(host: Host) -> Description:
    profile = host.profile
    return {
        "distribution": host.distribution,
        "version": host.version,
        "location": host.label,
        "installer": host.installer.value,
        "python": host.python,
        "accelerator": host.profile.accelerator or "none",
        "machine": profile.machine,
        "compiler": profile.compiler or None,
        "cxx11_abi": profile.cxx11_abi,
        "cxx_standard": profile.cxx_standard,
        "abseil": profile.abseil or None,
        "needs": profile.needs,
        "baseline": _macos(profile.oldest_macos) or (host.baseline and host.baseline.name),
        **_describe_gpu_code(host.profile.gpu_code),
        "clang18_mangling": profile.clang18_mangling,
        "global_scope": host.is_global,
        "libraries": [library.name for library in host.libraries],
        "symbol_versions": sorted(host.framework.linkage.defined_versions),
        "warnings": list(host.warnings),
    }


def describe_artifact(artifact: Artifact) -> Description:
    libraries = [
        x for each in Checker(artifact, Suppressions(Config())).libraries for x in each.slices
    ]
    declared = declared_range(artifact.metadata, libraries[0].binary.architecture.name)
    users = [library for library in libraries if _own_imports(library)]
    imports = {name for library in users for name in _own_imports(library)}
    fitting = {library: _fitting(library) for library in users}
    code = [
        sum(map(releases().of_minor, found))
        for found, is_narrower in fitting.values()
        if is_narrower
    ]
    clues = built_for.own_clues(users, users, imports)
    origin = built_for.weigh(clues, code, imports, declared, built_for.exporting_all(imports))
    return {
        "artifact": artifact.label,
        "name": artifact.metadata.name or None,
        "version": artifact.metadata.version or None,
        "platforms": list(artifact.metadata.platforms),
        "requires": str(declared) or None,
        "built_for": {"releases": origin.minors, "evidence": list(map(str, origin.clues))},
        "libraries": [_describe_library(x, fitting.get(x, ([], False))[0]) for x in libraries],
    }


def _macos(version: Sequence[int]) -> str:
    return f"macOS {version[0]}.{version[1]}" if version[0] else ""


def _describe_gpu_code(code: GpuCode) -> Description:
    return {
        "gpu_architectures": [f"sm_{each}" for each in sorted(code.machine_code)],
        "ptx": [f"compute_{each}" for each in sorted(code.ptx)],
        "cuda": code.cuda_major,
    }


def _own_imports(library: LibraryInfo) -> list[str]:
    return list(filter(names.is_tf_symbol, library.api_imports))


def _fitting(library: LibraryInfo) -> tuple[list[str], bool]:
    """The releases that its code allows, and whether those are fewer than its other clues do."""
    minors = built_for.open_minors(
        built_for.own_clues([library], [library], set(_own_imports(library)))
    )
    if library.binary.architecture.is_macos:  # the table of layouts is for libstdc++
        return minors, False
    allowed = matching.best_matching_releases(library, matching.layouts_of(minors))
    return allowed, allowed != minors


def _relies_on(library: LibraryInfo, allowed: list[str]) -> list[str]:
    """What it uses that differs in some release whose symbols are spelled alike."""
    table, found = releases(), set()
    for minor, built in matching.layouts_of(allowed).items():
        abseil = table.members(table.of_minor(minor))[0].profile.abseil
        nearby = [build.minor for build in table.builds if build.profile.abseil == abseil]
        for other in matching.layouts_of(nearby).values():
            found |= {(c.owner, c.name) for c in matching.changes(library, built, other)}
    return sorted(f"{owner}::{name}" if name else f"sizeof({owner})" for owner, name in found)


def _describe_library(library: LibraryInfo, allowed: list[str]) -> Description:
    binary, imports = library.binary, _own_imports(library)
    if not binary.is_readable:
        return {"path": library.path, "machine": str(binary.architecture)}
    api = " ".join(map(readable, imports))
    versions = [need.version for need in binary.symbols.version_needs]
    machine = binary.architecture
    policy = None if machine.is_macos else manylinux.oldest_policy(versions, machine.name)
    gpu_code = library.gpu_code
    instruction_sets: list[str] = library.attempt(
        InfoKind.CODE, lambda: [x.name for x in library.features], []
    )
    found, stamp, classes = library.registrations, library.stamp, library.classes if imports else []
    relies_on = [] if machine.is_macos else _relies_on(library, allowed)
    skipped = [f"{fact.value}: {why}" for fact, why in library.unreadable.items()]
    if found.unnamed_ops:
        skipped.append(f"ops: the name of {found.unnamed_ops} cannot be read")
    bases = {b.type.name for c in classes for b in c.bases if may_be_tensorflows(b.type)}
    has_new_strings = any(map(names.has_new_strings, imports))
    uses_absl_view = re.search(r"absl::(lts_\w+::)?string_view", api)
    return {
        "path": library.path,
        "machine": str(binary.architecture),
        "api": "C++" if imports else "C" if library.uses_tensorflow else "none",
        "compiler": next(iter(binary.compilers), None),
        "cxx11_abi": 1 if has_new_strings else 0 if re.search(r"std::string\b", api) else None,
        "cxx_standard": 17 if "std::string_view" in api else 14 if uses_absl_view else None,
        "abseil": next(filter(None, map(names.abseil_namespace, imports)), None),
        "needs": manylinux.newest_versions(versions),
        "baseline": _macos(binary.requirements.oldest_macos) or (policy and policy.name),
        **_describe_gpu_code(gpu_code),
        "instruction_sets": instruction_sets,
        "libraries": list(binary.linkage.needed),
        "ops": sorted(found.ops),
        "kernels_for_other_ops": sorted(found.kernels - found.ops),
        "derives_from": sorted(map(demangle_type, bases - {c.name for c in classes})),
        "fits": allowed,
        "relies_on": relies_on,
        "stamp": str(stamp) if stamp else None,
        "skipped": skipped,
    }
