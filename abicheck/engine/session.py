"""Checks many artifacts against many TensorFlows, so that one bad input hides no other result."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from abicheck.analysis.prefetch import prefetch_code, prefetch_tables
from abicheck.engine.checker import Checker
from abicheck.engine.config import Config
from abicheck.engine.joint_fix import with_joint_fix
from abicheck.engine.suppression import Suppressions
from abicheck.errors import AbicheckError
from abicheck.inputs.arguments import Opener
from abicheck.results import Failure, Report, Result
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.host_cache import is_worth_reading_ahead, read_ahead
from abicheck.tensorflow.locate import locate
from abicheck.tensorflow.sources import HostSource

Key = tuple[str | None, str]  # what --tf says, and the machine


class Session:
    def __init__(self, config: Config, machine: str = "") -> None:
        self.config, self.machine = config, machine
        self.suppressions = Suppressions(config)
        self.results: list[Result] = []
        self.errors: list[Failure] = []
        self.doubts: list[str] = []
        self.left_out: list[str] = []  # installed packages whose every library is excluded
        self._hosts: dict[Key, Host | None] = {}
        self._prepared: dict[Key, tuple[HostSource, Callable[[], None] | None]] = {}

    @contextmanager
    def attempt(self, artifact: str | None = None, tensorflow: str | None = None) -> Iterator[None]:
        """Record an error and carry on after the `with` block."""
        try:
            yield
        except AbicheckError as error:
            self.errors.append(Failure(str(error), artifact, tensorflow))

    def found_nothing(self) -> None:
        """Record that a place had nothing to check, which is no pass for a strict gate."""
        self.doubts += ["nothing was checked"] if self.config.strict else []

    def host(self, text: str | None, machine: str = "") -> Host | None:
        """Return the TensorFlow that `text` names, or record why not, once, and return None."""
        key = text, machine or self.machine
        if key not in self._hosts:
            self._hosts[key] = None
            with self.attempt(tensorflow=text):
                source, profiled = self._prepared.get(key) or (locate(*key), None)
                if profiled:
                    profiled()
                self._hosts[key] = Host(source)
        return self._hosts[key]

    def prepare(self, checker: Checker, sources: Mapping[Key, HostSource]) -> None:
        """Read an artifact's libraries while these wheels are fetched and profiled."""
        new = {key: each for key, each in sources.items() if key not in self._hosts}
        cold = [key for key, each in new.items() if is_worth_reading_ahead(each)]
        outcomes = prefetch_tables(
            checker.libraries, [partial(read_ahead, new[key]) for key in cold]
        )
        profiled = dict(zip(cold, outcomes, strict=True))
        self._prepared |= {key: (each, profiled.get(key)) for key, each in new.items()}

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
                    checker = Checker(opener(), self.suppressions)
                if checker:
                    yield checker

    def judge(self, checker: Checker, host: Host | None) -> Result | None:
        if host:
            with self.attempt(checker.artifact.label, host.label):
                prefetch_code(context := checker.context(host))
                self.results.append(checker.judge(context))
                return self.results[-1]
        return None

    def mend_jointly(self, count: int, advice: str, command: str = "") -> None:
        """Give the last `count` results one fix, in place of their own changes of release."""
        for index in range(-count, 0):
            self.results[index] = with_joint_fix(self.results[index], advice, command)

    def check(self, inputs: Iterable[str], expand: Callable[[str], list[Opener]]) -> Report:
        for checker in self.checkers(inputs, expand):
            machine = self._machine_for(checker) or self.machine
            keys = [(text, machine) for text in dict.fromkeys(self.config.tensorflow or [None])]
            self.prepare(checker, dict(self._located(keys)))
            for key in keys:
                self.judge(checker, self.host(*key))
        return self.report()

    def _located(self, keys: Iterable[Key]) -> Iterator[tuple[Key, HostSource]]:
        for key in (key for key in keys if key not in self._hosts):
            try:
                yield key, locate(*key)
            except AbicheckError as error:
                self._hosts[key] = None
                self.errors.append(Failure(str(error), None, key[0]))

    def _machine_for(self, checker: Checker) -> str:
        """A Mac's library is meant for a Mac's TensorFlow, whichever machine checks it."""
        found = [library.binary.architecture for library in checker.libraries]
        return found[0].name if not self.machine and all(x.is_macos for x in found) else ""

    def report(self) -> Report:
        unused = self.suppressions.unused() if self.results and not self.errors else ()
        doubts = [*self.doubts, *(w for x in self._hosts.values() if x for w in x.warnings)]
        is_vacuous = self.results and not any(each.uses_tensorflow for each in self.results)
        if is_vacuous and self.config.strict:
            doubts.append("nothing that was checked uses TensorFlow")
        warnings = (*doubts, *unused)
        return Report(tuple(self.results), tuple(self.errors), warnings, doubts=tuple(doubts))
