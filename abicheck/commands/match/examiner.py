"""Fetches wheels from the index, and checks them against real TensorFlows."""

from dataclasses import replace
from functools import cache

from abicheck.base.errors import AbicheckError
from abicheck.base.results import Result
from abicheck.engine.checker import Checker, NothingToCheck
from abicheck.engine.config import Config
from abicheck.engine.suppression import Suppressions
from abicheck.facts.alone import origin_alone
from abicheck.hosts.declared import declared_range
from abicheck.hosts.host import Host
from abicheck.inputs.index import download, find_wheel
from abicheck.inputs.listing import WheelLink, listing
from abicheck.inputs.wheel import open_wheel
from abicheck.releases.catalogue import Release
from abicheck.rules.rule import Trait
from abicheck.systems.target import Target


class Examiner:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._listing = cache(listing)
        self._checkers: dict[str, Checker | None] = {}

    def listing(self, name: str) -> list[Release]:
        """Oldest first."""
        releases = self._listing(name).releases()
        return [Release(name, str(version), wheels) for version, wheels in releases.items()]

    def described(self, release: Release) -> Release:
        """With what its files say of it."""
        checker = self._checker(release)
        if not checker or not any(library.uses_tensorflow for library in checker.libraries):
            return replace(release, fault="it has no library that uses TensorFlow")
        metadata = checker.artifact.metadata
        origin = origin_alone(checker.libraries, declared_range(metadata, self._target.checked_as))
        return replace(release, requires=metadata.requires, built_for=tuple(origin.minors))

    def ops(self, release: Release) -> set[str]:
        checker = self._checker(release)
        users = (x for x in checker.libraries if x.uses_tensorflow) if checker else ()
        return {op for library in users for op in library.registrations.ops}

    def check(self, release: Release, host: Host) -> Result:
        checker = self._checker(release)
        if not checker:
            raise AbicheckError(f"{release}: it holds no shared library")
        return checker.judge(checker.case(host))

    def _link(self, release: Release) -> WheelLink:
        target = self._target
        return find_wheel(
            release.pin, target.checked_as, target.python, self._listing(release.name)
        )

    def _checker(self, release: Release) -> Checker | None:
        if release.pin not in self._checkers:
            with download(self._link(release), release.pin) as wheel:
                artifact = open_wheel(wheel, release.pin)
            try:
                checker = Checker(artifact, Suppressions(Config()), Trait.ABOUT_PORTABILITY)
            except NothingToCheck:
                checker = None
            self._checkers[release.pin] = checker
        return self._checkers[release.pin]
