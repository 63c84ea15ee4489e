"""One artifact meeting one TensorFlow: the facts that rules are given."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from abicheck import limits
from abicheck.abi import names
from abicheck.abi.registrations import Registrations
from abicheck.analysis import built_for, loading, vtables
from abicheck.analysis.built_for import InferredReleases
from abicheck.analysis.load_order import Loaded, loaded_before
from abicheck.analysis.missing_symbols.decision import Cause
from abicheck.analysis.missing_symbols.in_library import by_cause
from abicheck.analysis.missing_symbols.lookup import MissingSymbolInfo, look_up
from abicheck.analysis.optional import Necessity
from abicheck.analysis.variants import without_variant, without_version
from abicheck.db.releases import releases
from abicheck.inputs.artifact import Artifact
from abicheck.library.info import InfoKind, LibraryInfo, for_machine
from abicheck.loader.model import LoadResult, Preload
from abicheck.tensorflow.declared_range import declared_range
from abicheck.tensorflow.host import Host

if TYPE_CHECKING:
    from abicheck.layout.comparison import LayoutComparison
    from abicheck.layout.uses import LayoutChange

# The setting by which something outside the artifact supplies this name, or ""
SuppliedBy = Callable[[str], str]


class CheckContext:
    def __init__(
        self,
        artifact: Artifact,
        libraries: Sequence[LibraryInfo],
        host: Host,
        external_library: SuppliedBy,
        external_symbol: SuppliedBy,
        neighbours: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`neighbours` gives, by op name, the libraries of other artifacts that register it."""
        self.artifact, self.host = artifact, host
        self.external_library, self.external_symbol = external_library, external_symbol
        self.neighbours = neighbours or {}
        libraries = for_machine(libraries, host.machine)
        self.objects = loading.objects_of(artifact, host)
        self.loader = loading.loader_of(artifact, self.objects, host)
        self.necessity = Necessity(artifact)
        self.declared = declared_range(artifact.metadata, host.machine)
        self.libraries = [LibraryContext(self, library) for library in libraries]
        self.file_names = {
            library.path.rpartition("/")[2]: library.path for library in artifact.libraries
        }
        self._absences: dict[str, MissingSymbolInfo] = {}

    def info(self, symbol: str) -> MissingSymbolInfo:
        if symbol not in self._absences:
            is_affordable = len(self._absences) < limits.INVESTIGATED_SYMBOLS
            self._absences[symbol] = (
                look_up(symbol, self.host) if is_affordable else MissingSymbolInfo(symbol)
            )
        return self._absences[symbol]

    @cached_property
    def cxx_libraries(self) -> list["LibraryContext"]:
        return [lib for lib in self.libraries if lib.uses_cxx_api]

    @cached_property
    def builds(self) -> dict[str, list["LibraryContext"]]:
        """By their path without its variant."""
        found: dict[str, list[LibraryContext]] = {}
        for lib in self.libraries:
            found.setdefault(without_variant(lib.library.path), []).append(lib)
        return found

    @cached_property
    def origin(self) -> InferredReleases:
        return self.origin_of([s for s in self.libraries if s.tf_imports])

    @cached_property
    def unstamped_origin(self) -> InferredReleases:
        """A library that was rebuilt says nothing of those that were not."""
        users = [lib for lib in self.libraries if lib.tf_imports]
        unstamped = [lib for lib in users if not lib.library.stamp]
        return self.origin if unstamped == users else self.origin_of(unstamped)

    def origin_of(self, libraries: Sequence["LibraryContext"]) -> InferredReleases:
        imports = {name for lib in libraries for name in lib.tf_imports}
        cxx = [lib.library for lib in libraries if lib.uses_cxx_api]
        exporters = releases().everything
        for lib in libraries:
            narrow = lib.linked <= {self.host.framework.name} and not self.host.is_macos
            wanted = lib.library.comparable_with_table(lib.tf_imports)
            exporters &= built_for.exporting_all(wanted, framework_only=narrow)
            for name in lib.binary.linkage.needed:
                exporters &= releases().loading(name)
        clues = built_for.own_clues([lib.library for lib in libraries], cxx, imports)
        code = [lib.comparison.builds for lib in libraries if lib.comparison]
        return built_for.weigh(clues, code, imports, self.declared, exporters)

    @cached_property
    def common_builds(self) -> int:
        """Those that all of a package's own files allow: none, if it mixes releases."""
        table = releases()
        builds = self.artifact.provenance or table.everything
        for lib in self.cxx_libraries if self.artifact.is_packaged else ():
            if not lib.library.stamp:
                builds &= sum(map(table.of_minor, lib.open_minors))
                builds &= lib.comparison.builds if lib.comparison else builds
        return builds

    @cached_property
    def has_core(self) -> bool:
        """Whether a package has a library that uses TensorFlow and has the libraries it needs."""
        return self.artifact.is_packaged and any(
            each.library.uses_tensorflow and not each.unsupplied_libraries
            for each in self.libraries
        )

    @cached_property
    def op_owners(self) -> dict[str, list[str]]:
        """The libraries that register each op, among those that load."""
        owners: dict[str, list[LibraryContext]] = {}
        for lib in self.libraries:
            for op in lib.registrations.ops:
                owners.setdefault(op, []).append(lib)
        paths = {op: list(others) for op, others in self.neighbours.items()}
        for op, rivals in owners.items():
            in_use = [x for x in rivals if len(rivals) == 1 or not x.is_never_loaded] or rivals
            paths.setdefault(op, []).extend(each.library.path for each in in_use)
        return paths

    @cached_property
    def helpers(self) -> set[str]:
        """Libraries that load as part of another, whatever they do alone."""
        paths = {found: path for path, found in self.objects.items()}
        return {
            paths[found]
            for lib in self.libraries
            if lib.loads
            for found in list(lib.load.scope)[1:]
            if found in paths
        }


