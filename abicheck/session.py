"""Checks many artifacts against many TensorFlows, so that one bad input hides no other result."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from abicheck.artifacts.inputs import Opener
from abicheck.check import Checker
from abicheck.config import Config
from abicheck.errors import AbicheckError
from abicheck.facts.prefetch import prefetch
from abicheck.results import Failure, Report, Result
from abicheck.suppression import Suppressions
from abicheck.tf.locate import locate
from abicheck.tf.profile import Profile


class Session:
    def __init__(self, config: Config, machine: str = "") -> None:
        self.config, self.machine = config, machine
        self.suppressions = Suppressions(config)
        self.results: list[Result] = []
        self.errors: list[Failure] = []
        self.left_out: list[str] = []  # installed packages whose every library is excluded
        self._profiles: dict[tuple[str | None, str], Profile | None] = {}

    @contextmanager
    def attempt(self, artifact: str | None = None, tensorflow: str | None = None) -> Iterator[None]:
        """Record an error and carry on after the `with` block."""
        try:
            yield
        except AbicheckError as error:
            self.errors.append(Failure(str(error), artifact, tensorflow))

    def profile(self, text: str | None, machine: str = "") -> Profile | None:
        """None if it cannot be had, which is recorded once."""
        key = text, machine or self.machine
        if key not in self._profiles:
            self._profiles[key] = None
            with self.attempt(tensorflow=text):
                self._profiles[key] = Profile(locate(*key))
        return self._profiles[key]

    def checkers(
        self, inputs: Iterable[str], expand: Callable[[str], list[Opener]]
    ) -> Iterator[Checker]:
        for text in inputs:
            openers = []
            with self.attempt(text):
                openers = expand(text)
            for opener in openers:
                checker = None
                with self.attempt(text):
                    opened = Checker(opener(), self.suppressions)
                    prefetch(opened.libraries)
                    checker = opened
                if checker:
                    yield checker

    def judge(self, checker: Checker, tf: Profile | None) -> Result | None:
        if tf:
            with self.attempt(checker.artifact.label, tf.source.label):
                self.results.append(checker.judge(checker.case(tf)))
                return self.results[-1]
        return None

    def check(self, inputs: Iterable[str], expand: Callable[[str], list[Opener]]) -> Report:
        for checker in self.checkers(inputs, expand):
            for text in dict.fromkeys(self.config.tensorflow or [None]):
                self.judge(checker, self.profile(text))
        return self.report()

    def report(self) -> Report:
        unused = self.suppressions.unused() if self.results and not self.errors else ()
        doubts = (w for tf in self._profiles.values() if tf for w in tf.source.warnings)
        return Report(tuple(self.results), tuple(self.errors), (*doubts, *unused))
