"""How a library, a wheel or a TensorFlow was built: the facts behind `abicheck inspect`."""

import re
from collections.abc import Callable
from typing import TypeVar

from abicheck import manylinux
from abicheck.artifacts.model import Artifact
from abicheck.check import Checker
from abicheck.config import Config
from abicheck.elf.classes import Class
from abicheck.elf.mangling import demangle_type
from abicheck.errors import Unreadable
from abicheck.facts import built_for, signatures
from abicheck.facts.declared import declared_range
from abicheck.facts.library import LibraryFacts, may_be_tensorflows
from abicheck.facts.markers import Marker
from abicheck.suppression import Suppressions
from abicheck.tf import names
from abicheck.tf.profile import Profile

T = TypeVar("T")
Description = dict[str, object]  # None stands for "the file does not tell"


def describe_tensorflow(tf: Profile) -> Description:
    traits = tf.traits
    return {
        "distribution": tf.distribution,
        "version": tf.version,
        "location": tf.source.label,
        "installer": tf.installer,
        "accelerator": tf.texts.accelerator or "none",
        "machine": traits.machine,
        "compiler": traits.compiler or None,
        "cxx11_abi": int(traits.cxx11_abi),
        "cxx_standard": traits.cxx_standard,
        "abseil": traits.abseil or None,
        "needs": traits.needs,
        "baseline": tf.baseline and tf.baseline.name,
        "clang18_mangling": traits.clang18_mangling,
        "global_scope": tf.texts.global_scope,
        "libraries": [library.name for library in tf.libraries],
        "symbol_versions": sorted(tf.framework.linkage.defined_versions),
        "warnings": list(tf.source.warnings),
    }


def describe_artifact(artifact: Artifact) -> Description:
    libraries = Checker(artifact, Suppressions(Config())).libraries
    declared = declared_range(artifact.metadata, libraries[0].elf.machine)
    readers = list(map(_Reader, libraries))
    users = [reader for reader in readers if reader.own_imports]
    imports = {name for reader in users for name in reader.own_imports}
    origin = built_for.weigh(
        stamps=[reader.stamp for reader in users if reader.stamp],
        imports=imports,
        classes=[found for reader in users for found in reader.classes],
        markers=[marker for reader in users for marker in reader.markers],
        declared=declared,
        exporters=built_for.exporting_all(imports),
    )
    return {
        "artifact": artifact.label,
        "name": artifact.metadata.name or None,
        "version": artifact.metadata.version or None,
        "platforms": list(artifact.metadata.platforms),
        "requires": str(declared) or None,
        "built_for": {"releases": origin.minors, "evidence": list(map(str, origin.clues))},
        "libraries": [reader.describe() for reader in readers],
    }


class _Reader:
    def __init__(self, library: LibraryFacts) -> None:
        self._library = library
        self._skipped: list[str] = []
        self.own_imports = list(filter(names.is_own_symbol, library.api_imports))
        self.stamp = self._read("stamp", lambda: library.stamp, None)
        self.classes: list[Class] = []
        self.markers: list[Marker] = []
        if self.own_imports:
            self.classes = self._read("classes", lambda: library.classes, [])
            self.markers = self._read("line numbers", lambda: library.markers, [])

    def _read(self, what: str, read: Callable[[], T], default: T) -> T:
        try:
            return read()
        except Unreadable as error:
            self._skipped.append(f"{what}: {error}")
            return default

    def describe(self) -> Description:
        library, elf, stamp = self._library, self._library.elf, self.stamp
        if not elf.readable:
            return {"path": library.path, "machine": elf.machine}
        api = " ".join(map(signatures.readable, self.own_imports))
        versions = [need.version for need in elf.symbols.version_needs]
        policy = manylinux.oldest_policy(versions, elf.machine)
        found = self._read("ops", lambda: library.registrations, None)
        if found and found.unnamed_ops:
            self._skipped.append(f"ops: the name of {found.unnamed_ops} cannot be read")
        bases = {b.type.name for c in self.classes for b in c.bases if may_be_tensorflows(b.type)}
        has_new_strings = any(map(names.has_new_strings, self.own_imports))
        uses_absl_view = re.search(r"absl::(lts_\w+::)?string_view", api)
        return {
            "path": library.path,
            "machine": elf.machine,
            "api": "C++" if self.own_imports else "C" if library.uses_tensorflow else "none",
            "compiler": next(iter(elf.compilers), None),
            "cxx11_abi": 1 if has_new_strings else 0 if re.search(r"std::string\b", api) else None,
            "cxx_standard": 17 if "std::string_view" in api else 14 if uses_absl_view else None,
            "abseil": next(filter(None, map(names.abseil_namespace, self.own_imports)), None),
            "needs": manylinux.newest_versions(versions),
            "baseline": policy and policy.name,
            "libraries": list(elf.linkage.needed),
            "ops": sorted(found.ops) if found else [],
            "kernels_for_other_ops": sorted(found.kernels - found.ops) if found else [],
            "derives_from": sorted(map(demangle_type, bases - {c.name for c in self.classes})),
            "stamp": str(stamp) if stamp else None,
            "skipped": self._skipped,
        }
