"""Turns the resolutions of a dependency file into the items to check."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from abicheck.analysis.extension import needs_tensorflow
from abicheck.imports.stack import Stack
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.environment import environment_at
from abicheck.inputs.index import download
from abicheck.inputs.locks.model import Selection
from abicheck.inputs.wheel import open_wheel
from abicheck.library.info import LibraryInfo
from abicheck.outcomes import NotExamined
from abicheck.platforms.target import in_order, target_of
from abicheck.sources.installed import as_package, possible_extensions
from abicheck.sources.items import Installation, Item, Package, Remark, Unexamined
from abicheck.sources.resolution import Resolution, Resolved
from abicheck.sources.survey import survey_file
from abicheck.sources.wheel_stack import stack_of
from abicheck.tensorflow.locate import locate
from abicheck.tensorflow.sources import HostSource, LockedSource


class ItemCollector:
    """Turns the resolutions of one dependency file into the items to check."""

    def __init__(
        self,
        label: str,
        resolutions: Sequence[Resolution],
        given: HostSource | None,
        *,
        is_whole: bool,
        is_included: bool,
        offline: bool,
    ) -> None:
        """Unless `is_whole`, the resolutions have the file's pins without their dependencies.

        A file that `is_included` by another may leave TensorFlow to that one.
        """
        self._label = label
        self._is_whole, self._is_included, self._offline = is_whole, is_included, offline
        self._resolutions = resolutions
        self._given = given  # the TensorFlow to try in place of the file's

    def items(self) -> Iterator[Item]:
        """Yield remarks on silent indexes, the unexamined packages, and each installation."""
        silent: set[str] = set()
        for resolution in self._resolutions:
            silent.update(resolution.silent_indexes)
        for why in sorted(silent):
            is_down = not why.endswith("HTTP 403")  # as a storage bucket says for what it lacks
            yield Remark(f"{why}, so what that index has was not seen", is_warning=is_down)
        yield from self._unexamined()
        for resolution, pythons in self._distinct():
            for tensorflow, of_conda in self._tensorflows(resolution):
                yield self._installation(resolution, pythons, tensorflow, of_conda)

    def _distinct(self) -> Iterator[tuple[Resolution, list[str]]]:
        """Yield the resolutions that no other contains, with the Pythons that each stands for."""
        kept: list[tuple[Resolution, set[str]]] = []
        for resolution in sorted(self._resolutions, key=lambda each: -len(each.versions)):
            for larger, pythons in kept:
                if _contains(larger, resolution):
                    pythons.add(resolution.wanted.python)
                    break
            else:
                kept.append((resolution, {resolution.wanted.python}))
        for resolution, pythons in kept:
            yield resolution, in_order(pythons)

    def _tensorflows(self, resolution: Resolution) -> Iterator[tuple[HostSource, list[Package]]]:
        """Yield each TensorFlow, with the packages of conda's that may be its extensions."""
        prefix = _conda_prefix(resolution)
        of_conda = []
        if prefix:
            of_pip = {each.package.name for each in resolution.packages}
            for distribution in possible_extensions(environment_at(prefix)):
                if canonicalize_name(distribution.metadata.name) not in of_pip:
                    of_conda.append(as_package(distribution))
        found = _wheels_of_tensorflow(resolution)
        if self._given:
            found = [self._given]
        elif prefix and not found:
            found = [locate(str(prefix))]
        for tensorflow in found:
            yield tensorflow, of_conda

    def _installation(
        self,
        resolution: Resolution,
        pythons: Sequence[str],
        tensorflow: HostSource,
        of_conda: Sequence[Package],
    ) -> Installation:
        """Return a TensorFlow with the packages of a resolution that may be its extensions."""
        offline = self._offline
        packages = list(of_conda)
        public = []
        for wheel in _suspect_wheels(resolution):
            packages.append(Package(str(wheel.package), partial(self._open, wheel)))
            if wheel.link and not wheel.link.path:
                public.append(wheel.package.name)
        return Installation(
            f"in {self._label}",
            tensorflow,
            packages,
            {name: version for name, version in resolution.versions.items() if version},
            public=() if offline else public,
            lock=resolution.wanted,
            pythons=pythons,
            open_stack=self._stack_opener(resolution, tensorflow),
            offline=offline,
        )

    def _stack_opener(
        self, resolution: Resolution, tensorflow: HostSource
    ) -> Callable[[], AbstractContextManager[Stack]] | None:
        """Return the function that opens all of a resolution's packages, if they are known."""
        if not self._is_whole:
            return None
        if self._given:  # the other packages would change with it
            return None
        wanted = resolution.wanted
        name = tensorflow.label.partition("==")[0]
        if tensorflow.installed:
            name = canonicalize_name(tensorflow.installed.metadata.name or "tensorflow")
        of_conda = None
        if prefix := _conda_prefix(resolution):
            target = target_of(wanted.python, wanted.selection.machine)
            of_conda = Stack.installed_in(environment_at(prefix), target, name)
        return partial(stack_of, resolution, name, of_conda)

    def _unexamined(self) -> Iterator[Unexamined]:
        """Yield each package that may be an extension, and that no installation will check."""
        beside_tensorflow: set[str] = set()
        for resolution in self._resolutions:
            if self._given or resolution.has_tensorflow:
                beside_tensorflow.update(resolution.versions)
        settled = set()
        for resolution in self._resolutions:
            for resolved in resolution.packages:
                package = resolved.package
                if str(package) in settled:
                    continue
                why = _why_unexamined(resolved, resolution)
                is_alone = not (self._is_included or package.name in beside_tensorflow)
                if not why and is_alone and resolved.survey.suspect:
                    settled.add(str(package))
                    why = self._without_tensorflow(resolved)
                if why:
                    settled.add(str(package))
                    sdist = resolved.link if resolved.is_built and resolved.survey.suspect else None
                    yield Unexamined(self._label, why, package.name, package.version, sdist)

    def _without_tensorflow(self, wheel: Resolved) -> NotExamined | None:
        """Return why a wheel with no TensorFlow is unexamined, or None if it needs none."""
        artifact = self._open(wheel)
        if artifact.unreadable or needs_tensorflow(map(LibraryInfo, artifact.libraries)):
            reason = "it is an extension, and no TensorFlow is installed with it"
            return NotExamined("package", reason, "add the one that it will run on, or give --tf")
        return None

    def _open(self, wheel: Resolved) -> Artifact:
        """Download a wheel, and open it as an artifact that has the dependency file's label."""
        package, link = wheel.package, wheel.link
        assert link
        pin = "" if link.path else f"{package.name}=={package.version}"
        with download(link, str(package)) as file:
            artifact = open_wheel(file, pin)
        return dataclasses.replace(artifact, label=self._label, link=link)


