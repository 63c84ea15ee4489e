"""Narrows down the releases that libraries can have been built for."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from abicheck.abi import names
from abicheck.abi.build_profile import LIBCXX, LIBSTDCXX, abseil_of
from abicheck.abi.header_lines import HeaderLine
from abicheck.abi.stamp import Stamp
from abicheck.abi.vtables import VtableLayout
from abicheck.db.releases import releases
from abicheck.library.info import LibraryInfo
from abicheck.library.inheritance import compare, inheritances
from abicheck.tensorflow.declared_range import DeclaredRange
from abicheck.util.once import once_for_each

_UNDECLARED = DeclaredRange(())


@dataclass(frozen=True)
class Evidence:
    source: str
    builds: int  # the known builds that fit it

    def __str__(self) -> str:
        table = releases()
        return f"{self.source}: {table.describe(self.builds) or 'no known release'}"


@dataclass(frozen=True)
class InferredReleases:
    evidence: tuple[Evidence, ...]
    builds: int  # every flavor and patch of the minor releases that fit
    working: int  # those among them that export all that is needed

    @property
    def minors(self) -> list[str]:
        return releases().minors(self.builds)

    def __str__(self) -> str:
        return releases().describe(self.builds)


def infer_releases(
    imports: Mapping[LibraryInfo, Sequence[str]],
    declared: DeclaredRange = _UNDECLARED,
    by_code: Iterable[int] = (),
    framework_only: Container[LibraryInfo] = (),
) -> InferredReleases:
    """Work out what some libraries were built for, given what each `imports` from TensorFlow.

    `by_code` has the builds that each one's machine code allows, where it was decoded.
    `framework_only` are those that see no other library of TensorFlow's than the framework.
    """
    table, symbols = releases(), {name for each in imports.values() for name in each}
    exporters = table.everything
    for library, wanted in imports.items():
        listed = library.comparable_with_table(wanted)
        exporters &= exporting_all(listed, framework_only=library in framework_only)
        exporters = reduce(and_, map(table.loading, library.binary.linkage.needed), exporters)
    stdlib = [*_from_stdlib(symbols, next(iter(imports)))] if imports else []
    exporters = reduce(and_, (each.builds for each in stdlib), exporters)
    if not any(map(names.is_tf_symbol, symbols)):
        return _combine([], exporters)
    cxx = [library for library, wanted in imports.items() if uses_cxx_api(library, wanted)]
    allowed = reduce(and_, by_code, table.everything)
    evidence = [
        *_from_stamps(library.stamp for library in imports if library.stamp),
        *stdlib,
        *_from_abseil(symbols),
        *_from_imports(next(iter(imports)).comparable_with_table(symbols)),
        *_from_vtables(cxx),
        *_from_header_lines(line for library in cxx for line in library.header_lines),
        *([Evidence("machine code", allowed)] if allowed else []),
        *_from_metadata(declared),
    ]
    return _combine(evidence, exporters)


@once_for_each
def candidate_minors(library: LibraryInfo, imports: tuple[str, ...]) -> list[str]:
    """List the known releases that a library may be for, before its code is decoded."""
    inferred, table = infer_releases({library: imports}), releases()
    return table.minors(inferred.builds if inferred.evidence else table.everything)


def imports_without_host(libraries: Sequence[LibraryInfo]) -> dict[LibraryInfo, list[str]]:
    """Map the libraries of an artifact to what they need of TensorFlow, with none at hand."""
    own = [x for x in libraries if x.binary.is_readable and not x.is_copy_of_tensorflow]
    return {
        library: [
            n for n in library.api_imports if all(x.binary.definition(n) is None for x in own)
        ]
        for library in own
        if library.uses_tensorflow
    }


def uses_cxx_api(library: LibraryInfo, imports: Iterable[str]) -> bool:
    return not library.is_copy_of_tensorflow and any(map(names.is_tf_symbol, imports))


def _combine(evidence: Iterable[Evidence], exporters: int) -> InferredReleases:
    """Take evidence most reliable first, and leave out what contradicts that before it."""
    table = releases()
    kept: list[Evidence] = []
    builds = table.everything
    for each in evidence:
        fitting = table.whole_minors(each.builds)
        if fitting != table.everything and (fitting & builds or not kept):
            kept.append(each)
            builds &= fitting
    is_choosy = kept or exporters != table.everything  # as a plugin for the C API may be
    return InferredReleases(
        tuple(kept), builds if kept else 0, builds & exporters if is_choosy else 0
    )


def _from_stamps(stamps: Iterable[Stamp]) -> Iterator[Evidence]:
    for name, version in sorted({(stamp.distribution, stamp.version) for stamp in stamps}):
        yield Evidence(f"stamp of {name} {version}", releases().of_minor(names.minor_of(version)))


def _from_stdlib(imports: Iterable[str], library: LibraryInfo) -> Iterator[Evidence]:
    if not library.platform.only_stdlib:
        for stdlib, is_used in ((LIBCXX, names.has_libcxx), (LIBSTDCXX, names.has_new_strings)):
            if any(map(is_used, imports)):
                yield Evidence(stdlib, releases().with_stdlib(stdlib))


def _from_abseil(imports: Iterable[str]) -> Iterator[Evidence]:
    if namespace := abseil_of(sorted(filter(names.is_tf_symbol, imports))):
        yield Evidence(
            f"abseil {namespace}", releases().where(lambda b: b.profile.abseil == namespace)
        )


def exporting_all(imports: Iterable[str], *, framework_only: bool = False) -> int:
    table = releases()
    builds = table.everything
    for name in imports:
        exporters = table.exporting(name, framework_only=framework_only)
        builds &= builds if exporters is None else exporters
    return builds


def _from_imports(imports: Iterable[str]) -> Iterator[Evidence]:
    # A CUDA stub says which flavor a library needs, not which headers it saw.
    if builds := exporting_all(name for name in imports if not names.is_gpu_symbol(name)):
        yield Evidence("imported symbols", builds)


def _from_vtables(libraries: Iterable[LibraryInfo]) -> Iterator[Evidence]:
    if builds := reduce(and_, map(_fitting_vtables, libraries), releases().everything):
        yield Evidence("class layouts", builds)


@once_for_each
def _fitting_vtables(library: LibraryInfo) -> int:
    """Return the builds whose classes agree with a library's vtables."""
    table = releases()
    builds = table.everything

    def any_layout(name: str) -> VtableLayout | None:
        return next((layout for layout, _ in table.vtables(name)), None)

    found = inheritances(library.classes, any_layout)
    for inheritance in {(each.base, each.vtable.slots): each for each in found}.values():
        for layout, having in table.vtables(inheritance.base):
            if having & builds and compare(inheritance, layout):
                builds &= ~having
    return builds


def _from_header_lines(header_lines: Iterable[HeaderLine]) -> Iterator[Evidence]:
    table = releases()
    builds = table.everything
    for located in {table.locating(*line) for line in header_lines} - {0}:
        builds &= table.whole_minors(located)
    if builds:
        yield Evidence("header line numbers", builds)


def _from_metadata(declared: DeclaredRange) -> Iterator[Evidence]:
    if declared.is_bounded:
        table = releases()
        admitted = set(filter(declared.admits_minor, table.minors(table.everything)))
        yield Evidence(f"Requires-Dist {declared}", table.where(lambda b: b.minor in admitted))
