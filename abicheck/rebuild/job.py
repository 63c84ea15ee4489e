"""The whole of `abicheck rebuild`: one build for each TensorFlow, and one report of them all."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from abicheck.compilers.compiler import CONFIGS
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError, require_known
from abicheck.inputs.find_wheel import parse_requirement
from abicheck.inputs.wheel import open_wheel, wheel_metadata
from abicheck.platforms.target import pythons_of
from abicheck.rebuild.backends.bazel.project import BazelProject
from abicheck.rebuild.backends.failure import NotBuilt
from abicheck.rebuild.installing import ways_to_install
from abicheck.rebuild.pipeline import BuildNotes, Pipeline
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources import release
from abicheck.rebuild.sources.find import SelfBuildingProject, find_project
from abicheck.rebuild.toolchain.sdk import same_release_for
from abicheck.results import Failure, Report
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate


class Job:
    """Builds one project, or mends one release, for each TensorFlow that was asked for."""

    def __init__(self, request: Request, session: Session, notes: BuildNotes | None = None) -> None:
        """Validate the request here, before bad input costs a download."""
        self._request, self._session = _with_release(request), session
        self._project = _validated_project(self._request)
        self._tensorflows = list(dict.fromkeys(session.config.tensorflow or [None]))
        self._notes = notes or BuildNotes()

    def dry_run(self) -> Iterator[str]:
        """Yield the build's command for each TensorFlow, without running it."""
        for argument in self._tensorflows:
            host = self._for_machine(Host(locate(argument, self._request.machine or "")))
            yield self.command_for(host)

    def command_for(self, host: Host) -> str:
        """Return the command that would build for a TensorFlow, from the likeliest sources."""
        if not self._request.release:
            return self._pipeline(self._request, host).dry_run()
        mendings = release.Mendings(self._request, host)
        for request in mendings:
            return self._pipeline(request, host).dry_run()
        raise AbicheckError(mendings.dead_end())

    def run(self) -> Report:
        """Build for each TensorFlow, and return the report. One's failure stops no other."""
        session = self._session
        taken_folders: set[str] = set()
        is_only_host = len(self._tensorflows) == 1
        for argument in self._tensorflows:
            host = session.host(argument, self._request.machine or "")
            if not host:
                continue
            try:
                host = self._for_machine(host)
                output = self._request.output
                if not is_only_host:
                    output /= _claim_folder_name(host, taken_folders)
                self.build(host, output)
            except AbicheckError as error:
                message = str(error) if is_only_host else f"{host}: {error}"
                session.errors.append(Failure(message, None, host.label, error.details))
        return report_of(session, self._notes)

    def build(self, host: Host, output: Path) -> None:
        """Build for one TensorFlow, and put the results into `output`.

        If a release's sdist does not build, go on to its repository.
        """
        if not self._request.release:
            self._pipeline(self._request, host).run(output)
            return
        mendings, failure = release.Mendings(self._request, host), None
        for request in mendings:
            if failure:
                request.announce(f"The sources before those did not build: {failure}")
            try:
                self._pipeline(request, host).run(output)
                return
            except NotBuilt as error:
                failure = error
        if not failure:
            raise AbicheckError(mendings.dead_end())
        sentences = [str(failure), mendings.dead_end(after_failed_build=True)]
        raise NotBuilt(". ".join(filter(None, sentences)), failure.details)

    def _for_machine(self, host: Host) -> Host:
        """Return the TensorFlow to build for: `host`, or its release on the requested machine.

        An environment of this machine stands for the same release on another.
        """
        machine = self._request.machine
        if not machine or machine == host.machine:
            return host
        twin = same_release_for(host, machine, "tensorflow")
        self._request.announce(f"Building for {twin} on {machine}.")
        return twin

    def _pipeline(self, request: Request, host: Host) -> Pipeline:
        """Return the pipeline for a TensorFlow, finding the project if that is still to do."""
        request = dataclasses.replace(request, python=_target_python(request, host))
        try:
            project = self._project or _find_and_check_project(request)
        except AbicheckError as error:
            raise NotBuilt(str(error)) from error
        return Pipeline(project, request, host, self._session, self._notes)


def report_of(session: Session, notes: BuildNotes) -> Report:
    """Return a session's report, with the builds' notes and how to install the new wheels."""
    report = session.report()
    summary = list(notes.summary)
    command = None
    fixes = ways_to_install(notes.wheels)
    for fix in fixes:
        advice = fix.advice[0].upper() + fix.advice[1:]
        if not fix.command:
            summary.append(advice)
        elif len(fixes) == 1:
            summary.append(f"{advice}:")
            command = fix.command
        else:
            summary.append(f"{advice}: {fix.command}")
    warnings = (*report.warnings, *dict.fromkeys(notes.warnings))
    return dataclasses.replace(report, warnings=warnings, summary=tuple(summary), fix=command)


def _with_release(request: Request) -> Request:
    """Return the request with a wheel or requirement to mend moved from `targets` to `release`."""
    first, *rest = request.targets or [""]
    workspace = Path(request.workspace or "")
    if not release.names_a_release(first, workspace):
        if request.repository:
            raise AbicheckError("--repository is for mending: name a wheel or a requirement too")
        return request
    if request.into:
        raise AbicheckError(f"{first} is the wheel to mend, so --into has no use")
    if request.workspace and request.repository:
        raise AbicheckError("--workspace and --repository both name the sources. Give one")
    for target in rest:
        if release.names_a_release(target, workspace):
            raise AbicheckError(f"{target}: mend one wheel at a time")
    return dataclasses.replace(request, release=first, targets=tuple(rest))


def _validated_project(request: Request) -> SelfBuildingProject | BazelProject | None:
    """Refuse bad input, and return the project unless its sources are yet to be found."""
    project = None
    if request.release and not request.workspace:
        require_known("config", request.config, CONFIGS)
    else:
        project = _find_and_check_project(request)
    for text in request.requires:
        if not parse_requirement(text):
            raise AbicheckError(f"--requires {text}: not a requirement like NAME<2.0")
    if request.output.exists() and not request.output.is_dir():
        raise AbicheckError(f"{request.output}: not a folder")
    if request.into:
        open_wheel(request.into)
    elif request.release and request.release.endswith(".whl"):
        open_wheel(Path(request.release))
    return project


def _find_and_check_project(request: Request) -> SelfBuildingProject | BazelProject:
    """Return the project to build. Refuse a config that neither abicheck nor it defines."""
    found = find_project(request)
    if isinstance(found, SelfBuildingProject):
        require_known("config", request.config, CONFIGS)
        return found
    project = BazelProject(found)
    if not project.defines_config(request.config):
        require_known("config", request.config, CONFIGS)
    return project


def _target_python(request: Request, host: Host) -> str | None:
    """Return the version of Python that the result is for, if a wheel decides that.

    A mended wheel is for TensorFlow's environment, and a copy for its original's Python.
    """
    if request.release and (host.python or not request.release.endswith(".whl")):
        return host.likely_python
    if not request.into:
        return None
    tagged = pythons_of(wheel_metadata(request.into).pythons)
    return tagged[0] if len(tagged) == 1 else None


def _claim_folder_name(host: Host, taken: set[str]) -> str:
    """Return an unused name for a TensorFlow's output folder, and add that name to `taken`.

    Two environments may have the same release.
    """
    name = f"{host.distribution}-{host.version}".replace("/", "_")
    while name in taken:
        name += "_"
    taken.add(name)
    return name
