"""How a library's use of TensorFlow's classes meets the host's: vtables, and member layouts."""

from functools import cache
from typing import TYPE_CHECKING

from abicheck.abi.build_profile import LIBCXX
from abicheck.abi.names import minor_of
from abicheck.analysis import loading
from abicheck.analysis.context import CheckContext, LibraryContext, analysis
from abicheck.analysis.missing_symbols.in_library import reaches_tensorflow
from abicheck.db.releases import releases
from abicheck.library import built_for, inheritance
from abicheck.library.info import InfoKind
from abicheck.platforms.target import numbers

if TYPE_CHECKING:
    from abicheck.layout.comparison import LayoutComparison
    from abicheck.layout.uses import LayoutChange

_FUTURE_RELEASES = 3  # past the table's newest, so that a range with no upper end admits several


@analysis
def inheritances(lib: LibraryContext) -> list[inheritance.Inheritance]:
    """List a library's vtables that derive from the host's classes."""

    def read() -> list[inheritance.Inheritance]:
        layout_of = cache(lambda name: lib.host.vtable(name, loading.tf_libraries(lib)))
        return list(inheritance.inheritances(lib.info.classes, layout_of))

    if not loading.uses_cxx_api(lib):
        return []
    return lib.info.attempt(InfoKind.CLASSES, read, [])


@analysis
def vtable_mismatches(lib: LibraryContext) -> list[inheritance.Mismatch]:
    """List the vtables of a library that disagree with the host's layout of their base."""
    mismatches = []
    for inherited in inheritances(lib):
        if mismatch := inheritance.compare(inherited, inherited.layout):
            mismatches.append(mismatch)
    return mismatches


def harmful_mismatches(lib: LibraryContext) -> list[inheritance.Mismatch]:
    """List the `vtable_mismatches` through which TensorFlow would call a wrong method."""
    return [mismatch for mismatch in vtable_mismatches(lib) if mismatch.kind != "surplus"]


@analysis
def candidate_minors(lib: LibraryContext) -> list[str]:
    """List the known minor releases that a library may be for, before its code is decoded."""
    return built_for.candidate_minors(lib.info, tuple(loading.tf_imports(lib)))


@analysis
def declared_minor(lib: LibraryContext) -> str:
    """Return the one minor release that the user or the metadata names, or else ""."""
    context, table = lib.context, releases()
    if stated := context.settings.built_for(context.artifact.metadata.name, lib.path):
        return stated
    if not context.declared.is_bounded:
        return ""
    newest = numbers(table.builds[-1].minor)[1]
    possible = {f"2.{number}" for number in range(newest + _FUTURE_RELEASES)}
    possible.add(lib.host.minor)
    admitted = list(filter(context.declared.admits_minor, possible))
    if len(admitted) != 1:
        return ""
    return admitted[0]


@analysis
def layout_exemption(lib: LibraryContext) -> str:
    """Return the reason that a library's layouts cannot differ from the host's, or ""."""
    host, stamp = lib.host, lib.info.stamp
    if not loading.uses_cxx_api(lib):
        return "it does not use TensorFlow's C++ API"
    if not reaches_tensorflow(lib):
        return "it cannot load"
    if stamp:
        has_nightly = "dev" in stamp.version + host.version  # nightlies differ from day to day
        is_same_minor = minor_of(stamp.version) == host.minor and not has_nightly
        if stamp.version == host.version or is_same_minor:
            return "its stamp names this release"
        if "dev" in stamp.version:
            return ""
    minors = candidate_minors(lib)
    if not host.platform.has_itanium_abi:
        return _exemption_without_layouts(lib)
    if minors == [host.known_minor]:
        return "its symbols, vtables and line numbers fit this release alone"
    is_newer_than_known = not (minors or releases().of_minor(host.minor))
    # Nightlies with libc++ are known too, and debug information needs no release to compare with.
    if is_newer_than_known and host.profile.stdlib != LIBCXX and not lib.info.debug_classes:
        return "it fits no earlier release"
    return ""


def _exemption_without_layouts(lib: LibraryContext) -> str:
    """Return the reason that a library is taken to be for the host's release, or "".

    Where classes cannot be laid out, only a library for this very release is safe.
    """
    minors, here = releases().minors(_allowed_by_names(lib)), lib.host.minor
    if minors == [here] and lib.host.is_published:
        return "its package's symbols and line numbers fit this release alone"
    if declared_minor(lib) == here and (here in minors or not releases().of_minor(here)):
        return "it is declared to be for this release, and its symbols fit that"
    return ""


def _allowed_by_names(lib: LibraryContext) -> int:
    """Return the builds that a library, and the others of its package, may be for."""
    table = releases()
    libraries = [lib]
    if lib.context.artifact.is_packaged:
        libraries = loading.cxx_libraries(lib.context)
    builds = table.everything
    for library in libraries:
        builds &= sum(map(table.of_minor, candidate_minors(library)))
    return builds


@analysis
def layout_comparison(lib: LibraryContext) -> "LayoutComparison | None":
    """Return the comparison of a library's member layouts with the host's.

    Return None where no layout can differ, so that the library need not be decoded.
    """
    if layout_exemption(lib) or not lib.host.platform.has_itanium_abi:
        return None
    from abicheck.layout.comparison import LayoutComparison

    return LayoutComparison(lib.info, lib.host, candidate_minors(lib), declared_minor(lib))


@analysis
def common_builds(context: CheckContext) -> int:
    """Return the builds that all of a package's own files allow: none, if it mixes releases."""
    table = releases()
    builds = context.artifact.provenance or table.everything
    if not context.artifact.is_packaged:
        return builds
    for lib in loading.cxx_libraries(context):
        if lib.info.stamp:
            continue
        builds &= sum(map(table.of_minor, candidate_minors(lib)))
        if comparison := layout_comparison(lib):
            builds &= comparison.builds
    return builds


@analysis
def layout_changes(lib: LibraryContext) -> dict[str, list["LayoutChange"]]:
    """For each release that its package's files allow, list what a library would get wrong."""
    comparison = layout_comparison(lib)
    if not comparison:
        return {}
    own = comparison.changes
    if not any(own.values()):
        return own
    allowed = releases().minors(common_builds(lib.context))
    return {minor: found for minor, found in own.items() if minor in allowed} or own
