"""Installs a wheel, loads its libraries, imports it, and runs its project's test."""

import json
import os
import posixpath
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path

from filelock import FileLock

from abicheck import cache
from abicheck.advice.destination import Destination
from abicheck.compilers.conda import NATIVE
from abicheck.db.dependency_limits import limits_for_tensorflow
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.environment import environment_at
from abicheck.inputs.wheel import install_location
from abicheck.platforms.target import pythons_of, spans
from abicheck.rebuild.backends.failure import BuildError, where_is
from abicheck.rebuild.backends.project import environment
from abicheck.rebuild.backends.project.python import BuildPython
from abicheck.rebuild.backends.project.shell import Shell
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.file_kinds import OF_DOCS, OF_TESTS, OF_TOOLS, is_code_of_package
from abicheck.rebuild.sources.python import keras
from abicheck.rebuild.trial.emulated import EmulatedPython
from abicheck.rebuild.trial.import_failure import ImportFailure
from abicheck.rebuild.trial.own_tests import Outcomes, Sources, run_tests
from abicheck.results import Failure, Result
from abicheck.tensorflow.host import Host
from abicheck.util import progress

_PROBE = Path(__file__).with_name("probe.py")
_NOT_THE_PACKAGE = {*OF_TESTS, *OF_DOCS, *OF_TOOLS, "setup", "conftest"}
_NOT_INSTALLABLE = re.compile(
    r"ERROR: (?:Cannot install|No matching distribution found for|Failed building wheel for) "
    r"(?P<requirement>(?P<name>[\w.-]+)\S*?),?\s"
)
_FROM_THE_LOADER = re.compile(r"undefined symbol|cannot open shared object|version `.*not found")


@dataclass
class TrialOutcome:
    """What came of installing a wheel, loading it and testing it."""

    errors: list[Failure] = field(default_factory=list)
    # The libraries may be sound all the same: the import failed, or no trial could be made.
    doubts: list[str] = field(default_factory=list)
    summary: str = ""
    tests: Outcomes | None = None  # the project's own, if they were asked for