def _conda_prefix(resolution: Resolution) -> Path | None:
    """Unpack conda's packages, if they share a process with TensorFlow, and return the folder."""
    wanted = resolution.wanted
    if not (wanted.conda and resolution.has_tensorflow):
        return None
    from abicheck.inputs.conda_packages import unpacked

    files = wanted.conda
    if not any(file.is_tensorflow for file in files):  # then only what Python imports can matter
        files = [file for file in files if file.name == "python" or "py" in file.build]
    return unpacked(files, wanted.conda_channels, wanted.selection.machine)


def _wheels_of_tensorflow(resolution: Resolution) -> list[HostSource]:
    """Return a source for each wheel of TensorFlow in a resolution.

    It leaves out a wheel that only requires another, as `tensorflow` does `tensorflow-intel`.
    """
    by_name = {}
    for resolved in resolution.packages:
        if resolved.is_tensorflow:
            by_name[resolved.package.name] = resolved.to_read or resolved.link
    by_pin = {}
    for name, link in by_name.items():
        if link:
            by_pin[f"{name}=={link.version}"] = link
    with_files = []
    if len(by_pin) > 1:
        for pin, link in by_pin.items():
            if "tensorflow" in survey_file(link, pin).top_names:
                with_files.append(pin)
    return [LockedSource(pin, by_pin[pin]) for pin in with_files or by_pin]


def _suspect_wheels(resolution: Resolution) -> list[Resolved]:
    """Return the packages that are installed from a wheel, and may be extensions."""
    return [each for each in resolution.packages if each.survey.suspect and not each.is_built]


def _contains(larger: Resolution, smaller: Resolution) -> bool:
    """Whether checking `larger` shows all that checking `smaller` would."""
    has_same_tensorflow = larger.has_tensorflow == smaller.has_tensorflow
    has_all_files = smaller.files_that_matter <= larger.files_that_matter
    return (
        has_same_tensorflow
        and has_all_files
        and smaller.versions.items() <= larger.versions.items()
    )


def _why_unexamined(resolved: Resolved, resolution: Resolution) -> NotExamined | None:
    """Return why a package, or what it requires, cannot be examined. Return None if it can."""
    survey = resolved.survey
    wanted = resolution.wanted
    if resolved.unread:
        return NotExamined("package", resolved.unread, "let git reach it, or lock a wheel of it")
    if resolved.is_built and (survey.suspect or resolved.is_tensorflow):
        return _needs_building(resolved, wanted.selection)
    is_settled = not wanted.request or wanted.is_compiled or wanted.request.hashes
    wants_unread_extras = survey.has_unread_extras and wanted.has_extras_of_sources
    if (survey.requires is None or wants_unread_extras) and not is_settled:
        reason = "only running its build would tell which other packages it brings"
        remedy = "lock the project, as `uv pip compile` does, and check that"
        return NotExamined("package", reason, remedy)
    return None


def _needs_building(resolved: Resolved, selection: Selection) -> NotExamined:
    """Return the reason and the remedy for a package that would be built from its sources."""
    reason = f"it would be built from its sources for {selection}"
    if resolved.survey.suspect:
        reason += f", and {resolved.survey.suspect} there uses TensorFlow"
    if resolved.link:
        arguments = f"{resolved.package.name}=={resolved.package.version}"
    else:
        arguments = "--workspace ITS_FOLDER"
    remedy = f"build it with `abicheck rebuild {arguments}`, and install that wheel"
    return NotExamined("package", reason, remedy)
