"""Mends every extension of a dependency file or an environment that has no working release."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from abicheck.advice import choice
from abicheck.advice.for_library import install
from abicheck.engine.installations import extensions
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.environment import is_environment
from abicheck.inputs.links import WheelLink
from abicheck.inputs.listing import listing
from abicheck.inputs.locks import is_usual_path, may_be_dependency_file
from abicheck.inputs.origin import rebuild_arguments
from abicheck.outcomes import format_fixes
from abicheck.rebuild.job import Job, report_of
from abicheck.rebuild.pipeline import BuildNotes
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources import loose, sdist
from abicheck.rebuild.sources.file_kinds import HEADERS
from abicheck.results import Failure, Report
from abicheck.sources.items import Installation, Item, Project, Unexamined
from abicheck.sources.places import Place
from abicheck.tensorflow.host import Host

_BUILD_INPUT_SUFFIXES = (".whl", *sdist.SUFFIXES, *loose.SOURCES, *HEADERS)


def names_a_project(request: Request) -> bool:
    """Whether the one argument is a dependency file or an environment."""
    if len(request.targets) != 1 or request.workspace or request.command:
        return False
    path = Path(request.targets[0])
    if path.is_dir():
        return is_environment(path)
    if not path.exists():  # a lock's name is no target, so say that the file is missing
        return is_usual_path(path.name)
    if not path.is_file() or path.name.endswith(_BUILD_INPUT_SUFFIXES):
        return False
    return may_be_dependency_file(path)


class WholeProject:
    """Runs a `Job` for each extension of a project that needs mending."""

    def __init__(self, request: Request, session: Session, tensorflows: tuple[str, ...]) -> None:
        """`tensorflows` has the one to mend for, if that is not the project's own."""
        if request.into or request.repository or len(tensorflows) > 1:
            raise AbicheckError(
                f"{request.targets[0]}: each of its extensions is found and mended by itself, for "
                "one TensorFlow. Leave out --into and --repository, and give --tf once at most"
            )
        self._request, self._session, self._notes = request, session, BuildNotes()
        self._place = Place(request.targets[0], tensorflows, python=request.python)
        self._listed: dict[str, list[WheelLink]] = {}  # the index's files, by project

    def dry_run(self) -> Iterator[str]:
        """Yield the build's command for each extension, without running it."""
        for host, _, job in self._jobs():
            yield job.command_for(host)
        if self._session.errors:
            raise AbicheckError(". ".join(error.message for error in self._session.errors))

    def run(self) -> Report:
        """Mend each extension that needs it, and return one report of them all."""
        jobs = list(self._jobs())
        for host, release, job in jobs:
            try:
                job.build(host, self._request.output)
            except AbicheckError as error:  # the others are mended all the same
                self._session.errors.append(
                    Failure(f"{release}: {error}", release, host.label, error.details)
                )
        if not (jobs or self._notes.summary or self._session.errors):
            self._notes.summary.append(f"No extension in {self._place.label} needs mending.")
        return report_of(self._session, self._notes)

    def _jobs(self) -> Iterator[tuple[Host, str, Job]]:
        """Yield the TensorFlow, the wheel or pin, and the job for each release to mend."""
        items = list(_flattened(self._place.collect()))
        self._session.errors += [item for item in items if isinstance(item, Failure)]
        self._session.has_seen_tensorflow = True
        installations = [item for item in items if isinstance(item, Installation)]
        if not installations:
            if not self._session.errors:
                raise AbicheckError(f"{self._place.label} has no TensorFlow. Name one with --tf")
            return
        releases = self._releases_to_mend(self._for_one_python(installations), items)
        for (host, release), name in releases.items():
            request = replace(self._request, targets=(release,), patch_name=f"{name}.patch")
            yield host, release, Job(request, self._session, self._notes)

    def _releases_to_mend(
        self, installations: list[Installation], items: list[Item]
    ) -> dict[tuple[Host, str], str]:
        """Map each TensorFlow, with a wheel or pin to mend for it, to the package's name."""
        hosts: dict[str, Host] = {}
        releases: dict[tuple[Host, str], str] = {}
        for installation in installations:
            tensorflow = installation.tensorflow
            host = hosts.setdefault(tensorflow.label, Host(tensorflow, installation.lock))
            for artifact in self._without_a_release(installation, host):
                if release := self._release_of(artifact, host):
                    releases[host, release] = artifact.metadata.name
            for item in items:
                if isinstance(item, Unexamined) and (pin := self._pin_of_sdist(item, host)):
                    releases[host, pin] = item.name
        return releases

    def _release_of(self, artifact: Artifact, host: Host) -> str:
        """Return the wheel or the pin that an extension came from, or else record a failure."""
        arguments = rebuild_arguments(artifact, "")
        if artifact.link and not artifact.link.path and not self._is_on_index(artifact.link, host):
            arguments = []
        if len(arguments) == 1:
            return arguments[0]
        command = shlex.join(["abicheck", "rebuild", *(arguments or ["--workspace", "ITS_FOLDER"])])
        name = artifact.metadata.name
        self._fail(f"{name} is not from the package index, so mend it alone: {command} --migrate")
        return ""

    def _pin_of_sdist(self, item: Unexamined, host: Host) -> str:
        """Return the pin of a package that the index has as an sdist, or else record a failure."""
        if item.sdist and self._is_on_index(item.sdist, host):
            return f"{item.name}=={item.version}"
        self._fail(": ".join([item.name or item.location, item.why.reason, item.why.remedy]))
        return ""

    def _is_on_index(self, link: WheelLink, host: Host) -> bool:
        """Whether the package index lists this very file.

        The name of a package from elsewhere may be a stranger's there, whose build must not run.
        """
        if link.project not in self._listed:
            self._listed[link.project] = []
            with self._session.attempt(link.project):
                listed = listing(link.project, host.index_settings())
                self._listed[link.project] = [*listed.links, *listed.sdists]
        for other in self._listed[link.project]:
            if other.url == link.url or (link.sha256 and other.sha256 == link.sha256):
                return True
        return False

    def _fail(self, message: str) -> None:
        """Record a failure, once for all the ways to install the project."""
        if Failure(message) not in self._session.errors:
            self._session.errors.append(Failure(message))

    def _for_one_python(self, installations: list[Installation]) -> list[Installation]:
        """Return the installations for a single Python: the running one, or else the last.

        A wheel is for one Python, and a lock may allow several.
        """
        pythons: list[str] = []
        for installation in installations:
            pythons += installation.pythons
        if len(set(pythons)) < 2:
            return installations
        own = f"3.{sys.version_info.minor}"
        python = own if own in pythons else pythons[-1]
        self._request.announce(f"Mending for Python {python}. --python chooses another.")
        items = _flattened(replace(self._place, python=python).collect())
        return [item for item in items if isinstance(item, Installation)]

    def _without_a_release(self, installation: Installation, host: Host) -> Iterator[Artifact]:
        """Yield the extensions that fail, less those that another release would mend."""
        session = Session(self._session.config)  # whose results are not the report's
        for checker, context in extensions(
            session, installation.packages, host, installation.versions
        ):
            result, metadata = session.judge(checker, context), context.artifact.metadata
            if not result or result.passes():
                continue
            if not metadata.version:
                advice = "run `abicheck rebuild` in the folder of its sources"
                session.errors.append(Failure(f"{result.name} is of no package, so {advice}"))
                continue
            release = choice.extension_for(metadata.name, host, other_than=metadata.version)
            if release:
                advice = f"{release} is made for {host}, and needs no mending"
                fix = install(host, advice, None, release)
                self._notes.summary.append(format_fixes([fix]))
            else:
                yield context.artifact
        self._session.errors += session.errors


def _flattened(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, with each project replaced by the items in it."""
    for item in items:
        if isinstance(item, Project):
            yield from item.items
        else:
            yield item
