"""Finds the very files that a set of packages comes to, and surveys each."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from packaging.utils import canonicalize_name

from abicheck.abi import names
from abicheck.analysis.extension import is_known_by_name
from abicheck.errors import AbicheckError
from abicheck.inputs import installers
from abicheck.inputs.index import require_hashes
from abicheck.inputs.installers.request import CannotInstall, Request
from abicheck.inputs.links import WheelLink, best_wheel
from abicheck.inputs.locks.model import PackageSet, with_extras_decided
from abicheck.inputs.locks.staleness import NEVER_LOCKED
from abicheck.inputs.packages import LockedPackage
from abicheck.platforms.target import target_of
from abicheck.sources.items import Survey
from abicheck.sources.release_files import ReleaseFiles
from abicheck.sources.survey import survey_checkout, survey_file
from abicheck.tensorflow.declared_range import always_required
from abicheck.tensorflow.host_cache import is_worth_reading_ahead, read_ahead
from abicheck.tensorflow.sources import LockedSource
from abicheck.util import progress, workers
from abicheck.util.threads import map_in_threads

_SURVEYS_NICENESS = 10  # their many threads would starve the one that reads TensorFlow


@dataclass(frozen=True)
class Resolved:
    """One package, and what its survey has found."""

    package: LockedPackage
    link: WheelLink | None  # None for a folder or a repository
    survey: Survey
    unread: str = ""  # why it could not be surveyed
    to_read: WheelLink | None = None  # in place of `link`, for a TensorFlow that will be read

    @property
    def is_tensorflow(self) -> bool:
        return bool(names.DISTRIBUTION.fullmatch(self.package.name))

    @property
    def is_built(self) -> bool:
        """Whether the installer would build it from its sources."""
        return not self.link or self.link.is_sdist

    @property
    def matters(self) -> bool:
        return self.is_tensorflow or bool(self.survey.suspect or self.unread)


@dataclass(frozen=True)
class Resolution:
    wanted: PackageSet
    packages: Sequence[Resolved]
    installer: str = ""  # that was asked, if one had to be
    silent_indexes: Sequence[str] = field(default_factory=tuple)  # why each did not answer

    @cached_property
    def versions(self) -> dict[str, str]:
        of_pip = {each.package.name: each.package.version for each in self.packages}
        return self.wanted.conda_versions | of_pip

    @property
    def has_tensorflow(self) -> bool:
        has_condas = any(file.is_tensorflow for file in self.wanted.conda)
        return has_condas or any(each.is_tensorflow for each in self.packages)

    @cached_property
    def files_that_matter(self) -> frozenset[object]:
        """Stands for TensorFlow and for all that may be an extension."""
        files: set[object] = set(self.wanted.conda)
        for each in self.packages:
            if each.matters:
                link = each.to_read or each.link
                files.add(link.url if link else each.package.checkout)
        return frozenset(files)


class Resolver:
    """Serves all the ways to install one file, which have most of their packages in common."""

    def __init__(self, offline: bool, has_other_tensorflow: bool) -> None:
        """`has_other_tensorflow` says that the user has named one to use in place of the file's."""
        self._files = ReleaseFiles(offline)
        self._has_other_tensorflow = has_other_tensorflow
        self._surveys: dict[object, Survey] = {}

    def resolve(self, wanted: PackageSet) -> Resolution:
        """Raises `CannotInstall` if the set cannot be installed, and else `AbicheckError`."""
        if not wanted.request:
            return self.as_listed(wanted)
        if wanted.packages is not None:
            with suppress(CannotInstall):  # the installer will say why, in its own words
                pinned = self.as_listed(wanted)
                if self._leaves_no_choice(pinned):
                    return pinned
        return self._as_the_installer_says(wanted, wanted.request)

    def as_listed(self, wanted: PackageSet) -> Resolution:
        """Resolve exactly the packages that a set lists, whether or not they go together."""
        packages = list(wanted.packages or ())
        if self._has_other_tensorflow:
            packages = [x for x in packages if not names.DISTRIBUTION.fullmatch(x.name)]
        return self._resolution(wanted, packages)

    def _as_the_installer_says(self, wanted: PackageSet, request: Request) -> Resolution:
        installer, answer = installers.ask(request)
        packages = []
        for package in answer:
            if request.installed.get(package.name) != package.version:
                hashes = request.hashes.get(package.name, frozenset())
                packages.append(replace(package, hashes=hashes))
        # pip takes an index that refuses it for one that lacks the package, and asks the next.
        map_in_threads(partial(self._files.require_access, wanted), packages)
        return replace(self._resolution(wanted, packages), installer=installer)

    def _resolution(self, wanted: PackageSet, packages: Sequence[LockedPackage]) -> Resolution:
        with progress.task(f"Looking into the {len(packages)} packages of {wanted.path}"):
            self._read_ahead(wanted, packages)
            # All are chosen first, since one with no file spares the survey of the rest.
            links = map_in_threads(partial(self._choose, wanted), packages)
            has_tensorflow = any(names.DISTRIBUTION.fullmatch(each.name) for each in packages)
            is_exact = has_tensorflow or self._has_other_tensorflow or bool(wanted.conda)
            chosen = list(zip(packages, links, strict=True))
            resolved = map_in_threads(lambda each: self._resolved(wanted, *each, is_exact), chosen)
        if any(each.survey.suspect for each in resolved):
            resolved = [self._with_wheel_to_read(wanted, each) for each in resolved]
        return Resolution(wanted, resolved, silent_indexes=self._files.silent_indexes())

    def _with_wheel_to_read(self, wanted: PackageSet, resolved: Resolved) -> Resolved:
        if not (resolved.is_tensorflow and resolved.link):
            return resolved
        link = self._files.tensorflow_to_read(wanted, resolved.package, resolved.link)
        return replace(resolved, to_read=link)

    def _read_ahead(self, wanted: PackageSet, packages: Sequence[LockedPackage]) -> None:
        """Where a known extension will need TensorFlow, fetch that while the rest is surveyed.

        Two workers only fill the cache. Whatever goes wrong in them is met again afterwards.
        """
        known = [each for each in packages if is_known_by_name(each.name)]
        tensorflows = [each for each in known if names.DISTRIBUTION.fullmatch(each.name)]
        if self._has_other_tensorflow or len(tensorflows) != 1 or len(known) == 1:
            return
        links = {each.name: self._choose(wanted, each) for each in known}
        link = links[tensorflows[0].name]
        link = link and self._files.tensorflow_to_read(wanted, tensorflows[0], link)
        source = (
            LockedSource(f"{link.project}=={link.version}", link) if link and link.sha256 else None
        )
        if not (source and is_worth_reading_ahead(source)):
            return

        def survey(package: LockedPackage) -> None:
            link = self._choose(wanted, package)
            if link and link.sha256:
                survey_file(self._stand_in(wanted, package, link), str(package))

        def survey_all() -> None:
            os.nice(_SURVEYS_NICENESS)
            map_in_threads(survey, packages)

        jobs: list[Callable[[], None]] = [partial(read_ahead, source), survey_all]
        workers.run_parallel(f"Fetching {source.label}", jobs)

    def _choose(self, wanted: PackageSet, package: LockedPackage) -> WheelLink | None:
        if package.checkout:
            return None
        link = _best_file(self._files.of(wanted, package), wanted, package)
        if not link and package.files is None:  # more wheels may have been published since
            link = _best_file(self._files.afresh(wanted, package), wanted, package)
        if not link:
            raise CannotInstall(f"{wanted.path}: {package} has no wheel for {wanted.selection}")
        return link

    def _resolved(
        self, wanted: PackageSet, package: LockedPackage, link: WheelLink | None, is_exact: bool
    ) -> Resolved:
        if not link:
            return self._resolved_checkout(wanted, package)
        is_tensorflow = names.DISTRIBUTION.fullmatch(package.name)
        if is_tensorflow and not (wanted.request and wanted.packages):
            survey = Survey("", [])  # what it requires is settled already
        else:
            # Without TensorFlow no file is judged, so any one of a release may speak for it.
            key = link.url if is_exact else str(package)
            if key not in self._surveys:
                self._surveys[key] = survey_file(
                    self._stand_in(wanted, package, link), str(package)
                )
            survey = self._surveys[key]
        if is_tensorflow or survey.suspect:
            link = self._files.as_served_now(wanted, package, link, is_fresh=not is_tensorflow)
        require_hashes(link, f"{wanted.path}: {package}")
        return Resolved(package, link, survey)

    def _stand_in(self, wanted: PackageSet, package: LockedPackage, link: WheelLink) -> WheelLink:
        """For an sdist, prefer its wheel for another Python, which shows what the build makes."""
        target = target_of(None, wanted.selection.machine)
        if link.is_sdist and not wanted.settings.steers_choice:
            for other in self._files.of(wanted, package):
                if not other.is_sdist and any(map(target.is_named_by, other.wheels)):
                    return other
        return link

    def _resolved_checkout(self, wanted: PackageSet, package: LockedPackage) -> Resolved:
        assert package.checkout
        checkout, unknown = package.checkout, Survey("", [])
        if checkout.system not in ("", "git"):
            return Resolved(package, None, unknown, f"it is in a repository of {checkout.system}")
        if checkout.url.path and not checkout.url.path.is_dir():
            return Resolved(package, None, unknown, f"there is no folder {checkout.url.path}")
        for location in wanted.settings.named_locations:
            if location.login and location.is_below(checkout.url.without_login()):
                checkout = checkout._replace(url=checkout.url.with_login(*location.login))
        try:
            if checkout not in self._surveys:
                self._surveys[checkout] = survey_checkout(checkout)
        except AbicheckError as error:
            return Resolved(package, None, unknown, f"its sources cannot be had: {error}")
        return Resolved(package, None, self._surveys[checkout])

    def _leaves_no_choice(self, pinned: Resolution) -> bool:
        """Whether pins satisfy each other, and no second file could change what is checked."""
        if any(self._unmet_requirements(pinned)):
            return False
        return not any(map_in_threads(partial(self._has_rival, pinned.wanted), pinned.packages))

    def _unmet_requirements(self, pinned: Resolution) -> Iterator[str]:
        versions, selection = pinned.versions, pinned.wanted.selection
        requires = {each.package.name: each.survey.requires or [] for each in pinned.packages}
        target = target_of(selection.python, selection.machine)
        pending = [(each.package.name, each.package.extras) for each in pinned.packages]
        seen = set(pending)
        while pending:
            name, extras = pending.pop()
            lines = [with_extras_decided(line, extras) for line in requires[name]]
            for need in always_required([x for x in lines if _may_apply(x)], target):
                needed = canonicalize_name(need.name)
                is_replaced = self._has_other_tensorflow and names.DISTRIBUTION.fullmatch(needed)
                if needed not in requires:
                    if not (is_replaced or needed in NEVER_LOCKED):
                        yield needed
                    continue
                if not (
                    pinned.wanted.is_compiled or need.specifier.contains(versions[needed], True)
                ):
                    yield needed
                if need.extras and (needed, frozenset(need.extras)) not in seen:
                    seen.add((needed, frozenset(need.extras)))
                    pending.append((needed, frozenset(need.extras)))

    def _has_rival(self, wanted: PackageSet, resolved: Resolved) -> bool:
        """Whether an installer might take another file of this pin, and that would matter."""
        chosen, package, selection = resolved.link, resolved.package, wanted.selection
        assert chosen
        for link in self._files.of(wanted, package):
            is_same = link.url == chosen.url or (link.sha256 and link.sha256 == chosen.sha256)
            is_eligible = link.installs_on(selection.python, selection.machine)
            is_eligible |= link.is_sdist and (chosen.is_sdist or link.version > chosen.version)
            if is_same or not is_eligible:
                continue
            if resolved.matters or survey_file(link, str(package)).suspect:
                return True
        return False


def _may_apply(requirement: str) -> bool:
    """Pass over most of what only an extra requires, which is slow to parse."""
    return " or " in requirement or 'python_version < "0"' not in requirement


def _best_file(
    files: Sequence[WheelLink], wanted: PackageSet, package: LockedPackage
) -> WheelLink | None:
    selection = wanted.selection
    wheel = best_wheel(files, selection.python, selection.machine, wanted.build_tag_first)
    sdist = next((link for link in files if link.is_sdist), None)
    if names.DISTRIBUTION.fullmatch(package.name):  # whose sdists only say that they do not build
        return wheel
    if wanted.settings.builds_from_source(package.name):
        return sdist or wheel
    return wheel or sdist
