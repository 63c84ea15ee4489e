"""A lock file or a requirements file: the extensions and the TensorFlow that it pins."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from abicheck.abi import names
from abicheck.analysis.extension import is_known_by_name
from abicheck.db import catalogue
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.index import download
from abicheck.inputs.index_settings import index_settings
from abicheck.inputs.locks import read_lock
from abicheck.inputs.locks.model import LockedPackage, LockFile, Selection, with_extras_decided
from abicheck.inputs.wheel import open_wheel
from abicheck.outcomes import NotExamined
from abicheck.platforms.target import target_of
from abicheck.results import Failure
from abicheck.sources.items import (
    Installation,
    Item,
    Package,
    Unexamined,
    WithoutTensorFlow,
)
from abicheck.sources.unbuilt import file_for_tensorflow
from abicheck.sources.wheel_survey import NoWheel, Survey
from abicheck.tensorflow.declared_range import always_required, requires_tensorflow
from abicheck.tensorflow.locate import locate
from abicheck.tensorflow.sources import HostSource, LockedSource
from abicheck.util import progress
from abicheck.util.words import sample

_AT_ONCE = 8
_NEVER_FROZEN = {"pip", "setuptools", "wheel"}
_BUILD_IT = "build it with `abicheck rebuild`, and lock that wheel"


@dataclass(frozen=True)
class LockedProject:
    label: str
    selection: Selection
    tensorflow: str | None = None  # to try in place of the locked one
    offline: bool = False

    def collect(self) -> Iterator[Item]:
        lock = read_lock(Path(self.label), self.selection)
        if not (lock.packages or lock.unread or lock.left_out):
            raise AbicheckError(f"{self.label}: nothing to check: it lists no package")
        return _Collector(lock, self).collect()


class _Collector:
    def __init__(self, lock: LockFile, project: LockedProject) -> None:
        self._lock, self._project, self._machine = lock, project, project.selection.machine
        self._target = target_of(lock.python, self._machine)
        self._place = f"pinned in {lock.path}, for {self._target}"
        self._settings = index_settings(_environment_of(lock)).overridden(lock.settings)

    def collect(self) -> Iterator[Item]:
        problems: list[Item] = [Failure(why, str(self._lock.path)) for why in self._lock.unread]
        surveys = self._surveyed(problems)
        problems += self._not_pinned(surveys)
        yield from problems
        likely = [each for each in surveys if each.wheel.may_be_extension and each.package.version]
        tensorflows = list(self._tensorflows(surveys, likely))
        for tensorflow in tensorflows:
            yield self._installation(tensorflow, likely)
        if not (tensorflows or problems):
            yield WithoutTensorFlow(self._place)

    def _surveyed(self, problems: list[Item]) -> list[Survey]:
        """Return the packages whose wheel could be read, and add why each other could not."""
        surveys = []
        for package in self._lock.packages:
            if package.unreadable:
                if not (package.folder and package.folder.is_dir()) or file_for_tensorflow(
                    package.folder
                ):
                    problems.append(self._unexamined(package, package.unreadable, _BUILD_IT))
            elif not (self._project.tensorflow and names.DISTRIBUTION.fullmatch(package.name)):
                surveys.append(Survey(package, self._lock, self._machine, self._settings))
        cold = [each for each in surveys if not each.is_cached]
        errors = dict(zip(cold, _errors(cold), strict=True))
        readable = []
        for survey in surveys:
            error, no_wheel = errors.get(survey), f"it has no wheel for {self._target}"
            if error and not isinstance(error, NoWheel):
                problems.append(self._failure(str(error)))
            elif error or (survey.wheel.is_sdist and survey.wheel.may_be_extension):
                problems.append(self._unexamined(survey.package, no_wheel, _BUILD_IT))
            else:
                readable.append(survey)
        return readable

    def _not_pinned(self, surveys: Sequence[Survey]) -> Iterator[Item]:
        """Yield what would be installed besides the pinned files, and may be an extension."""
        lock = self._lock
        for survey in surveys:
            if survey.wheel.may_be_extension and not survey.package.version:
                yield self._unexamined(survey.package, "it is not pinned", "pin it with ==")
        for name in sorted(filter(is_known_by_name, lock.left_out)):
            why = "only an extra or a group has it"
            yield self._unexamined(LockedPackage(name), why, "give --extra")
        requires = set()
        for survey in () if lock.is_complete else surveys:
            extras = survey.package.extras
            requires |= {with_extras_decided(line, extras) for line in survey.wheel.requires}
        absent = {catalogue.normalised(x.name) for x in always_required(requires, self._target)}
        absent -= {*_NEVER_FROZEN, *(package.name for package in lock.packages)}
        for name in sorted(each for each in absent if not names.DISTRIBUTION.fullmatch(each)):
            why = "it is required, but not listed"
            yield self._unexamined(LockedPackage(name), why, "pin it with ==")

    def _tensorflows(
        self, surveys: Sequence[Survey], likely: Sequence[Survey]
    ) -> Iterator[HostSource]:
        if self._project.tensorflow:
            yield locate(self._project.tensorflow, self._machine)
            return
        found = [each for each in surveys if each.is_tensorflow]
        pinned = [each for each in found if each.package.version]
        requires = (line for each in surveys for line in each.wheel.requires)
        is_wanted = found or requires_tensorflow(requires, self._target)
        if (
            likely
            and not pinned
            and (is_wanted or any(is_known_by_name(x.package.name) for x in likely))
        ):
            listed = sample([str(each.package) for each in likely])
            raise AbicheckError(
                f"{self._lock.path}: it pins no TensorFlow to check {listed} against. "
                "Pin one, or give --tf"
            )
        for survey in pinned or found:
            yield LockedSource(f"{survey.package.name}=={survey.wheel.version}", survey.link)

    def _installation(self, tensorflow: HostSource, likely: Sequence[Survey]) -> Installation:
        lock = self._lock
        public = [each.package.name for each in likely if not each.link.path]
        return Installation(
            self._place,
            tensorflow,
            [Package(str(each.package), partial(self._open, each)) for each in likely],
            {package.name: package.version for package in lock.packages if package.version},
            public=() if self._project.offline else public,
            lock=lock,
            index_settings=self._settings,
        )

    def _open(self, survey: Survey) -> Artifact:
        package, link = survey.package, survey.link
        with download(link, str(package)) as wheel:
            package.require_locked_hash(link, wheel)
            artifact = open_wheel(wheel, "" if link.path else f"{package.name}=={package.version}")
        return dataclasses.replace(artifact, label=str(self._lock.path))

    def _unexamined(self, package: LockedPackage, reason: str, remedy: str) -> Unexamined:
        why = NotExamined("package", reason, remedy)
        return Unexamined(str(self._lock.path), why, package.name, package.version)

    def _failure(self, message: str) -> Failure:
        return Failure(f"{self._lock.path}: {message}", str(self._lock.path))


def _environment_of(lock: LockFile) -> Path | None:
    """Find the virtual environment that lies beside a lock file."""
    folders = (lock.path.parent / name for name in (".venv", "venv"))
    return next((folder for folder in folders if folder.is_dir()), None)


def _errors(surveys: Sequence[Survey]) -> list[AbicheckError | None]:
    """Look into several wheels at once, and return what went wrong with each."""
    if not surveys:
        return []
    # Unlike an executor's, its threads are not waited for after Ctrl-C.
    from multiprocessing.pool import ThreadPool

    with progress.task(f"Looking into {len(surveys)} wheels"), ThreadPool(_AT_ONCE) as pool:
        errors = pool.map(_error, surveys, chunksize=1)
    pool.join()  # a process with a second thread cannot fork its workers
    return errors


def _error(survey: Survey) -> AbicheckError | None:
    try:
        _ = survey.wheel
    except AbicheckError as error:
        return error
    return None
