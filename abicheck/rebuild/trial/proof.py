"""Compares a project's tests on a mended wheel with the same tests on the published one."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from abicheck import cache
from abicheck.binary.files import digest_of, read_file
from abicheck.db.catalogue import Release
from abicheck.errors import AbicheckError
from abicheck.inputs.wheel import open_wheel
from abicheck.platforms.target import pythons_of
from abicheck.rebuild.request import Request
from abicheck.rebuild.trial.own_tests import FAILED, PASSED, Outcomes, Sources
from abicheck.rebuild.trial.wheel_trial import WheelTrial
from abicheck.results import Failure
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from abicheck.util.files import read_text
from abicheck.util.words import counted
from abicheck.util.writing import write_whole

_SHOWN = 10


def published_outcomes(
    request: Request, made_for: Release | None, sources: Sources
) -> Outcomes | str:
    """Test the published wheel with the TensorFlow that it was made for.

    Returns why not, if that cannot be done. A whole run is kept for the next mending.
    """
    wheel = request.into
    if not (wheel and made_for):
        return "no published wheel shows which TensorFlow it was made for"
    texts = list(sources.tree.texts(lambda path: path.suffix == ".py"))
    options = request.own_tests and replace(request.own_tests, minutes=0)
    kept = cache.keyed(
        "builds", "tests", [digest_of(read_file(wheel)), made_for.pin, options, texts]
    )
    if text := read_text(kept):
        return Outcomes(**json.loads(text))
    try:
        artifact = open_wheel(wheel)
        pythons = pythons_of(artifact.metadata.pythons)
        request = replace(request, python=request.python if request.python in pythons else None)
        trial = WheelTrial(wheel, artifact, Host(locate(made_for.pin)), request)
        outcomes = trial.run_own_tests(sources._replace(rewrites={}))
    except AbicheckError as error:
        return str(error)
    if not _tests_with(outcomes, PASSED):  # so it would excuse every failure
        return f"none passes on {outcomes.on}"
    if outcomes.is_whole:
        cache.store(kept, json.dumps(asdict(outcomes)).encode())
    return outcomes


@dataclass(frozen=True)
class Proof:
    """The outcomes of a project's tests after a mending, beside those from before it."""

    after: Outcomes
    before: Outcomes | str  # or why there is none
    file: Path  # for the whole account

    def summary(self) -> list[str]:
        """Return the report's lines: how many tests pass, and where the whole account is."""
        if isinstance(self.before, str):
            passed = len(_tests_with(self.after, PASSED))
            failed = len(_tests_with(self.after, FAILED))
            counts = f"{passed:,} pass and {failed:,} fail. Not compared: {self.before}"
        else:
            passed = len(_tests_with(self.before, PASSED))
            failed = len(_tests_with(self.before, FAILED))
            broken = len(self._broken())
            still_passing = passed - broken - len(self._unreached())
            counts = (
                f"of {passed:,} that pass on {self.before.on}, "
                f"{still_passing:,} still pass, and {broken:,} do not. "
                f"{counted(failed, 'other')} failed before the mending"
            )
        return [f"Its own tests: {counts}", f"Wrote {self.file}"]

    def failures(self) -> Iterator[Failure]:
        """Yield a failure for broken tests, for each run out of time, and if no test passes."""
        if broken := self._broken():
            if isinstance(self.before, str):
                verb = "fail"
            else:
                verb = "passed before the mending, and do not now"
            yield self._failure(broken, verb)
        if uncompared := self._uncompared():
            yield self._failure(uncompared, "fail, and did not run before the mending")
        for run in (self.after, self.before):
            if isinstance(run, Outcomes) and not run.is_whole:
                yield Failure(f"the tests on {run.on} ran out of time: raise --test-minutes")
        if not _tests_with(self.after, PASSED):
            yield Failure(f"none of its tests passes, so they prove nothing. See {self.file}")

    def write(self) -> None:
        """Write the whole account to `file`: the tests broken now, unreached, or broken before."""
        earlier = {} if isinstance(self.before, str) else self.before.by_test
        broken_before = {}
        for test, (outcome, error) in earlier.items():
            if outcome == FAILED:
                broken_before[test] = error
        title = "Broken by the mending, or by the new TensorFlow" if earlier else "Failing"
        sections = {
            title: self._broken(),
            "Failing, and not run before": self._uncompared(),
            "Not reached in time": dict.fromkeys(self._unreached(), ""),
            "Broken before": broken_before,
        }
        lines = self.summary()[:1]
        for heading, errors in sections.items():
            if not errors:
                continue
            lines += ["", f"{heading}:"]
            for test in sorted(errors):
                lines.append(f"  {test}  {errors[test]}".rstrip())
        write_whole(self.file, "\n".join([*lines, ""]).encode(errors="replace"))

    def _failure(self, errors: dict[str, str], predicate: str) -> Failure:
        """Return a failure that says `predicate` of some tests, and shows their first errors."""
        details = tuple(f"{test}: {why}" for test, why in errors.items())[:_SHOWN]
        message = f"{len(errors):,} of its tests {predicate}. {self.file} lists them"
        return Failure(message, details=details)

    def _broken(self) -> dict[str, str]:
        """Map each test that used to pass, and now does not, to its error."""
        after = self.after.by_test
        if isinstance(self.before, str):
            return {test: after[test][1] for test in _tests_with(self.after, FAILED)}
        broken = {}
        for test in set(_tests_with(self.before, PASSED)).difference(self._unreached()):
            # A file that cannot be imported has one outcome for all its tests.
            file = test.partition("::")[0]
            outcome, error = after.get(test) or after.get(file, ("not found", ""))
            if outcome != PASSED:
                broken[test] = error or outcome
        return dict(sorted(broken.items()))

    def _uncompared(self) -> dict[str, str]:
        """Map each test that fails now, and was skipped or not found before, to its error."""
        if isinstance(self.before, str) or not self.before.is_whole:
            return {}
        ran = {*_tests_with(self.before, PASSED), *_tests_with(self.before, FAILED)}
        files_that_ran = {test.partition("::")[0] for test in ran}
        uncompared = {}
        for test in _tests_with(self.after, FAILED):
            # A file that cannot be imported has one outcome for all its tests.
            file = test.partition("::")[0]
            if not (test in ran or file in ran or test in files_that_ran):
                uncompared[test] = self.after.by_test[test][1]
        return uncompared

    def _unreached(self) -> list[str]:
        """Return the tests that used to pass, and had not run when the time ran out."""
        if self.after.is_whole or isinstance(self.before, str):
            return []
        return [test for test in _tests_with(self.before, PASSED) if test not in self.after.by_test]


def _tests_with(run: Outcomes, wanted: str) -> list[str]:
    """Return the tests of a run that had the `wanted` outcome."""
    return [test for test, (outcome, _) in run.by_test.items() if outcome == wanted]
