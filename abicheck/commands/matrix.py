"""Checks a wheel against every TensorFlow that its metadata admits."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import groupby

from packaging.version import Version

from abicheck.advice.requires_dist import supported_ranges
from abicheck.db.releases import FLAVORS, releases
from abicheck.engine.checker import Checker
from abicheck.engine.session import Session
from abicheck.engine.upcoming import NIGHTLIES, early_warning, upcoming_requirement
from abicheck.errors import AbicheckError
from abicheck.inputs.listing import ProjectWheels, listing
from abicheck.library.built_for import imports_without_host, infer_releases
from abicheck.platforms.target import target_of
from abicheck.results import Matrix, Report, Result
from abicheck.rules import all_rules
from abicheck.rules.rule import RuleFlag
from abicheck.sources.files import Wheels
from abicheck.sources.items import Package
from abicheck.tensorflow.declared_range import declared_range
from abicheck.tensorflow.sources import IndexSource
from abicheck.util import workers

NOT_FETCHED, NOT_PUBLISHED = "not fetched", "not published"
_OLDEST = Version("2.2")


def ends_of_each_minor(versions: Iterable[Version]) -> list[Version]:
    minors = [list(group) for _, group in groupby(sorted(versions), lambda v: v.release[:2])]
    return sorted({version for patches in minors for version in (patches[0], patches[-1])})


class MatrixRun:
    def __init__(self, session: Session, all_patches: bool = False, nightly: bool = False) -> None:
        self._session, self._all_patches, self._nightly = session, all_patches, nightly
        self._flavors = [f for f in FLAVORS if f in (session.config.flavors or FLAVORS)]
        self._listings: dict[str, ProjectWheels] = {}
        self._published: dict[tuple[str, str], list[Version]] = {}

    def check(self, wheels: Iterable[str]) -> Report:
        session, matrices = self._session, []
        for checker in self._checkers(wheels):
            for library in checker.libraries[0].slices:
                with session.attempt(checker.artifact.label):
                    matrices.append(self._matrix(checker, library.binary.architecture.name))
        return dataclasses.replace(session.report(), matrices=tuple(matrices))

    def _checkers(self, wheels: Iterable[str]) -> Iterator[Checker]:
        for text in wheels:
            packages: list[Package] = []
            with self._session.attempt(text):
                packages += Wheels(text, self._session.machine).collect()
            yield from filter(None, map(self._session.open, packages))

    def _matrix(self, checker: Checker, machine: str) -> Matrix:
        artifact = checker.artifact
        declared = declared_range(artifact.metadata, machine)
        if not declared:
            raise AbicheckError(
                f"{artifact.label}: its metadata requires no TensorFlow, so --matrix has no range. "
                f"Add {_requirement_to_add(checker)} to its dependencies, or use --tf"
            )
        claimed = declared.claimed_flavors(filter(None, (x.stamp for x in checker.libraries)))
        flavors = [flavor for flavor in self._flavors if flavor in claimed] or self._flavors
        published = {flavor: self._versions(flavor, machine) for flavor in flavors}
        cells = {}
        for flavor, versions in published.items():
            admitted = [v for v in versions if declared.admits(str(v))]
            for version in admitted if self._all_patches else ends_of_each_minor(admitted):
                source = IndexSource(f"{flavor}=={version}", machine, self._listings.get(flavor))
                cells[flavor, str(version)] = source
        self._session.prepare(checker, {(x.label, machine): x for x in cells.values()})
        grid: dict[str, dict[str, str]] = {}
        ignored: list[str] = []
        earlier = len(self._session.results)
        for (flavor, text), source in cells.items():
            result = self._judge(checker, source.label, machine)
            grid.setdefault(text, {})[flavor] = _cell(result)
            ignored += [source.label] if result and _passes_by_ignoring(result) else []
        if not grid:
            raise AbicheckError(f"{artifact.label}: no published TensorFlow satisfies {declared}")
        grid = {version: grid[version] for version in sorted(grid, key=Version)}
        for text, row in grid.items():
            row |= {f: NOT_PUBLISHED for f in flavors if Version(text) not in published[f]}
        supported = tuple(supported_ranges(grid, published[flavors[0]], ignored))
        if supported:
            advice = f"require only what passes: {supported[0]}"
            self._session.mend_jointly(len(self._session.results) - earlier, advice)
        if self._nightly:
            grid["nightly"] = {
                flavors[0]: _cell(self._judge(checker, NIGHTLIES[flavors[0]], machine))
            }
        if self._session.upcoming:
            grid["upcoming"] = {flavors[0]: self._judge_upcoming(checker, flavors[0], machine)}
        requirements = tuple(map(str, declared.requirements))
        label = artifact.label + f" ({machine})" * (len(checker.libraries[0].slices) > 1)
        return Matrix(label, requirements, grid, supported, tuple(ignored))

    def _judge_upcoming(self, checker: Checker, flavor: str, machine: str) -> str:
        """Check the next release's candidate, or else the newest nightly, and return the cell."""
        result = None
        with early_warning(self._session, flavor):
            requirement = upcoming_requirement(flavor, self._answers[flavor](), machine)
            result = self._judge(checker, requirement, machine)
        return _cell(result)

    def _judge(self, checker: Checker, requirement: str, machine: str) -> Result | None:
        return self._session.judge(checker, self._session.host(requirement, machine))

    @cached_property
    def _answers(self) -> dict[str, Callable[[], ProjectWheels]]:
        jobs = [partial(listing, flavor) for flavor in self._flavors]
        answers = workers.run_parallel("Listing TensorFlow's releases", jobs)
        return dict(zip(self._flavors, map(cache, answers), strict=True))

    def _versions(self, flavor: str, machine: str) -> list[Version]:
        if (flavor, machine) not in self._published:
            is_expected = flavor == FLAVORS[0] or machine == "x86_64"
            known = [Version(b.version) for b in releases().builds if b.distribution == flavor]
            # Without the index, the known releases still get checked, but the run cannot pass.
            versions = known
            with self._session.attempt(tensorflow=flavor):
                found = self._listings[flavor] = self._answers[flavor]()
                listed, silent = found.versions(machine), found.index_errors
                if not listed and is_expected:
                    absence = f"{flavor}: the index lists no wheel for {target_of(None, machine)}"
                    raise AbicheckError("; ".join([absence, *silent]))
                self._session.warnings += [
                    f"{why}, so its releases were not listed" for why in silent
                ]
                # The index that is silent may be the one that has the rest.
                versions = sorted({*listed, *(known if silent and machine == "x86_64" else ())})
            self._published[flavor, machine] = [v for v in versions if v >= _OLDEST]
        return self._published[flavor, machine]


def _requirement_to_add(checker: Checker) -> str:
    minors = infer_releases(imports_without_host(checker.libraries)).minors
    return f'"tensorflow=={minors[-1]}.*"' if len(minors) == 1 else "the TensorFlow that it is for"


def _cell(result: Result | None) -> str:
    return result.verdict if result else NOT_FETCHED


def _passes_by_ignoring(result: Result) -> bool:
    """A fault that lies in which systems it runs on says nothing against a TensorFlow."""
    harmless = {
        name for name, rule in all_rules().items() if RuleFlag.ABOUT_PORTABILITY in rule.flags
    }
    hidden = {each.rule for each in result.suppressed if each.would_fail}
    return result.passes() and bool(hidden - harmless)
