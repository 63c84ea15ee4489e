"""The whole of `abicheck rebuild`: build, package, then check what came out."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from abicheck import cache
from abicheck.binary.formats import read_binary
from abicheck.compilers.compiler import Compiler
from abicheck.engine.checker import Checker
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact, Metadata
from abicheck.inputs.files import add_files
from abicheck.inputs.wheel import open_wheel
from abicheck.platforms import manylinux
from abicheck.rebuild.backends import Backend, BuildOutput
from abicheck.rebuild.backends.bazel import build as bazel
from abicheck.rebuild.backends.bazel.project import BazelProject
from abicheck.rebuild.backends.project import build as own
from abicheck.rebuild.packaging.bundle import Bundler
from abicheck.rebuild.packaging.package import OutputPackage
from abicheck.rebuild.packaging.publish import publish
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources import migrate
from abicheck.rebuild.sources.find import SelfBuildingProject, find_project
from abicheck.rebuild.sources.tree import Rewrites, write_text
from abicheck.results import Failure, Report
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate

_PATCH = "migrate.patch"


class Job:
    def __init__(self, request: Request, session: Session) -> None:
        """Bad input is refused here, before it costs a download."""
        self._request, self._session = request, session
        found = find_project(request)
        self._project = found if isinstance(found, SelfBuildingProject) else BazelProject(found)
        if isinstance(self._project, SelfBuildingProject) or not self._project.defines_config(
            request.config
        ):
            Compiler(request.config)
        if request.output.exists() and not request.output.is_dir():
            raise AbicheckError(f"{request.output}: not a folder")
        if request.into:
            open_wheel(request.into)
        self._tensorflows = list(dict.fromkeys(session.config.tensorflow or [None]))
        self._glibc_minor = manylinux.glibc_minor([f"{request.config}_x86_64"]) or 0
        self._warnings: list[str] = []
        self._summary: list[str] = []

    def dry_run(self) -> Iterator[str]:
        for host in (Host(locate(text)) for text in self._tensorflows):
            yield self._backend(host, self._migrated(host)).dry_run()

    def run(self) -> Report:
        session, taken = self._session, set[str]()
        is_one = len(self._tensorflows) == 1
        for host in filter(None, map(session.host, self._tensorflows)):
            try:
                self._build(host, self._request.output / ("" if is_one else _folder(host, taken)))
            except AbicheckError as error:
                message = str(error) if is_one else f"{host}: {error}"
                session.errors.append(Failure(message, None, host.label, error.details))
        report = session.report()
        warnings = (*report.warnings, *dict.fromkeys(self._warnings))
        return dataclasses.replace(report, warnings=warnings, summary=tuple(self._summary))

    def _migrated(self, host: Host) -> Rewrites:
        return migrate.migrated(self._project.tree, host) if self._request.migrate else {}

    def _backend(self, host: Host, migrated: Rewrites) -> Backend:
        if isinstance(self._project, SelfBuildingProject):
            return own.ProjectBackend(self._project, host, self._request, migrated)
        return bazel.BazelBackend(self._project, host, self._request, migrated)

    def _build(self, host: Host, output: Path) -> None:
        request, tree, migrated = self._request, self._project.tree, self._migrated(host)
        backend = self._backend(host, migrated)
        with _stage() as stage:
            built = backend.build(stage / "built")
            self._session.errors += [
                dataclasses.replace(each, tensorflow=host.label) for each in built.failures
            ]
            package, bundler = self._package(built, host, stage)
            if migrated:
                write_text(stage / _PATCH, migrate.patch(tree, migrated))
                package.files[_PATCH] = stage / _PATCH
            if request.into and any(_is_same(output / n, request.into) for n in package.files):
                raise AbicheckError(
                    f"{request.into}: the new wheel would replace it. Choose another --output"
                )
            glibc_minor = self._oldest_system(bundler)
            places = publish(package.files, output)
        self._warnings += [*built.warnings, *package.warnings]
        self._summary += [f"Wrote {path}" for path in places.values()]
        if migrated:
            self._summary.append(f"To keep the renames, run `patch -p1` with it in {tree.root}")
        for artifact in self._artifacts(package, places, output, glibc_minor):
            self._session.judge(Checker(artifact, self._session.suppressions), host)

    def _package(
        self, built: BuildOutput, host: Host, stage: Path
    ) -> tuple[OutputPackage, Bundler]:
        request, suppressions = self._request, self._session.suppressions
        policy = manylinux.policy(self._glibc_minor, "x86_64")
        is_external = suppressions.external_library
        bundler = Bundler(built.library_folders, policy, is_external, host, request.conda, stage)
        package = OutputPackage(bundler, self._glibc_minor, stage)
        package.add_libraries({n: f for n, f in built.files.items() if f.suffix != ".whl"})
        for name, file in built.files.items():
            if file.suffix == ".whl":
                package.add_wheel(name, file, built.retag)
        if request.into:
            package.add_into(request.into, host, suppressions, request.allow_loss)
        return package, bundler

    def _oldest_system(self, bundler: Bundler) -> int:
        """A bundled library was built by others, and may ask for more than the config allows."""
        newer = defaultdict(list)
        for name, file in sorted(bundler.bundled.items()):
            needs = (need.version for need in read_binary(file).symbols.version_needs)
            policy = manylinux.oldest_policy(needs, "x86_64")
            if policy and policy.glibc_minor > self._glibc_minor:
                newer[policy.glibc_minor].append(name)
        if not newer:
            return self._glibc_minor
        self._warnings.append(
            f"the result needs {manylinux.policy(max(newer), 'x86_64').name}, "
            f"since it bundles {', '.join(newer[max(newer)])}"
        )
        return self._glibc_minor if self._session.config.strict else max(newer)

    def _artifacts(
        self, package: OutputPackage, places: dict[str, Path], output: Path, glibc_minor: int
    ) -> Sequence[Artifact]:
        artifacts = [
            dataclasses.replace(open_wheel(places[name]), provenance=provenance)
            for name, provenance in package.wheels.items()
        ]
        if package.loose:
            name = manylinux.policy(glibc_minor, "x86_64").name
            platforms = (f"{name}_x86_64",) if glibc_minor else ()
            artifacts.append(Artifact(str(output), Metadata(platforms=platforms)))
            add_files(artifacts[-1], ((name, str(places[name])) for name in package.loose))
        return artifacts


@contextmanager
def _stage() -> Iterator[Path]:
    """Make a folder for a build's results, in the cache because the temporary one may be small."""
    folder = cache.keyed("builds", "stage", os.urandom(8).hex())
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        cache.remove(folder)


def _folder(host: Host, taken: set[str]) -> str:
    """Two environments may have the same release."""
    name = f"{host.distribution}-{host.version}".replace("/", "_")
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _is_same(one: Path, other: Path) -> bool:
    return one.exists() and one.samefile(other)
