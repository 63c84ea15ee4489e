"""What is read from a TensorFlow's files, in parts. Each is made when a check first needs it."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from abicheck import cache
from abicheck.abi import header_lines, names
from abicheck.abi.build_profile import read_tensorflow_profile
from abicheck.abi.registrations import read_registrations
from abicheck.abi.vtables import read_layouts
from abicheck.binary.model import name_bytes
from abicheck.cache.entry import CacheEntry
from abicheck.errors import AbicheckError, Unreadable
from abicheck.isa.code import Code
from abicheck.platforms import platform_for
from abicheck.tensorflow import headers, op_headers
from abicheck.tensorflow.files import INCLUDE, HostFiles, WheelFiles
from abicheck.tensorflow.sources import HostSource
from abicheck.util import progress
from abicheck.util.table_file import Contents, TableFile


class HostCache:
    """The cached facts of one TensorFlow, in named parts that are read on first use."""

    def __init__(self, source: HostSource) -> None:
        self._source, self._entry = source, CacheEntry("profiles", "host", source.identity())

    def __getitem__(self, name: str) -> TableFile:
        """Return a part. Those of one library are named like "symbols-0"."""
        if not self.has(name):
            self._source.read(partial(self._compute, name))
        return self._entry[name]

    def has(self, name: str) -> bool:
        """Whether the part with this name is cached already."""
        return self._entry.has(name)

    def _compute(self, name: str, files: HostFiles) -> None:
        """Read a part from TensorFlow's files into the cache."""
        with progress.task(f"Profiling {self._source.label}"):
            parts = [name]
            if isinstance(files, WheelFiles):
                # A wheel is costly to reach again, so it gives up the usual parts at once.
                parts = [*_usual_parts(files), name]
            for part in parts:
                self._entry.compute(part, partial(_read_part, part, files))
                for library in files.libraries.values():
                    library.free_memory()


def is_worth_reading_ahead(source: HostSource) -> bool:
    """Whether `source` is not cached yet, and a worker could cache it."""
    with suppress(AbicheckError):
        return not HostCache(source).has("binaries") and cache.is_writable()
    return False


def read_ahead(source: HostSource) -> None:
    """Cache a TensorFlow's profile, and with that the usual parts of one that is in a wheel."""
    HostCache(source)["binaries"]


def reading_jobs(source: HostSource) -> list[Callable[[], None]]:
    """Return jobs, the longest first, that cache what checks need of an installed TensorFlow.

    They do not fail: a rule that asks for an unreadable part meets the error then.
    """
    kinds = ("classes", "binaries", "ops", "op_headers")
    return [partial(_try_reading, source, kind) for kind in kinds]


def _try_reading(source: HostSource, kind: str) -> None:
    """Cache the parts of one kind, unless they cannot be read."""
    with suppress(AbicheckError, Unreadable):
        for part in _parts_of_kind(source, kind):
            HostCache(source)[part]


def _parts_of_kind(source: HostSource, kind: str) -> list[str]:
    """Name the framework's part for "classes", every library's for "ops", or else the one part."""
    if kind not in ("classes", "ops"):
        return [kind]
    paths = source.read(lambda files: list(files.libraries))
    if kind == "classes":
        return [f"classes-{paths.index(names.framework_among(paths))}"]
    return [f"ops-{number}" for number in range(len(paths))]


def _usual_parts(files: HostFiles) -> Iterator[str]:
    """Yield the names of the parts that most checks need.

    Leave out the classes of a precomputed library: they are deep in it, and seldom needed.
    """
    for number, path in enumerate(files.libraries):
        yield from (f"symbols-{number}", f"ops-{number}")
        if not files.precomputed(path):
            yield f"classes-{number}"
    yield from ("headers", "op_headers", "kernels", "raw_ops", "binaries")


def _read_part(name: str, files: HostFiles) -> Contents:
    """Read the facts and tables of the part with this name from TensorFlow's files."""
    if name == "binaries":
        return _read_binaries(files)
    if name == "headers":
        return _read_headers(files)
    if name == "op_headers":
        return _read_op_headers(files)
    if name == "kernels":
        return _read_kernels(files)
    if name == "raw_ops":
        return {"ops": headers.read_raw_ops(files)}, {}
    if name == "registry":
        from abicheck.tensorflow.registry import read_registry  # which only models need

        return read_registry(files)
    kind, _, number = name.partition("-")
    return _read_library_part(kind, int(number), files)


def _read_library_part(kind: str, number: int, files: HostFiles) -> Contents:
    """Read the "symbols", "ops" or "classes" of TensorFlow's library with this number."""
    path, binary = list(files.libraries.items())[number]
    if kind == "symbols":
        return {}, {"rows": binary.symbols.each_export()}
    if not platform_for(binary.architecture.name).has_itanium_abi:
        # Its calls to itself have no names there, so only `raw_ops` tells its ops.
        return {"ops": []}, {"rows": ()}
    if kind == "ops":
        if known := files.precomputed(path):
            return {"ops": sorted(known.ops)}, {}
        registrations = read_registrations(binary, Code(binary, binary.read_pointers()))
        return {"ops": sorted(registrations.ops)}, {}
    try:
        layouts = read_layouts(files.open_library(path))
    except Unreadable as error:
        raise type(error)(f"{binary.name}: {error}", error.remedy) from error
    rows = ((name.encode(errors="replace"), layout.encode()) for name, layout in layouts.items())
    return {}, {"rows": rows}


def _read_op_headers(files: HostFiles) -> Contents:
    """Read the digest of the headers that an op sees, and the external folders that they need."""
    closure = op_headers.read_closure(files)
    digest = op_headers.digest_of(closure) if closure else ""
    return {"digest": digest, "folders": op_headers.external_folders(files, closure)}, {}


def _read_kernels(files: HostFiles) -> Contents:
    """Read the kernel classes in the headers, which matter only for a host in the global scope."""
    rows = []
    if files.is_global:
        for name, verbs in headers.read_kernel_classes(files).items():
            rows.append((name_bytes(name), " ".join(sorted(verbs))))
    return {}, {"rows": rows}


def _read_binaries(files: HostFiles) -> Contents:
    """Read the build profile, each library's linkage, and the framework's digest."""
    libraries = files.libraries
    framework = names.framework_among(libraries)
    linkages = {}
    for path, binary in libraries.items():
        fields = binary.linkage._asdict()
        fields["defined_versions"] = sorted(binary.linkage.defined_versions)
        linkages[path] = fields
    profile = read_tensorflow_profile(libraries[framework], list(libraries.values()))
    facts = {"profile": dataclasses.asdict(profile), "libraries": linkages}
    return facts | {"framework_digest": files.sha256(framework)}, {}


def _read_headers(files: HostFiles) -> Contents:
    """Read a wheel's metadata, its headers' facts, and the lines of their CHECKs.

    An installed TensorFlow's headers are read in place instead.
    """
    rows = {}
    for member in files.below(INCLUDE.rstrip("/")):
        path = member.removeprefix(INCLUDE)
        if header_lines.HEADER_PATH.fullmatch(path) and not path.endswith(".pb.h"):
            lines = headers.check_lines(files.read(member) or b"")
            rows[path.encode()] = " ".join(map(str, sorted(lines)))
    metadata = dataclasses.replace(files.metadata, requires=(), pythons=())
    facts = {"metadata": dataclasses.asdict(metadata), "facts": headers.read_facts(files)}
    return facts, {"rows": rows.items()}
