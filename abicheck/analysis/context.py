"""One artifact meeting one TensorFlow: the facts that rules are given."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from abicheck import limits
from abicheck.abi import names
from abicheck.abi.registrations import Registrations
from abicheck.analysis import built_for, loading, vtables
from abicheck.analysis.built_for import Origin
from abicheck.analysis.load_order import Loaded, loaded_before
from abicheck.analysis.missing_symbols.decision import Cause
from abicheck.analysis.missing_symbols.in_library import by_cause
from abicheck.analysis.missing_symbols.lookup import Absence, investigate
from abicheck.analysis.optional import Necessity
from abicheck.analysis.variants import without_variant, without_version
from abicheck.db.releases import releases
from abicheck.inputs.artifact import Artifact
from abicheck.library.info import Fact, LibraryFacts, for_machine
from abicheck.loader.model import Load, Preload
from abicheck.tensorflow.declared_range import declared_range
from abicheck.tensorflow.host import Host

if TYPE_CHECKING:
    from abicheck.layout.comparison import Comparison
    from abicheck.layout.uses import Change

# The setting by which something outside the artifact supplies this name, or ""
External = Callable[[str], str]


class Case:
    def __init__(
        self,
        artifact: Artifact,
        libraries: Sequence[LibraryFacts],
        host: Host,
        external_library: External,
        external_symbol: External,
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
        self.subjects = [Subject(self, library) for library in libraries]
        self.file_names = {
            library.path.rpartition("/")[2]: library.path for library in artifact.libraries
        }
        self._absences: dict[str, Absence] = {}

    def absence(self, symbol: str) -> Absence:
        if symbol not in self._absences:
            is_affordable = len(self._absences) < limits.INVESTIGATED_SYMBOLS
            self._absences[symbol] = (
                investigate(symbol, self.host) if is_affordable else Absence(symbol)
            )
        return self._absences[symbol]

    @cached_property
    def cxx_subjects(self) -> list["Subject"]:
        return [subject for subject in self.subjects if subject.uses_cxx_api]

    @cached_property
    def builds(self) -> dict[str, list["Subject"]]:
        """By their path without its variant."""
        found: dict[str, list[Subject]] = {}
        for subject in self.subjects:
            found.setdefault(without_variant(subject.library.path), []).append(subject)
        return found

    @cached_property
    def origin(self) -> Origin:
        return self.origin_of([s for s in self.subjects if s.tf_imports])

    @cached_property
    def unstamped_origin(self) -> Origin:
        """A library that was rebuilt says nothing of those that were not."""
        users = [subject for subject in self.subjects if subject.tf_imports]
        unstamped = [subject for subject in users if not subject.library.stamp]
        return self.origin if unstamped == users else self.origin_of(unstamped)

    def origin_of(self, subjects: Sequence["Subject"]) -> Origin:
        imports = {name for subject in subjects for name in subject.tf_imports}
        cxx = [subject.library for subject in subjects if subject.uses_cxx_api]
        exporters = releases().everything
        for subject in subjects:
            narrow = subject.linked <= {self.host.framework.name} and not self.host.is_macos
            wanted = subject.library.datable(subject.tf_imports)
            exporters &= built_for.exporting_all(wanted, framework_only=narrow)
            for name in subject.binary.linkage.needed:
                exporters &= releases().loading(name)
        clues = built_for.own_clues([subject.library for subject in subjects], cxx, imports)
        code = [subject.comparison.builds for subject in subjects if subject.comparison]
        return built_for.weigh(clues, code, imports, self.declared, exporters)

    @cached_property
    def common_builds(self) -> int:
        """Those that all of a package's own files allow: none, if it mixes releases."""
        table = releases()
        builds = self.artifact.provenance or table.everything
        for subject in self.cxx_subjects if self.artifact.is_packaged else ():
            if not subject.library.stamp:
                builds &= sum(map(table.of_minor, subject.open_minors))
                builds &= subject.comparison.builds if subject.comparison else builds
        return builds

    @cached_property
    def has_core(self) -> bool:
        """Whether a package has a library that uses TensorFlow and has the libraries it needs."""
        return self.artifact.is_packaged and any(
            each.library.uses_tensorflow and not each.unsupplied_libraries for each in self.subjects
        )

    @cached_property
    def op_owners(self) -> dict[str, list[str]]:
        """The libraries that register each op, among those that load."""
        owners: dict[str, list[Subject]] = {}
        for subject in self.subjects:
            for op in subject.registrations.ops:
                owners.setdefault(op, []).append(subject)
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
            for subject in self.subjects
            if subject.loads
            for found in list(subject.load.scope)[1:]
            if found in paths
        }


