"""For one TensorFlow: build, package, publish, check what came out, and try it."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abicheck import cache
from abicheck.binary.formats import read_binary
from abicheck.engine.checker import Checker
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact, Metadata
from abicheck.inputs.files import add_files
from abicheck.inputs.wheel import open_wheel
from abicheck.loader.glibc import manylinux
from abicheck.rebuild.backends import Backend, BuildOutput
from abicheck.rebuild.backends.bazel.build import BazelBackend
from abicheck.rebuild.backends.bazel.project import BazelProject
from abicheck.rebuild.backends.failure import BuildError, NotBuilt
from abicheck.rebuild.backends.next_steps import with_next_steps
from abicheck.rebuild.backends.project import packing
from abicheck.rebuild.backends.project.build import ProjectBackend
from abicheck.rebuild.installing import NewWheel
from abicheck.rebuild.obstacles import Obstacles
from abicheck.rebuild.packaging.bundle import Bundler
from abicheck.rebuild.packaging.package import OutputPackage
from abicheck.rebuild.packaging.publish import publish
from abicheck.rebuild.published import made_for
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources import migrate
from abicheck.rebuild.sources.find import SelfBuildingProject
from abicheck.rebuild.sources.python import PythonMending, keras
from abicheck.rebuild.sources.tree import write_text
from abicheck.rebuild.trial.own_tests import Sources
from abicheck.rebuild.trial.proof import Proof, published_outcomes
from abicheck.rebuild.trial.wheel_trial import WheelTrial
from abicheck.results import Failure, Result
from abicheck.tensorflow.host import Host


@dataclasses.dataclass
class BuildNotes:
    """What the report says after its results."""

    warnings: list[str] = dataclasses.field(default_factory=list)
    summary: list[str] = dataclasses.field(default_factory=list)
    wheels: list[NewWheel] = dataclasses.field(default_factory=list)  # that are worth installing


class Pipeline:
    """The stages of a rebuild, for one project and one TensorFlow."""

    def __init__(
        self,
        project: SelfBuildingProject | BazelProject,
        request: Request,
        host: Host,
        session: Session,
        notes: BuildNotes,
    ) -> None:
        self._project, self._request, self._host = project, request, host
        self._session, self._notes = session, notes
        self._glibc_minor = manylinux.glibc_minor([f"{request.config}_{host.machine}"]) or 0
        self._made_for = made_for(request.into, host) if request.release else None
        self._python = PythonMending(host, self._made_for.version if self._made_for else "")
        self._migrated: dict[Path, str] = {}
        if request.migrate:
            self._migrated = migrate.all_migrated(project.tree, self._python)
        self._backend: Backend
        if isinstance(project, SelfBuildingProject):
            self._backend = ProjectBackend(project, host, request, self._migrated)
        else:
            self._backend = BazelBackend(project, host, request, self._migrated)

    def dry_run(self) -> str:
        """Return the build's command, without running it."""
        return self._backend.dry_run()

    def run(self, output: Path) -> None:
        """Build, put the results into `output`, and record their checks in the session."""
        if self._request.release:
            for sentence in Obstacles(self._project.tree, self._migrated, self._host).sentences():
                self._request.announce(f"In the way: {sentence}.")
        with _stage() as stage:
            built = self._build(stage)
            try:
                passes = self._deliver(built, stage, output)
            except AbicheckError:
                self._record_failures(*built.failures)
                raise
        if passes and self._request.release:
            # A library that did not build is no loss if the published one fits this TensorFlow.
            for failure in built.failures:
                warning = f"kept as published, since it fits, and {failure.message}"
                self._notes.warnings.append(warning)
        else:
            self._record_failures(*built.failures)

    def _build(self, stage: Path) -> BuildOutput:
        """Run the backend in `stage`, and pack a Bazel workspace's wheel if one is needed."""
        tree = self._project.tree
        try:
            built = self._backend.build(stage / "built")
        except BuildError as error:
            raise with_next_steps(error, self._request, tree, self._host) from error
        except AbicheckError as error:
            raise NotBuilt(str(error), error.details) from error
        is_workspace = isinstance(self._project, BazelProject) and not self._project.loose
        if is_workspace and packing.needs_a_wheel(self._request):
            wheels = stage / "packed"
            packing.add_wheel(built, tree, self._host, self._request, self._migrated, wheels)
        return built

    def _deliver(self, built: BuildOutput, stage: Path, output: Path) -> bool:
        """Package, publish and check a build's files. Return whether every wheel passes."""
        request, tree, notes = self._request, self._project.tree, self._notes
        package, bundler = self._package(built, stage)
        if request.into and any(
            _is_same_file(output / name, request.into) for name in package.files
        ):
            raise AbicheckError(
                f"{request.into}: the new wheel would replace it. Choose another --output"
            )
        glibc_minor = self._glibc_minor_to_check(bundler)
        places = publish(package.files, output)
        notes.warnings += [*built.warnings, *package.warnings]
        for name, place in places.items():
            if "/licenses/" not in name:
                notes.summary.append(f"Wrote {place}")
        if request.patch_name in places and not tree.root.is_relative_to(cache.cache_dir()):
            notes.summary.append(
                f"To keep the changes, run `git apply` with that patch in {tree.root}"
            )

        results = []
        for name, provenance in package.wheels.items():
            results.append(self._check_wheel(places[name], provenance))
        if package.loose:
            self._check_loose({name: places[name] for name in package.loose}, output, glibc_minor)
        if (request.test_command or request.own_tests) and not package.wheels:
            option = "--test-command" if request.test_command else "--run-tests"
            raise AbicheckError(f"{option} needs a wheel to install, and the build made none")
        return all(result and result.passes() for result in results)

    def _package(self, built: BuildOutput, stage: Path) -> tuple[OutputPackage, Bundler]:
        """Return a build's files as they will be published, and the bundler that was used."""
        request, host, suppressions = self._request, self._host, self._session.suppressions
        policy = manylinux.policy(self._glibc_minor, host.machine)
        is_external = suppressions.external_library
        bundler = Bundler(built.library_folders, policy, is_external, host, request.conda, stage)
        package = OutputPackage(request, self._python, bundler, self._glibc_minor, stage)
        package.add(built.files, built.retag, suppressions)
        if changed := self._migrated | built.regenerated:
            write_text(stage / request.patch_name, migrate.patch(self._project.tree, changed))
            package.files[request.patch_name] = stage / request.patch_name
        return package, bundler

    def _glibc_minor_to_check(self, bundler: Bundler) -> int:
        """Return the glibc minor version to check against, and warn if bundling raises it.

        A bundled library was built by others, and may ask for more than the config allows.
        """
        newer, machine = defaultdict(list), self._host.machine
        for file in sorted(set(bundler.originals.values())):
            needs = (need.version for need in read_binary(file).symbols.version_needs)
            policy = manylinux.oldest_policy(needs, machine)
            if policy and policy.glibc_minor > self._glibc_minor:
                newer[policy.glibc_minor].append(file.name)
        if not newer:
            return self._glibc_minor
        newest = max(newer)
        self._notes.warnings.append(
            f"the result needs {manylinux.policy(newest, machine).name}, "
            f"since it bundles {', '.join(newer[newest])}"
        )
        return self._glibc_minor if self._session.config.strict else newest

    def _check_loose(self, libraries: dict[str, Path], output: Path, glibc_minor: int) -> None:
        """Check the libraries that are in no wheel, as one artifact."""
        machine = self._host.machine
        tag = f"{manylinux.policy(glibc_minor, machine).name}_{machine}"
        artifact = Artifact(str(output), Metadata(platforms=(tag,) if glibc_minor else ()))
        artifact.is_just_built = True
        add_files(artifact, ((name, str(path)) for name, path in libraries.items()))
        self._session.judge(Checker(artifact, self._session.suppressions), self._host)

    def _check_wheel(self, wheel: Path, provenance: int) -> Result | None:
        """Check a new wheel and try it, and note it for installing if it works.

        `provenance` is the set of builds that its original can have been built for.
        """
        host, request, notes = self._host, self._request, self._notes
        artifact = dataclasses.replace(open_wheel(wheel), provenance=provenance, is_just_built=True)
        result = self._session.judge(Checker(artifact, self._session.suppressions), host)
        if not result or result.verdict == "incompatible":
            if request.test_command:
                notes.warnings.append(f"--test-command was not run: {wheel.name} fails its check")
            return result
        variables = {}
        if keras.has_notice(artifact.python_sources()):
            variables[keras.SWITCH] = "1"
        if request.test and not self._try_wheel(wheel, artifact, result, variables):
            return result
        if variables:
            notes.summary.append(f"{result.name} is written for Keras 2: run with {keras.SWITCH}=1")
        if host.has_python:
            notes.wheels.append(NewWheel(wheel, artifact.metadata, host))
        return result

    def _try_wheel(
        self, wheel: Path, artifact: Artifact, result: Result, variables: dict[str, str]
    ) -> bool:
        """Install a wheel and import it, and run any tests. Return whether it works at all."""
        request, notes, project = self._request, self._notes, self._project
        folder = project.folder if isinstance(project, SelfBuildingProject) else Path()
        sources = Sources(project.tree, folder, self._migrated)
        outcome = WheelTrial(wheel, artifact, self._host, request, variables).run(result, sources)
        if outcome.summary:
            notes.summary.append(outcome.summary)
        # The point of mending is a package that works, and tests that did not run prove nothing.
        if request.release or request.own_tests:
            outcome.errors += map(Failure, outcome.doubts)
        else:
            notes.warnings += outcome.doubts
        self._record_failures(*outcome.errors)
        if outcome.tests:
            before = published_outcomes(request, self._made_for, sources)
            proof = Proof(outcome.tests, before, wheel.with_suffix(".tests.txt"))
            proof.write()
            notes.summary += proof.summary()
            self._record_failures(*proof.failures())
        return not outcome.errors

    def _record_failures(self, *failures: Failure) -> None:
        """Add failures to the session's errors, labelled with this TensorFlow."""
        for failure in failures:
            self._session.errors.append(dataclasses.replace(failure, tensorflow=self._host.label))


@contextmanager
def _stage() -> Iterator[Path]:
    """Make a folder for a build's results, in the cache because the temporary one may be small."""
    folder = cache.keyed("builds", "stage", os.urandom(8).hex())
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        cache.remove(folder)


def _is_same_file(one: Path, other: Path) -> bool:
    return one.exists() and one.samefile(other)
