"""Checks the extensions that a lock file pins against the TensorFlow that it pins."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from abicheck.abi import names
from abicheck.binary.files import digest_of, read_file
from abicheck.commands.env.extensions import Closing, check_together, closing_words
from abicheck.commands.env.survey import REQUIRES_TENSORFLOW, NoWheel, Survey
from abicheck.db import catalogue
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.index import download
from abicheck.inputs.index_settings import index_settings
from abicheck.inputs.locks import read_lock
from abicheck.inputs.locks.model import LockFile, Selection
from abicheck.inputs.wheel import open_wheel
from abicheck.platforms.target import TargetPython, target_of
from abicheck.results import Failure
from abicheck.rules.advice import sample
from abicheck.tensorflow.declared_range import always_required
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

    def run(self, tensorflow: str | None, offline: bool) -> Closing:
        session, lock, errors = self._session, self._lock, len(self._session.errors)
        session.errors += [Failure(why, str(lock.path)) for why in lock.unread]
        surveys = self._surveyed(skips_tensorflow=bool(tensorflow))
        self._say_what_is_not_locked(surveys)
        likely = [each for each in surveys if each.wheel.may_be_extension]
        for survey in (each for each in likely if not each.package.version):
            self._fail(f"{survey.package} is not pinned, so it was not checked. Pin it with ==")
        likely = [each for each in likely if each.package.version]
        heading = f"{lock.path}, for {self._target}"
        if not likely:
            is_whole = len(session.errors) == errors
            session.doubts += ["nothing was checked"] if is_whole and session.config.strict else []
            return Closing([f"No TensorFlow extension is pinned in {heading}."] if is_whole else [])
        if not (
            source := locate(tensorflow, self._machine)
            if tensorflow
            else self._tensorflow(surveys, likely)
        ):
            return Closing([])

        source.lock, source.python = lock, lock.python
        versions = {package.name: package.version for package in lock.packages if package.version}
        errors, left_out = len(session.errors), len(session.left_out)
        checked = check_together(session, self._opened(likely), host := Host(source), versions)
        if (errors, left_out) == (len(session.errors), len(session.left_out)):
            found = {catalogue.normalised(result.name) for _, result in checked}
            for survey in (each for each in likely if each.package.name not in found):
                survey.rule_out()
        public = [] if offline else [x.package.name for x in likely if not x.wheel.link.path]
        summary, fix = closing_words(session, checked, host, public)
        count = f"{len(checked)} extension{'s' * (len(checked) != 1)}"
        return Closing(
            [f"Checked {count} among the {len(lock.packages)} packages of {heading}.", *summary],
            fix,
        )

    def _surveyed(self, skips_tensorflow: bool) -> list[Survey]:
        """Return the packages whose wheel could be read, and say why each other could not."""
        indexes, surveys = index_settings().locations, []
        for package in self._lock.packages:
            if package.unreadable:
                self._leave_out(package.name, f"{package} was not checked: {package.unreadable}")
            elif not (skips_tensorflow and names.DISTRIBUTION.fullmatch(package.name)):
                surveys.append(Survey(package, self._lock, self._machine, indexes))
        problems: dict[Survey, Exception | None] = {}
        if cold := [each for each in surveys if not each.is_cached]:
            with (
                progress.task(f"Looking into {len(cold)} wheels"),
                ThreadPoolExecutor(_AT_ONCE) as pool,
            ):
                problems = dict(zip(cold, pool.map(_problem, cold), strict=True))
        for survey, problem in problems.items():
            if isinstance(problem, NoWheel):
                why = f"{survey.package} was not checked: it has no wheel for {self._target}"
                self._leave_out(survey.package.name, why)
            elif problem:
                self._fail(str(problem))
        return [each for each in surveys if not problems.get(each)]

    def _say_what_is_not_locked(self, surveys: Sequence[Survey]) -> None:
        lock = self._lock
        plain = (x for x in surveys if not (x.wheel.may_be_extension or x.is_tensorflow))
        if loose := [x.package.name for x in plain if not x.package.version]:
            self._doubt(
                f"not pinned, though the newest release is no extension: {sample(loose, 8)}"
            )
        if optional := sorted(filter(_matters, lock.left_out)):
            self._doubt(
                f"only an extra or a group has {sample(optional, 8)}: to check it, give --extra"
            )
        requires = (line for each in surveys for line in each.wheel.requires)
        needed = (
            () if lock.is_complete else always_required(_cheaply_filtered(requires), self._target)
        )
        absent = {catalogue.normalised(x.name) for x in needed} - {x.name for x in lock.packages}
        for name in sorted(
            x for x in absent if _matters(x) and not names.DISTRIBUTION.fullmatch(x)
        ):
            self._fail(f"{name} is required but not pinned, so it was not checked. Pin it with ==")
        if others := sorted(x for x in absent - {"pip", "setuptools", "wheel"} if not _matters(x)):
            self._doubt(f"required but not listed, and so not checked: {sample(others, 8)}")

    def _tensorflow(self, surveys: Sequence[Survey], likely: Sequence[Survey]) -> HostSource | None:
        found = [each for each in surveys if each.is_tensorflow]
        locked = [x for x in self._lock.packages if names.DISTRIBUTION.fullmatch(x.name)]
        if len(found) < len(locked):
            return None  # an error says why
        if not found and not any(_matters(x.package.name) or _needs_tensorflow(x) for x in likely):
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
        return LockedSource(
            f"{chosen.package.name}=={chosen.package.version}", chosen.wheel.link, self._lock
        )

    def _opened(self, surveys: Sequence[Survey]) -> Iterator[Artifact]:
        for survey in surveys:
            package, link, artifact = survey.package, survey.wheel.link, None
            with self._session.attempt(str(package)), download(link, str(package)) as wheel:
                if (
                    package.hashes
                    and not link.sha256
                    and digest_of(read_file(wheel)) not in package.hashes
                ):
                    raise AbicheckError(f"{package}: {link.file_name} does not have a locked hash")
                artifact = open_wheel(
                    wheel, "" if link.path else f"{package.name}=={package.version}"
                )
            if artifact:
                yield dataclasses.replace(artifact, label=str(self._lock.path))

    def _leave_out(self, name: str, why: str) -> None:
        (self._fail if _matters(name) else self._doubt)(why)

    def _fail(self, message: str) -> None:
        self._session.errors.append(Failure(f"{self._lock.path}: {message}", str(self._lock.path)))

    def _doubt(self, message: str) -> None:
        self._session.doubts.append(f"{self._lock.path}: {message}")


def _problem(survey: Survey) -> Exception | None:
    try:
        _ = survey.wheel
    except (NoWheel, AbicheckError) as error:
        return error
    return None


def _matters(name: str) -> bool:
    """Whether a package is known for a TensorFlow or an extension by its name alone."""
    return bool(names.DISTRIBUTION.fullmatch(name) or catalogue.package(name))


def _needs_tensorflow(survey: Survey) -> bool:
    return any(map(REQUIRES_TENSORFLOW.match, survey.wheel.requires))


def _cheaply_filtered(requires: Iterable[str]) -> set[str]:
    """Most of a large lock's requirements are for extras, and parsing them all takes a second."""
    return {line for line in requires if "extra" not in line}