class Subject:
    """One library of the case."""

    def __init__(self, case: Case, library: LibraryFacts) -> None:
        self.case, self.host, self.library, self.binary = case, case.host, library, library.binary
        self.fits_machine = library.path in case.objects

    @cached_property
    def load_alone(self) -> Load:
        found = self.case.objects.get(self.library.path)
        return self.case.loader.load(found) if found else Load()

    @cached_property
    def loaded_before(self) -> Loaded:
        """What its package's Python loads first. That is looked into only if it could matter."""
        case, alone = self.case, self.load_alone
        lacks = alone.missing_libraries or any(
            not names.is_api_symbol(missing.name) for missing in alone.missing_symbols
        )
        if not lacks or len(case.artifact.libraries) < 2:
            return Loaded()
        return loaded_before(self.library.path, case.artifact.libraries, case.necessity.sources)

    @cached_property
    def load(self) -> Load:
        """As its package loads it."""
        objects, earlier = self.case.objects, self.loaded_before.libraries.items()
        after = [Preload(objects[path], scope) for path, scope in earlier if path in objects]
        return (
            self.case.loader.load(objects[self.library.path], after) if after else self.load_alone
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
        case, path = self.case, self.library.path
        is_left_out = self.is_unused or case.necessity.is_stray_copy(path)
        return is_left_out and path not in case.helpers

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
            if found.binary and found not in self.case.loader.host_scope
        ]
        return [n for n in self.library.api_imports if all(p.definition(n) is None for p in own)]

    @property
    def is_extension(self) -> bool:
        if not self.fits_machine:
            return self.library.uses_tensorflow
        return self.library.links_tensorflow or any(map(names.is_own_api, self.tf_imports))

    @cached_property
    def uses_cxx_api(self) -> bool:
        is_copy = self.library.is_copy_of_tensorflow
        return not is_copy and any(map(names.is_own_symbol, self.tf_imports))

    @cached_property
    def lacking_libraries(self) -> list[str]:
        return list(dict.fromkeys(missing.name for missing in self.load.missing_libraries))

    @property
    def unsupplied_libraries(self) -> list[str]:
        return [name for name in self.lacking_libraries if not self.case.external_library(name)]

    @cached_property
    def lacking_symbols(self) -> list[str]:
        symbols = dict.fromkeys(missing.name for missing in self.load.missing_symbols)
        # Whatever is not TensorFlow's may well be in an absent library.
        return list(filter(names.is_own_api, symbols) if self.lacking_libraries else symbols)

    @cached_property
    def missing(self) -> dict[Cause, list[Absence]]:
        """The symbols that stop it from loading, less those that users supply."""
        case = self.case
        absences = [case.absence(s) for s in self.lacking_symbols if not case.external_symbol(s)]
        if any(map(names.is_library, self.lacking_libraries)):
            absences = [absence for absence in absences if not absence.held_by]
        # Some may be wanted by a library that it brings in.
        lacking = (a.symbol for a in absences if names.is_api_symbol(a.symbol))
        imports = self.library.datable(dict.fromkeys([*self.tf_imports, *lacking]))
        symbols = self.binary.symbols.imports if absences and not self.host.is_macos else ()
        versioned = {each.name for each in symbols if names.is_library(each.library)}
        return by_cause(absences, imports, versioned, self.host)

    @property
    def is_unused(self) -> bool:
        """Nothing in its package names it."""
        return self.case.has_core and self.case.necessity.is_unused(self.library.path)

    @property
    def other_builds(self) -> list["Subject"]:
        """The libraries beside it that differ only in a variant, such as avx2, or a version."""
        return [s for s in self.case.builds[without_variant(self.library.path)] if s is not self]

    def is_a_build_of(self, path: str) -> bool:
        return without_variant(path) == without_variant(self.library.path)

    def is_linked_with(self, other: "Subject") -> bool:
        """Whether either brings the other in. True of itself."""
        found, own = (self.case.objects.get(each.library.path) for each in (other, self))
        return found in self.load.scope or own in other.load.scope

    @property
    def is_an_alternative(self) -> bool:
        """Its package has other builds of it, and does not depend on the libraries that it lacks.

        Either one of them loads, or each is for another version of something that users supply.
        """
        case, path, builds = self.case, self.library.path, self.other_builds
        is_for_one_version = any(
            without_version(each.library.path) == without_version(path)
            and set(each.unsupplied_libraries).isdisjoint(self.unsupplied_libraries)
            for each in builds
        )
        is_covered = is_for_one_version or any(each.loads for each in builds)
        return case.has_core and is_covered and not names.is_plugin(path)

    @property
    def awaits_a_preload(self) -> bool:
        """It is one of several builds, each for a version of something that Python loads first."""
        case, path = self.case, self.library.path
        family = [
            s for s in case.subjects if without_version(s.library.path) == without_version(path)
        ]
        has_working_ops = any(s.library.uses_tensorflow and s.loads for s in case.subjects)
        is_one_of_several = len(family) > 1 and not names.is_plugin(path)
        return has_working_ops and is_one_of_several and case.necessity.preloads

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

        return self.library.attempt(Fact.CLASSES, read, []) if self.uses_cxx_api else []

    @cached_property
    def mismatches(self) -> list[vtables.Mismatch]:
        return [m for each in self.inheritances if (m := vtables.compare(each, each.layout))]

    @cached_property
    def open_minors(self) -> list[str]:
        own = [self.library]
        return built_for.open_minors(built_for.own_clues(own, own, set(self.tf_imports)))

    @cached_property
    def comparison(self) -> "Comparison | None":
        """None where no layout can differ, so that its code need not be decoded."""
        # The table of layouts is for libstdc++.
        if not (self.uses_cxx_api and self.reaches_tensorflow) or self.host.is_macos:
            return None
        stamp, minors, host = self.library.stamp, self.open_minors, self.host
        if stamp and names.minor_of(stamp.version) == host.minor:
            return None
        if minors == [host.minor] and host.has_known_layouts:
            return None
        from abicheck.layout.comparison import Comparison

        return (
            Comparison(self.library, host, minors) if minors or self.library.debug_classes else None
        )

    @cached_property
    def fitting_layouts(self) -> dict[str, list["Change"]]:
        """For each release that its package's files allow, what its code would get wrong here."""
        own = self.comparison.changes if self.comparison else {}
        allowed = releases().minors(self.case.common_builds) if any(own.values()) else []
        return {minor: found for minor, found in own.items() if minor in allowed} or own

    @cached_property
    def origin(self) -> Origin:
        """A package's libraries speak for one another unless they disagree. Loose ones do not."""
        case, own = self.case, self.case.origin_of([self])
        shared = case.origin if self.library.stamp else case.unstamped_origin
        is_shared = case.artifact.is_packaged and (own.builds & shared.builds or not own.clues)
        return shared if is_shared else own
