"""Everything that the checks know of one TensorFlow."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from abicheck.abi import names
from abicheck.abi.build_profile import BuildProfile
from abicheck.abi.vtables import VtableLayout
from abicheck.binary.model import Architecture, Linkage
from abicheck.db.releases import FLAVORS, releases
from abicheck.errors import AbicheckError, Unreadable
from abicheck.isa.cuda import GpuCode, GpuTarget
from abicheck.platforms import manylinux
from abicheck.tensorflow.headers import CachedHeaders, Headers, HeadersInPlace
from abicheck.tensorflow.host_cache import HostCache
from abicheck.tensorflow.installer import Installer
from abicheck.tensorflow.locate import locate
from abicheck.tensorflow.sources import HostSource
from abicheck.util.table_file import Table

# Stands for the environment that a TensorFlow wheel would be installed in
_NOWHERE = "/nonexistent/lib/python3/site-packages"


class HostLibrary:
    def __init__(self, path: str, linkage: Linkage, parts: HostCache, number: int) -> None:
        self.path, self.name, self.linkage = path, posixpath.basename(path), linkage
        self._parts, self._number = parts, number

    @cached_property
    def exports(self) -> Table:
        return self._parts[f"symbols-{self._number}"].tables["rows"]

    @cached_property
    def layouts(self) -> Table:
        part = self._parts[f"classes-{self._number}"]
        if "unreadable" in part.facts:
            raise Unreadable(part.facts["unreadable"])
        return part.tables["rows"]

    def definition(self, name: str) -> str | None:
        return self.exports.get(name)


class Host:
    """A TensorFlow in any form, and the process that it runs in."""

    def __init__(self, source: HostSource) -> None:
        self.source, self.label, self.warnings = source, source.label, source.warnings
        self.environment = source.environment
        parts, files = HostCache(source), source.installed
        self._parts = parts
        binaries = parts["binaries"].facts
        self.profile = BuildProfile(**binaries["traits"])
        self.machine = self.profile.machine
        self.is_macos = Architecture(self.machine).is_macos
        self.libraries = [
            HostLibrary(path, _linkage(**linkage), parts, number)
            for number, (path, linkage) in enumerate(binaries["libraries"].items())
        ]
        self.framework = next(x for x in self.libraries if names.FRAMEWORK in x.name)
        self.headers: Headers = HeadersInPlace(files) if files else CachedHeaders(parts)
        self.is_global = self.headers.facts.global_scope  # its symbols, to every library
        self.installer = files.installer if files else Installer.PIP
        self.has_python = not files or files.has_python
        self.site = str(files.package.parent) if files else _NOWHERE
        metadata = self.headers.metadata
        self.distribution = metadata.name.replace("_", "-").lower() or "tensorflow"
        self.version = metadata.version or self.headers.facts.version
        self.minor = names.minor_of(self.version)
        if not self.version:
            raise AbicheckError(f"{source.label}: neither metadata nor headers give its version")

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"

    @property
    def program(self) -> str | None:
        """The executable that loads it, if that is known."""
        python = self.environment and self.environment.python
        return str(python) if python else None

    @property
    def python(self) -> str | None:
        """The version of Python that it is installed for, if it is installed."""
        version = re.search(r"/python(3\.\d+)t?/[^/]+$", self.site)
        return version[1] if version else None

    def is_at_least(self, minor: int) -> bool:
        """Whether it is 2.`minor` or later."""
        return [int(part) for part in re.findall(r"\d+", self.minor)] >= [2, minor]

    @property
    def is_nightly(self) -> bool:
        return self.distribution.startswith("tf-nightly")

    @property
    def is_published(self) -> bool:
        """Whether it is one of the two flavours that TensorFlow publishes as wheels."""
        return self.installer is Installer.PIP and names.flavor_of(self.distribution) in FLAVORS

    @cached_property
    def has_known_layouts(self) -> bool:
        """Whether it has its release's classes. The patches of a release share theirs."""
        if self.is_published and releases().of_minor(self.minor):
            return True
        from abicheck.layout.model import known_layouts

        return bool(known_layouts().of_digest(self.header_digest))

    @cached_property
    def baseline(self) -> manylinux.Policy | None:
        """The oldest Linux that this TensorFlow is meant to run on."""
        if self.is_macos:
            return None
        needed = manylinux.oldest_policy(self.profile.needs, self.machine)
        minors = [
            manylinux.glibc_minor(self.headers.metadata.platforms),
            needed.glibc_minor if needed else None,
        ]
        newest = max(filter(None, minors), default=None)
        return manylinux.policy(newest, self.machine) if newest else None

    @property
    def other_includes(self) -> list[str]:
        return self.source.installed.other_includes if self.source.installed else []

    def compile_flags(self, is_gcc: bool) -> list[str]:
        """What must match TensorFlow, whatever a project asks for."""
        profile, abi, alignment = self.profile, "_GLIBCXX_USE_CXX11_ABI", "EIGEN_MAX_ALIGN_BYTES"
        flags = [f"-std=c++{profile.cxx_standard}", "-U_GLIBCXX_DEBUG"]
        flags += [f"-U{abi}", f"-D{abi}={int(profile.cxx11_abi)}"]
        flags += [f"-U{alignment}", f"-D{alignment}={self.headers.facts.alignment}"]
        flags += ["-UNDEBUG" if profile.has_debug_checks else "-DNDEBUG"]
        if not is_gcc:
            flags.append(f"-fclang-abi-compat={18 if profile.clang18_mangling else 17}")
        return flags

    @cached_property
    def gpu_code(self) -> GpuCode:
        """In TensorFlow's spelling, compute_90 means both machine code and PTX."""
        facts = self.headers.facts
        found = re.findall(r"(sm|compute)_(\d+)", facts.gpu_architectures)
        return GpuCode(
            frozenset(GpuTarget(int(number)) for _, number in found),
            frozenset(GpuTarget(int(number)) for kind, number in found if kind == "compute"),
            int(facts.cuda_version.partition(".")[0] or 0) or None,
        )

    @cached_property
    def header_digest(self) -> str:
        """Of the headers that an op can see, or "" if it has none."""
        return str(self._parts["digest"].facts["digest"])

    @cached_property
    def ops(self) -> frozenset[str]:
        return frozenset(self._parts["ops"].facts["ops"])

    @property
    def unread_ops(self) -> str:
        """Why `ops` may lack some, or ""."""
        return str(self._parts["ops"].facts["unread"])

    def header_verbs(self, kernel_class: str) -> list[str] | None:
        """The words of the methods that a class's header calls, or None if no header has the class.

        Only for a host in the global scope.
        """
        row = self._parts["kernels"].tables["rows"].get(kernel_class)
        return None if row is None else row.split()

    def place(self, path: str) -> str:
        """Where a file of its own is or would be, given its path in the wheel."""
        files = self.source.installed
        return files.locate(path) if files else os.path.normpath(os.path.join(self.site, path))

    def framework_first(self) -> Iterator[HostLibrary]:
        """The framework answers nearly every question, and the others are ten times its size."""
        yield self.framework
        yield from (library for library in self.libraries if library is not self.framework)

    def exporter(self, symbol: str) -> HostLibrary | None:
        return next((x for x in self.framework_first() if x.definition(symbol) is not None), None)

    def layout(self, class_name: str, linked: frozenset[str]) -> VtableLayout | None:
        """Looks in the framework, then in those of TensorFlow's libraries that are `linked`."""
        for library in self.framework_first():
            if library is self.framework or library.name in linked:
                text = library.layouts.get(class_name)
                if text:
                    return VtableLayout.decode(text)
        return None


def _linkage(soname: str, defined_versions: list[str], **lists: list[str]) -> Linkage:
    paths = {field: tuple(each) for field, each in lists.items()}
    return Linkage(soname, defined_versions=frozenset(defined_versions), **paths)


def host_if_any(text: str | None, machine: str = "") -> Host | None:
    """For commands that can do without: only a TensorFlow that was asked for has to be readable."""
    try:
        return Host(locate(text, machine))
    except AbicheckError:
        if text is not None:
            raise
        return None
