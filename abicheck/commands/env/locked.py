"""Checks the extensions that a lock file pins against the TensorFlow that it pins."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from abicheck.abi import names
from abicheck.commands.env.extensions import Closing, check_together, closing_words
from abicheck.commands.env.gaps import gaps, is_known
from abicheck.db import catalogue
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.index import download
from abicheck.inputs.index_settings import index_settings
from abicheck.inputs.locks import read_lock
from abicheck.inputs.locks.model import LockFile, Selection
from abicheck.inputs.wheel import open_wheel
from abicheck.library.wheel_survey import NoWheel, Survey
from abicheck.platforms.target import TargetPython, target_of
from abicheck.results import Failure
from abicheck.rules.advice import sample
from abicheck.tensorflow.declared_range import requires_tensorflow
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from abicheck.tensorflow.sources import HostSource, LockedSource
from abicheck.util import progress

_AT_ONCE = 8


def check_lock(
    session: Session, path: Path, selection: Selection, tensorflow: str | None, offline: bool
) -> Closing:
    """`tensorflow` is one to try in place of the locked one."""
    return _LockCheck(session, read_lock(path, selection), selection.machine).run(
        tensorflow, offline
    )


class _LockCheck:
    def __init__(self, session: Session, lock: LockFile, machine: str) -> None:
        self._session, self._lock, self._machine = session, lock, machine
        self._target: TargetPython = target_of(lock.python, machine)
        self._settings = index_settings(_environment_of(lock)).overridden(lock.settings)

    def run(self, tensorflow: str | None, offline: bool) -> Closing:
        session, lock, errors = self._session, self._lock, len(self._session.errors)
        session.errors += [Failure(why, str(lock.path)) for why in lock.unread]
        surveys = self._surveyed(skips_tensorflow=bool(tensorflow))
        for gap in gaps(lock, surveys, self._target):
            (self._fail if gap.is_error else self._doubt)(gap.message)
        likely = [each for each in surveys if each.wheel.may_be_extension]
        likely = [each for each in likely if each.package.version]
        heading = f"{lock.path}, for {self._target}"
        if not likely:
            if len(session.errors) > errors:
                return Closing([])
            session.found_nothing()
            return Closing([f"No TensorFlow extension is pinned in {heading}."])
        if not (
            source := locate(tensorflow, self._machine)
            if tensorflow
            else self._tensorflow(surveys, likely)
        ):
            return Closing([])

        versions = {package.name: package.version for package in lock.packages if package.version}
        errors = len(session.errors)
        packages = [(str(each.package), partial(self._open, each)) for each in likely]
        checked = check_together(session, packages, host := Host(source, lock), versions)
        if errors == len(session.errors) and not session.config.exclude:
            found = {catalogue.normalised(result.name) for _, result in checked}
            for survey in (each for each in likely if each.package.name not in found):
                survey.rule_out()
        public = [] if offline else [x.package.name for x in likely if not x.link.path]
        summary, fix = closing_words(session, checked, host, public, self._settings)
        count = f"{len(checked)} extension{'s' * (len(checked) != 1)}"
        return Closing(
            [f"Checked {count} among the {len(lock.packages)} packages of {heading}.", *summary],
            fix,
        )

    def _surveyed(self, skips_tensorflow: bool) -> list[Survey]:
        """Return the packages whose wheel could be read, and say why each other could not."""
        surveys = []
        for package in self._lock.packages:
            if package.unreadable:
                self._leave_out(package.name, f"{package} was not checked: {package.unreadable}")
            elif not (skips_tensorflow and names.DISTRIBUTION.fullmatch(package.name)):
                surveys.append(Survey(package, self._lock, self._machine, self._settings))
        problems: dict[Survey, Exception | None] = {}
        if cold := [each for each in surveys if not each.is_cached]:
            with progress.task(f"Looking into {len(cold)} wheels"):
                problems = dict(zip(cold, _problems(cold), strict=True))
        for survey, problem in problems.items():
            if isinstance(problem, NoWheel):
                why = f"{survey.package} was not checked: it has no wheel for {self._target}"
                self._leave_out(survey.package.name, why)
            elif problem:
                self._fail(str(problem))
        return [each for each in surveys if not problems.get(each)]

    def _tensorflow(self, surveys: Sequence[Survey], likely: Sequence[Survey]) -> HostSource | None:
        found = [each for each in surveys if each.is_tensorflow]
        locked = [x for x in self._lock.packages if names.DISTRIBUTION.fullmatch(x.name)]
        if len(found) < len(locked):
            return None  # an error says why
        requires = (line for each in surveys for line in each.wheel.requires)
        is_wanted = found or any(is_known(each.package.name) for each in likely)
        if not (is_wanted or requires_tensorflow(requires, self._target)):
            listed = sample([each.package.name for each in likely])
            self._doubt(f"{listed} may have ops for TensorFlow, which is not among its packages")
            return None
        if not found or not all(each.package.version for each in found):
            listed = sample([str(each.package) for each in likely])
            self._fail(f"it pins no TensorFlow to check {listed} against. Pin one, or give --tf")
            return None
        # `tensorflow` is a forwarder on some machines, and otherwise what extensions require.
        chosen = min(found, key=lambda each: len(each.package.name))
        if len({each.package.version for each in found}) > 1 or (
            len(found) > 1 and self._machine == "x86_64"
        ):
            both = " and ".join(str(each.package) for each in found)
            self._doubt(f"{both} would share one folder. {chosen.package} was checked")
        if chosen.package.hashes and not (chosen.link.sha256 or chosen.link.path):
            self._doubt(
                f"the index lists no hash for {chosen.package}, so its own was not verified"
            )
        return LockedSource(f"{chosen.package.name}=={chosen.package.version}", chosen.link)

    def _open(self, survey: Survey) -> Artifact:
        package, link = survey.package, survey.link
        with download(link, str(package)) as wheel:
            package.require_locked_hash(link, wheel)
            artifact = open_wheel(wheel, "" if link.path else f"{package.name}=={package.version}")
        return dataclasses.replace(artifact, label=str(self._lock.path))

    def _leave_out(self, name: str, why: str) -> None:
        (self._fail if is_known(name) else self._doubt)(why)

    def _fail(self, message: str) -> None:
        self._session.errors.append(Failure(f"{self._lock.path}: {message}", str(self._lock.path)))

    def _doubt(self, message: str) -> None:
        self._session.doubts.append(f"{self._lock.path}: {message}")


def _environment_of(lock: LockFile) -> Path | None:
    """Find the virtual environment that lies beside a lock file."""
    folders = (lock.path.parent / name for name in (".venv", "venv"))
    return next((folder for folder in folders if folder.is_dir()), None)


def _problems(surveys: Sequence[Survey]) -> list[Exception | None]:
    """Look into several wheels at once, and return what went wrong with each."""
    # Unlike an executor's, its threads are not waited for after Ctrl-C.
    from multiprocessing.pool import ThreadPool

    with ThreadPool(_AT_ONCE) as pool:
        problems = pool.map(_problem, surveys, chunksize=1)
    pool.join()  # a process with a second thread cannot fork its workers
    return problems


def _problem(survey: Survey) -> Exception | None:
    try:
        _ = survey.wheel
    except AbicheckError as error:
        return error
    return None