class LibraryContext:
    """One library of the case."""

    def __init__(self, context: CheckContext, library: LibraryInfo) -> None:
        self.context, self.host, self.library, self.binary = (
            context,
            context.host,
            library,
            library.binary,
        )
        self.fits_machine = library.path in context.objects

    @cached_property
    def load_alone(self) -> LoadResult:
        found = self.context.objects.get(self.library.path)
        return self.context.loader.load(found) if found else LoadResult()

    @cached_property
    def loaded_before(self) -> Loaded:
        """What its package's Python loads first. That is looked into only if it could matter."""
        context, alone = self.context, self.load_alone
        lacks = alone.missing_libraries or any(
            not names.is_api_symbol(missing.name) for missing in alone.missing_symbols
        )
        if not lacks or len(context.artifact.libraries) < 2:
            return Loaded()
        return loaded_before(
            self.library.path, context.artifact.libraries, context.necessity.sources
        )

    @cached_property
    def load(self) -> LoadResult:
        """As its package loads it."""
        objects, earlier = self.context.objects, self.loaded_before.libraries.items()
        after = [Preload(objects[path], scope) for path, scope in earlier if path in objects]
        return (
            self.context.loader.load(objects[self.library.path], after)
            if after
            else self.load_alone
        )

    @property
    def loads_after(self) -> tuple[str, ...]:
        """The libraries that its package loads first, if it cannot load without them."""
        is_helped = self.loads and not self.load_alone.succeeds
        return tuple(self.loaded_before.libraries) if is_helped else ()

    @property
    def other_framework(self) -> str:
        """The package, such as torch, that it extends and that has a library which it lacks."""
        packages = () if self.library.uses_tensorflow else self.loaded_before.other_packages
        stems = {re.split(r"[^a-z]", x.removeprefix("lib"))[0] for x in self.lacking_libraries}
        return min(stems.intersection(packages), default="")

    @property
    def is_never_loaded(self) -> bool:
        context, path = self.context, self.library.path
        is_left_out = self.is_unused or context.necessity.is_stray_copy(path)
        return is_left_out and path not in context.helpers

    @property
    def loads(self) -> bool:
        return self.fits_machine and self.load.succeeds

    @property
    def reaches_tensorflow(self) -> bool:
        """It would get as far as calling TensorFlow, once whatever else it lacks is supplied."""
        elsewhere = {Cause.UNKNOWN, Cause.NOT_LINKED, Cause.OTHER_BUILD}
        return self.fits_machine and self.missing.keys() <= elsewhere

    @cached_property
    def linked(self) -> frozenset[str]:
        """The libraries of TensorFlow's that it needs, directly or not."""
        hosts = (found for found in self.load.scope if found.role == "host")
        return frozenset(found.location.rpartition("/")[2] for found in hosts)

    @cached_property
    def tf_imports(self) -> list[str]:
        """What it wants from TensorFlow rather than from a library of its own."""
        if not self.fits_machine or not self.library.uses_tensorflow:
            return []
        own = [
            found.provider
            for found in list(self.load.scope)[1:]
            if found.binary and found not in self.context.loader.host_scope
        ]
        return [n for n in self.library.api_imports if all(p.definition(n) is None for p in own)]

    @property
    def is_extension(self) -> bool:
        if not self.fits_machine:
            return self.library.uses_tensorflow
        return self.library.links_tensorflow or any(map(names.is_tf_api, self.tf_imports))

    @cached_property
    def uses_cxx_api(self) -> bool:
        is_copy = self.library.is_copy_of_tensorflow
        return not is_copy and any(map(names.is_tf_symbol, self.tf_imports))

    @cached_property
    def lacking_libraries(self) -> list[str]:
        return list(dict.fromkeys(missing.name for missing in self.load.missing_libraries))

    @property
    def unsupplied_libraries(self) -> list[str]:
        return [name for name in self.lacking_libraries if not self.context.external_library(name)]

    @cached_property
    def lacking_symbols(self) -> list[str]:
        symbols = dict.fromkeys(missing.name for missing in self.load.missing_symbols)
        # Whatever is not TensorFlow's may well be in an absent library.
        return list(filter(names.is_tf_api, symbols) if self.lacking_libraries else symbols)

    @cached_property
    def missing(self) -> dict[Cause, list[MissingSymbolInfo]]:
        """The symbols that stop it from loading, less those that users supply."""
        context = self.context
        missing = [context.info(s) for s in self.lacking_symbols if not context.external_symbol(s)]
        if any(map(names.is_library, self.lacking_libraries)):
            missing = [info for info in missing if not info.held_by]
        # Some may be wanted by a library that it brings in.
        lacking = (a.symbol for a in missing if names.is_api_symbol(a.symbol))
        imports = self.library.comparable_with_table(dict.fromkeys([*self.tf_imports, *lacking]))
        symbols = self.binary.symbols.imports if missing and not self.host.is_macos else ()
        versioned = {each.name for each in symbols if names.is_library(each.library)}
        return by_cause(missing, imports, versioned, self.host)

    @property
    def is_unused(self) -> bool:
        """Nothing in its package names it."""
        return self.context.has_core and self.context.necessity.is_unused(self.library.path)

    @property
    def other_builds(self) -> list["LibraryContext"]:
        """The libraries beside it that differ only in a variant, such as avx2, or a version."""
        return [s for s in self.context.builds[without_variant(self.library.path)] if s is not self]

    def is_a_build_of(self, path: str) -> bool:
        return without_variant(path) == without_variant(self.library.path)

    def is_linked_with(self, other: "LibraryContext") -> bool:
        """Whether either brings the other in. True of itself."""
        found, own = (self.context.objects.get(each.library.path) for each in (other, self))
        return found in self.load.scope or own in other.load.scope

    @property
    def is_an_alternative(self) -> bool:
        """Its package has other builds of it, and does not depend on the libraries that it lacks.

        Either one of them loads, or each is for another version of something that users supply.
        """
        context, path, builds = self.context, self.library.path, self.other_builds
        is_for_one_version = any(
            without_version(each.library.path) == without_version(path)
            and set(each.unsupplied_libraries).isdisjoint(self.unsupplied_libraries)
            for each in builds
        )
        is_covered = is_for_one_version or any(each.loads for each in builds)
        return context.has_core and is_covered and not names.is_plugin(path)

    @property
    def awaits_a_preload(self) -> bool:
        """It is one of several builds, each for a version of something that Python loads first."""
        context, path = self.context, self.library.path
        family = [
            s for s in context.libraries if without_version(s.library.path) == without_version(path)
        ]
        has_working_ops = any(s.library.uses_tensorflow and s.loads for s in context.libraries)
        is_one_of_several = len(family) > 1 and not names.is_plugin(path)
        return has_working_ops and is_one_of_several and context.necessity.preloads

    @cached_property
    def registrations(self) -> Registrations:
        is_extension = self.library.uses_tensorflow and not self.library.is_copy_of_tensorflow
        if not (is_extension and self.reaches_tensorflow):
            return Registrations()
        return self.library.registrations

    @cached_property
    def inheritances(self) -> list[vtables.Inheritance]:
        """Its classes that derive from those of the TensorFlow being checked."""

        def read() -> list[vtables.Inheritance]:
            layout_of = cache(lambda name: self.host.layout(name, self.linked))
            return list(vtables.inheritances(self.library.classes, layout_of))

        return self.library.attempt(InfoKind.CLASSES, read, []) if self.uses_cxx_api else []

    @cached_property
    def mismatches(self) -> list[vtables.Mismatch]:
        return [m for each in self.inheritances if (m := vtables.compare(each, each.layout))]

    @cached_property
    def open_minors(self) -> list[str]:
        own = [self.library]
        return built_for.open_minors(built_for.own_clues(own, own, set(self.tf_imports)))

    @cached_property
    def comparison(self) -> "LayoutComparison | None":
        """None where no layout can differ, so that its code need not be decoded."""
        # The table of layouts is for libstdc++.
        if not (self.uses_cxx_api and self.reaches_tensorflow) or self.host.is_macos:
            return None
        stamp, minors, host = self.library.stamp, self.open_minors, self.host
        if stamp and names.minor_of(stamp.version) == host.minor:
            return None
        if minors == [host.minor] and host.has_known_layouts:
            return None
        from abicheck.layout.comparison import LayoutComparison

        return (
            LayoutComparison(self.library, host, minors)
            if minors or self.library.debug_classes
            else None
        )

    @cached_property
    def fitting_layouts(self) -> dict[str, list["LayoutChange"]]:
        """For each release that its package's files allow, what its code would get wrong here."""
        own = self.comparison.changes if self.comparison else {}
        allowed = releases().minors(self.context.common_builds) if any(own.values()) else []
        return {minor: found for minor, found in own.items() if minor in allowed} or own

    @cached_property
    def origin(self) -> InferredReleases:
        """A package's libraries speak for one another unless they disagree. Loose ones do not."""
        context, own = self.context, self.context.origin_of([self])
        shared = context.origin if self.library.stamp else context.unstamped_origin
        is_shared = context.artifact.is_packaged and (own.builds & shared.builds or not own.clues)
        return shared if is_shared else own
