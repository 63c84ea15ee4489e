"""How a library's use of TensorFlow's classes meets the host's: vtables, and member layouts."""

from functools import cache
from typing import TYPE_CHECKING

from abicheck.analysis import loading
from abicheck.analysis.context import CheckContext, LibraryContext, analysis
from abicheck.analysis.missing_symbols.in_library import reaches_tensorflow
from abicheck.db.releases import releases
from abicheck.library import built_for, inheritance
from abicheck.library.info import InfoKind

if TYPE_CHECKING:
    from abicheck.layout.comparison import LayoutComparison
    from abicheck.layout.uses import LayoutChange


@analysis
def inheritances(lib: LibraryContext) -> list[inheritance.Inheritance]:
    """List a library's vtables that derive from the host's classes."""

    def read() -> list[inheritance.Inheritance]:
        layout_of = cache(lambda name: lib.host.vtable(name, loading.tf_libraries(lib)))
        return list(inheritance.inheritances(lib.info.classes, layout_of))

    return lib.info.attempt(InfoKind.CLASSES, read, []) if loading.uses_cxx_api(lib) else []


@analysis
def vtable_mismatches(lib: LibraryContext) -> list[inheritance.Mismatch]:
    return [m for each in inheritances(lib) if (m := inheritance.compare(each, each.layout))]


@analysis
def candidate_minors(lib: LibraryContext) -> list[str]:
    return built_for.candidate_minors(lib.info, tuple(loading.tf_imports(lib)))


@analysis
def layout_comparison(lib: LibraryContext) -> "LayoutComparison | None":
    """Return None where no layout can differ, so that the library need not be decoded."""
    info, host = lib.info, lib.host
    # Layouts are computed for Linux only.
    if not (loading.uses_cxx_api(lib) and reaches_tensorflow(lib)) or host.is_macos:
        return None
    if info.stamp and info.stamp.version == host.version:
        return None
    from abicheck.layout.comparison import LayoutComparison, is_needed

    minors = candidate_minors(lib)
    return LayoutComparison(info, host, minors) if is_needed(info, host, minors) else None


@analysis
def common_builds(context: CheckContext) -> int:
    """Return the builds that all of a package's own files allow: none, if it mixes releases."""
    builds = context.artifact.provenance or releases().everything
    for lib in loading.cxx_libraries(context) if context.artifact.is_packaged else ():
        if not lib.info.stamp:
            builds &= sum(map(releases().of_minor, candidate_minors(lib)))
            builds &= comparison.builds if (comparison := layout_comparison(lib)) else builds
    return builds


@analysis
def layout_changes(lib: LibraryContext) -> dict[str, list["LayoutChange"]]:
    """For each release that its package's files allow, list what a library would get wrong."""
    own = comparison.changes if (comparison := layout_comparison(lib)) else {}
    allowed = releases().minors(common_builds(lib.context)) if any(own.values()) else []
    return {minor: found for minor, found in own.items() if minor in allowed} or own