class WheelTrial:
    """Tries one wheel with one TensorFlow, in an environment that is removed afterwards."""

    def __init__(
        self,
        wheel: Path,
        artifact: Artifact,
        host: Host,
        request: Request,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """`variables` are those that the user is told to set."""
        self._wheel, self._artifact, self._host, self._request = wheel, artifact, host, request
        self._variables = dict(variables or {})
        self._scratch = cache.keyed("builds", "wheel-trial", wheel.absolute())
        self._shell = Shell(self._scratch, self._scratch / "trial.log")
        self._files = set(artifact.other_files or ())
        self._files.update(library.location for library in artifact.libraries)

    def run(self, checked: Result, sources: Sources) -> TrialOutcome:
        """Install the wheel, load its libraries, import it, and run any tests asked for.

        Only the libraries that `checked` expects to load alone are tried alone.
        """
        extensions, libraries = [], []
        for library in checked.libraries:
            if library.uses_tensorflow and library.loads:
                location = install_location(library.path)
                extensions.append(location)
                if not library.loads_after:
                    libraries.append(location)
        modules = self._modules(extensions)
        try:
            with self._installed() as python:
                probed = self._probe(python, libraries, modules)
                outcome = self._judged(probed, python, modules)
                self._run_test_command(sources, outcome)
                if self._request.own_tests and not (outcome.errors or outcome.doubts):
                    try:
                        outcome.tests = self._own_tests(python, sources)
                    except AbicheckError as error:
                        outcome.errors.append(Failure(_briefly(error)))
        except AbicheckError as error:
            why = _briefly(error)
            untried = f"{self._wheel.name} could not be tried, which --no-test accepts: {why}"
            if self._request.test_command or self._request.own_tests:
                return TrialOutcome(errors=[Failure(untried)])
            return TrialOutcome(doubts=[untried])
        return outcome

    def run_own_tests(self, sources: Sources) -> Outcomes:
        """Install the wheel and run only its project's tests.

        Raises `AbicheckError` if none can be run.
        """
        with self._installed() as python:
            return self._own_tests(python, sources)

    @contextmanager
    def _installed(self) -> Iterator[BuildPython | EmulatedPython]:
        """Yield an environment with the wheel installed, and remove it afterwards."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        with FileLock(self._scratch / "lock"), progress.task(f"Trying {self._wheel.name}"):
            self._shell.clear_log()
            python = self._python()
            try:
                self._install(python)
                yield python
            finally:
                cache.remove(python.folder)
                cache.remove(self._scratch / "project")

    def _own_tests(self, python: BuildPython | EmulatedPython, sources: Sources) -> Outcomes:
        """Run the project's own tests in an environment that has the wheel."""
        options, metadata = self._request.own_tests, self._artifact.metadata
        if not (options and isinstance(python, BuildPython)):
            raise AbicheckError("its tests cannot be run for another machine. Give --test-command")
        on = f"{metadata.name} {metadata.version} with {self._host}"
        self._request.announce(f"Running its tests on {on}")
        # What the tests need must not move what TensorFlow and the package need.
        options = replace(options, requires=(*options.requires, *self._needs()[0]))
        return run_tests(self._wheel, on, sources, options, python, self._shell)

    def _needs(self) -> tuple[list[str], list[str]]:
        """Return what to install with its dependencies, and what without."""
        resolved, bare = Destination.of(self._host).wheel_needs(self._artifact.metadata.requires)
        if self._host.source.installed:
            return list(resolved), bare
        return [*resolved, *limits_for_tensorflow(self._host.version)], bare

    def _python(self) -> BuildPython | EmulatedPython:
        """Return an empty environment whose Python suits both the wheel and TensorFlow."""
        host, conda = self._host, self._request.conda
        tagged = pythons_of(self._artifact.metadata.pythons)
        if not host.has_python:
            raise AbicheckError(f"{host.label} has no Python")
        if not tagged:
            raise AbicheckError("its tags name no Python 3")
        if host.python and host.python not in tagged:
            raise AbicheckError(
                f"it is for Python {spans(tagged)}, and TensorFlow for {host.python}"
            )
        version = self._request.python if self._request.python in tagged else None
        is_own_usable = f"3.{sys.version_info.minor}" in tagged and host.machine == NATIVE
        if not version and not is_own_usable:
            version = host.likely_python if host.likely_python in tagged else tagged[0]
        if host.machine == NATIVE:
            return BuildPython(host, conda, self._shell, self._scratch, version)
        return EmulatedPython(host, conda, self._shell, self._scratch / "python", version or "")

    def _install(self, python: BuildPython | EmulatedPython) -> None:
        """Install TensorFlow, the wheel and its needs, as the line given to the user would."""
        cache.remove(python.folder)
        # Neither a source tree nor another environment may answer in the wheel's place.
        others = filterfalse(_is_in_an_environment, os.get_exec_path())
        own = {"PATH": os.pathsep.join([str(python.folder / "bin"), *others]), "PYTHONPATH": ""}
        self._shell.environment = environment.inherited() | python.environment() | own
        self._shell.environment.pop(keras.SWITCH, None)
        self._shell.environment |= self._variables
        python.provision()
        resolved, bare = self._needs()
        python.install(resolved)
        python.install(bare, "--no-deps")
        python.install([str(self._wheel.absolute())], "--no-deps", "--ignore-installed")
        if isinstance(python, BuildPython):
            python.add_scripts_of_copied_packages()

    def _modules(self, libraries: list[str]) -> list[str]:
        """Name what to import: the libraries' packages, or else all, and then their loaders."""
        packages = set()
        for path in self._files:
            if path.endswith("/__init__.py"):
                packages.add(posixpath.dirname(path))
        outermost, innermost = [], []
        for library in libraries:
            holders = [str(folder) for folder in Path(library).parents if str(folder) in packages]
            if holders:
                outermost.append(holders[-1])
                innermost.append(holders[0])
        chosen = [*outermost, *innermost] or self._top_level_modules(packages)
        chosen += self._modules_that_load(libraries)
        return [name.replace("/", ".") for name in dict.fromkeys(chosen)]

    def _modules_that_load(self, libraries: list[str]) -> list[str]:
        """Return the modules that name one of these libraries and load an op library."""
        stems = [posixpath.basename(library).partition(".")[0] for library in libraries]
        modules = []
        for path, text in self._artifact.python_sources().items():
            name = path.removesuffix(".py").removesuffix("/__init__")
            parts = name.split("/")
            is_own = is_code_of_package(path) and parts[0] not in _NOT_THE_PACKAGE
            is_importable = all(map(str.isidentifier, parts)) and parts[-1] != "__main__"
            is_loader = "load_op_library" in text and any(stem in text for stem in stems)
            if is_own and is_importable and is_loader:
                modules.append(name)
        return modules

    def _top_level_modules(self, packages: set[str]) -> list[str]:
        """Return the wheel's top-level packages and modules, less its tests, docs and tools."""
        names = []
        for path in (*packages, *self._files):
            if path in packages or path.endswith(".py"):
                name = path.removesuffix(".py")
                if name.isidentifier() and name not in _NOT_THE_PACKAGE:
                    names.append(name)
        return sorted(names)

    def _probe(
        self, python: BuildPython | EmulatedPython, libraries: list[str], modules: list[str]
    ) -> dict[str, list[str]]:
        """Load libraries and import modules. Map each to its error and frames, or to []."""
        plan, outcomes = self._scratch / "plan.json", self._scratch / "outcomes.json"
        paths = [os.path.normpath(python.site / path) for path in libraries]
        plan.write_text(json.dumps({"libraries": paths, "modules": modules}))
        # From -c, this package's folder is not on the path, where its names would hide others.
        self._shell.run([python.folder / "bin/python", "-c", _PROBE.read_text(), plan, outcomes])
        return dict(json.loads(outcomes.read_bytes()))

    def _judged(
        self,
        outcomes: dict[str, list[str]],
        python: BuildPython | EmulatedPython,
        modules: list[str],
    ) -> TrialOutcome:
        """Return the probe's outcomes as errors, a doubt about an import, or a line of success."""
        site = python.site
        sites = environment_at(python.folder).sites if isinstance(python, BuildPython) else [site]
        log, outcome = where_is(self._shell.log), TrialOutcome()
        failed = {}
        for name, lines in outcomes.items():
            if lines:
                failed[name] = [line.replace(f"{site}/", "") for line in lines]
        if not failed:
            outcome.summary = self._success_line(len(outcomes) - len(modules), modules)
            return outcome
        for path, lines in failed.items():
            if path not in modules:
                message = f"{os.path.relpath(path, site)} does not load: {lines[0]}. {log}"
                outcome.errors.append(Failure(message))
        if outcome.errors:
            return outcome
        for name in modules:
            if name in failed:
                outcome.doubts.append(f"{self._import_complaint(name, failed[name], sites)} {log}")
                break
        return outcome

    def _import_complaint(self, module: str, failure: list[str], sites: Sequence[Path]) -> str:
        """Say where and why an import failed, with advice if the fault is in Python code."""
        error, *frames = failure
        error = error.partition("\n")[0]
        own_frames = [frame for frame in frames if frame.rpartition(":")[0] in self._files]
        complaint = f"`import {module}` fails"
        if own_frames:
            complaint += f" at {own_frames[-1]}"
        complaint += f": {error.rstrip('.')}."
        if frames and not _FROM_THE_LOADER.search(error):
            in_python = ImportFailure(error, frames, self._artifact.python_sources(), sites)
            complaint += f" This is in its Python half. {in_python.advice(self._request.migrate)}."
        return complaint

    def _success_line(self, library_count: int, modules: list[str]) -> str:
        """Say which TensorFlow the wheel was tried with, and what worked."""
        done = []
        if library_count > 1:
            done.append(f"{library_count} libraries load")
        elif library_count:
            done.append("1 library loads")
        if modules:
            done.append(f"`import {modules[0]}` works")
        where = "" if self._host.machine == NATIVE else " under qemu"
        return f"Tried with {self._host}{where}: {' and '.join(done) or 'it installs'}"

    def _run_test_command(self, sources: Sources, outcome: TrialOutcome) -> None:
        """Run --test-command, if it was given, and record in `outcome` how it went.

        It runs in a copy of the project, less the packages that would hide those installed.
        """
        if not (command := self._request.test_command):
            return
        copy = self._scratch / "project"
        sources.tree.copy_into(copy, sources.rewrites, lambda path: True)
        for top in {path.partition("/")[0] for path in self._files} - {".."}:
            if top.removesuffix(".py") not in _NOT_THE_PACKAGE:
                cache.remove(copy / sources.own_folder / top)
        try:
            self._shell.run(["sh", "-c", command], str(copy / sources.own_folder))
        except BuildError as error:
            message = f"--test-command failed. {where_is(error.log)}"
            outcome.errors.append(Failure(message, details=tuple(error.output.splitlines()[-25:])))
        else:
            outcome.summary += ". Its test passes" if outcome.summary else "Its test passes"


def _briefly(error: AbicheckError) -> str:
    """Return an error in one line. For a failed command, that is its last detail and its log."""
    if not isinstance(error, BuildError):
        return str(error)
    if not error.details:
        return where_is(error.log)
    if found := _NOT_INSTALLABLE.search(error.output):
        advice = f"Choose a version that can: add --requires {found['name']}==VERSION"
        return f"{found['requirement']} cannot be installed. {advice}. {where_is(error.log)}"
    last_detail = error.details[-1].strip().rstrip(".")
    return f"{last_detail}. {where_is(error.log)}"


def _is_in_an_environment(programs: str) -> bool:
    """Whether a folder on PATH is the `bin` of a virtual environment."""
    return os.path.exists(Path(programs).parent / "pyvenv.cfg")
