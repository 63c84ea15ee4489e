"""One artifact meeting one TensorFlow: the facts that rules are given."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import TypeVar

from abicheck import limits
from abicheck.artifacts.model import Artifact
from abicheck.elf.classes import Class
from abicheck.errors import Unreadable
from abicheck.facts import built_for, vtables
from abicheck.facts.built_for import Origin
from abicheck.facts.declared import declared_range
from abicheck.facts.library import LibraryFacts
from abicheck.facts.markers import Marker
from abicheck.facts.missing import Absence, assign_causes, investigate
from abicheck.facts.ops import Registrations
from abicheck.facts.runtime import Runtime
from abicheck.facts.stamp import Stamp
from abicheck.loader.process import Load
from abicheck.tf import names
from abicheck.tf.profile import Profile
from abicheck.tf.releases import releases

T = TypeVar("T")
# The setting by which something outside the artifact supplies this name, or ""
External = Callable[[str], str]


class Case:
    def __init__(
        self,
        artifact: Artifact,
        libraries: Sequence[LibraryFacts],
        tf: Profile,
        external_library: External,
        external_symbol: External,
        neighbours: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`neighbours` gives, by op name, the libraries of other artifacts that register it."""
        self.artifact, self.tf = artifact, tf
        self.external_library, self.external_symbol = external_library, external_symbol
        self.neighbours = neighbours or {}
        self.runtime = Runtime(artifact, tf)
        self.declared = declared_range(artifact.metadata, tf.traits.machine)
        self.subjects = [Subject(self, library) for library in libraries]
        self.file_names = {
            library.path.rpartition("/")[2]: library.path for library in artifact.libraries
        }
        self._absences: dict[str, Absence] = {}

    def absence(self, symbol: str) -> Absence:
        if symbol not in self._absences:
            is_affordable = len(self._absences) < limits.INVESTIGATED_SYMBOLS
            self._absences[symbol] = (
                investigate(symbol, self.tf) if is_affordable else Absence(symbol)
            )
        return self._absences[symbol]

    @cached_property
    def cxx_subjects(self) -> list["Subject"]:
        return [subject for subject in self.subjects if subject.uses_cxx_api]

    @cached_property
    def origin(self) -> Origin:
        return self.origin_of([s for s in self.subjects if s.tf_imports])

    def origin_of(self, subjects: Sequence["Subject"]) -> Origin:
        imports = {name for subject in subjects for name in subject.tf_imports}
        cxx = [subject for subject in subjects if subject.uses_cxx_api]
        exporters = releases().everything
        for subject in subjects:
            narrow = subject.linked <= {self.tf.framework.name}
            exporters &= built_for.exporting_all(subject.tf_imports, framework_only=narrow)
        return built_for.weigh(
            stamps=[subject.stamp for subject in subjects if subject.stamp],
            imports=imports,
            classes=[found for subject in cxx for found in subject.classes],
            markers=[marker for subject in cxx for marker in subject.markers],
            declared=self.declared,
            exporters=exporters,
        )

    @cached_property
    def op_owners(self) -> dict[str, list[str]]:
        """The libraries that register each op, among those that load."""
        owners = {op: list(paths) for op, paths in self.neighbours.items()}
        for subject in self.subjects:
            for op in subject.registrations.ops:
                owners.setdefault(op, []).append(subject.library.path)
        return owners

    @cached_property
    def helpers(self) -> set[str]:
        """Libraries that load as part of another, whatever they do alone."""
        paths = {found: path for path, found in self.runtime.objects.items()}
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
        self.case, self.tf, self.library, self.elf = case, case.tf, library, library.elf
        self.is_native = library.path in case.runtime.objects
        self.skipped: dict[str, str] = {}
        self.excused: dict[tuple[str, str], None] = {}  # (rule, the setting that silenced it)

    def is_external_library(self, name: str, rule: str) -> bool:
        return self._excuse(rule, self.case.external_library(name))

    def _excuse(self, rule: str, entry: str) -> bool:
        if entry:
            self.excused[rule, entry] = None
        return bool(entry)

    def _read(self, check: str, read: Callable[[], T], default: T) -> T:
        try:
            return read()
        except Unreadable as error:
            self.skipped[check] = str(error)
            return default

    @cached_property
    def load(self) -> Load:
        runtime = self.case.runtime
        return (
            runtime.process.load(runtime.objects[self.library.path]) if self.is_native else Load()
        )

    @property
    def loads(self) -> bool:
        return self.is_native and self.load.succeeds

    @property
    def reaches_tensorflow(self) -> bool:
        """It would get as far as calling TensorFlow, once whatever else it lacks is supplied."""
        elsewhere = {"undefined-symbol", "not-linked", "tensorflow-flavor"}
        return self.is_native and self.missing.keys() <= elsewhere

    @cached_property
    def linked(self) -> frozenset[str]:
        """The libraries of TensorFlow's that it needs, directly or not."""
        hosts = (found for found in self.load.scope if found.role == "host")
        return frozenset(found.location.rpartition("/")[2] for found in hosts)

    @cached_property
    def tf_imports(self) -> list[str]:
        """What it wants from TensorFlow rather than from a library of its own."""
        if not self.is_native or not self.library.uses_tensorflow:
            return []
        own = [
            found.provider
            for found in list(self.load.scope)[1:]
            if found.role != "host" and found not in self.case.runtime.process.host_scope
        ]
        return [n for n in self.library.api_imports if all(p.definition(n) is None for p in own)]

    @property
    def is_extension(self) -> bool:
        if not self.is_native:
            return self.library.uses_tensorflow
        return self.library.links_tensorflow or any(map(names.is_own_api, self.tf_imports))

    @cached_property
    def uses_cxx_api(self) -> bool:
        is_copy = self.library.is_copy_of_tensorflow
        return not is_copy and any(map(names.is_own_symbol, self.tf_imports))

    @cached_property
    def missing(self) -> dict[str, list[Absence]]:
        """The symbols that stop it from loading, by the rule that names their cause."""
        symbols = dict.fromkeys(missing.name for missing in self.load.missing_symbols)
        lacking = [missing.name for missing in self.load.missing_libraries]
        if lacking:  # whatever is not TensorFlow's may well be in the absent library
            symbols = dict.fromkeys(filter(names.is_own_api, symbols))
        absences = [
            self.case.absence(name)
            for name in symbols
            if not self._excuse("undefined-symbol", self.case.external_symbol(name))
        ]
        if any(map(names.is_library, lacking)):
            absences = [absence for absence in absences if not absence.held_by]
        return assign_causes(absences, self.tf_imports, self.tf) if absences else {}

    @cached_property
    def stamp(self) -> Stamp | None:
        return self._read("stamp", lambda: self.library.stamp, None)

    @cached_property
    def markers(self) -> list[Marker]:
        return self._read("header line numbers", lambda: self.library.markers, [])

    @cached_property
    def registrations(self) -> Registrations:
        is_extension = self.library.uses_tensorflow and not self.library.is_copy_of_tensorflow
        if not (is_extension and self.reaches_tensorflow):
            return Registrations()
        return self._read("duplicate-op", lambda: self.library.registrations, Registrations())

    @cached_property
    def classes(self) -> list[Class]:
        return self._read("vtable-layout", lambda: self.library.classes, [])

    @cached_property
    def inheritances(self) -> list[vtables.Inheritance]:
        """Its classes that derive from those of the TensorFlow being checked."""

        def read() -> list[vtables.Inheritance]:
            layout_of = cache(lambda name: self.tf.layout(name, self.linked))
            return list(vtables.inheritances(self.classes, layout_of))

        return self._read("vtable-layout", read, []) if self.uses_cxx_api else []

    @cached_property
    def mismatches(self) -> list[vtables.Mismatch]:
        return [m for each in self.inheritances if (m := vtables.compare(each, each.layout))]

    @cached_property
    def origin(self) -> Origin:
        """A package's libraries speak for one another unless they disagree. Loose ones do not."""
        own = self.case.origin_of([self])
        if self.case.artifact.is_packaged and (
            own.builds & self.case.origin.builds or not own.clues
        ):
            return self.case.origin
        return own
