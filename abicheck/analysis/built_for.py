"""Narrows down the releases that libraries can have been built for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from abicheck.abi import names
from abicheck.abi.header_lines import HeaderLine
from abicheck.abi.stamp import Stamp
from abicheck.abi.vtables import VtableLayout
from abicheck.analysis import vtables
from abicheck.cxx.classes import Class
from abicheck.db.releases import releases
from abicheck.library.info import LibraryInfo
from abicheck.tensorflow.declared_range import DeclaredRange


@dataclass(frozen=True)
class Evidence:
    source: str
    builds: int  # the known builds that fit it

    def __str__(self) -> str:
        table = releases()
        return f"{self.source}: {table.describe(self.builds) or 'no known release'}"


@dataclass(frozen=True)
class InferredReleases:
    clues: tuple[Evidence, ...]
    builds: int  # every flavour and patch of the minor releases that fit
    working: int  # those among them that export all that is needed

    @property
    def minors(self) -> list[str]:
        return releases().minors(self.builds)

    def __str__(self) -> str:
        return releases().describe(self.builds)


def own_clues(
    libraries: Sequence[LibraryInfo], cxx_libraries: Sequence[LibraryInfo], imports: set[str]
) -> list[Evidence]:
    """What can be read from some libraries without decoding them."""
    return [
        *_from_stamps(library.stamp for library in libraries if library.stamp),
        *_from_abseil(imports),
        *_from_imports(libraries[0].comparable_with_table(imports) if libraries else imports),
        *_from_vtables([found for library in cxx_libraries for found in library.classes]),
        *_from_header_lines(line for library in cxx_libraries for line in library.header_lines),
    ]


def open_minors(clues: Iterable[Evidence]) -> list[str]:
    """The known releases that these clues leave open."""
    origin = _combine(clues, releases().everything)
    return origin.minors if origin.clues else releases().minors(releases().everything)


def weigh(
    clues: Iterable[Evidence],
    code: Iterable[int],
    imports: set[str],
    declared: DeclaredRange,
    exporters: int,
) -> InferredReleases:
    """`code` has the builds that each library's machine code allows, and `exporters` are those on
    which all the imports resolve."""
    allowed = reduce(and_, code, releases().everything)
    clues = [
        *clues,
        *([Evidence("machine code", allowed)] if allowed else []),
        *_from_metadata(declared),
    ]
    return _combine(clues if any(map(names.is_tf_symbol, imports)) else [], exporters)


def _combine(clues: Iterable[Evidence], exporters: int) -> InferredReleases:
    """Clues come most reliable first. One that contradicts those before it is left out."""
    table = releases()
    kept: list[Evidence] = []
    builds = table.everything
    for clue in clues:
        fitting = table.whole_minors(clue.builds)
        if fitting != table.everything and (fitting & builds or not kept):
            kept.append(clue)
            builds &= fitting
    is_choosy = kept or exporters != table.everything  # as a plugin for the C API may be
    return InferredReleases(
        tuple(kept), builds if kept else 0, builds & exporters if is_choosy else 0
    )


def _from_stamps(stamps: Iterable[Stamp]) -> Iterator[Evidence]:
    for name, version in sorted({(stamp.distribution, stamp.version) for stamp in stamps}):
        yield Evidence(f"stamp of {name} {version}", releases().of_minor(names.minor_of(version)))


def _from_abseil(imports: Iterable[str]) -> Iterator[Evidence]:
    found = Counter(names.abseil_namespace(name) for name in imports if names.is_tf_symbol(name))
    del found[""]
    if found:
        namespace = found.most_common(1)[0][0]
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
    # A CUDA stub says which flavour a library needs, not which headers it saw.
    if builds := exporting_all(name for name in imports if not names.is_gpu_symbol(name)):
        yield Evidence("imported symbols", builds)


def _from_vtables(classes: list[Class]) -> Iterator[Evidence]:
    table = releases()
    builds = table.everything

    def any_layout(name: str) -> VtableLayout | None:
        return next((layout for layout, _ in table.layouts(name)), None)

    distinct = {
        (each.base, each.vtable.slots): each for each in vtables.inheritances(classes, any_layout)
    }
    for inheritance in distinct.values():
        for layout, having in table.layouts(inheritance.base):
            if having & builds and vtables.compare(inheritance, layout):
                builds &= ~having
    if builds:
        yield Evidence("class layouts", builds)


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
