"""Decides what a build's files become: loose libraries, wheels, or parts of an older wheel."""

import tempfile
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from abicheck.analysis import loading
from abicheck.analysis.context import CheckContext
from abicheck.analysis.releases import unstamped_built_for
from abicheck.binary.formats import read_binary
from abicheck.db.python_renames import FIRST_WITH_KERAS_3
from abicheck.engine.checker import Checker
from abicheck.engine.suppression import Suppressions
from abicheck.errors import AbicheckError
from abicheck.inputs.archive import Archive
from abicheck.inputs.artifact import Artifact, Library
from abicheck.inputs.wheel import install_location, open_wheel, wheel_metadata
from abicheck.library.info import LibraryInfo
from abicheck.loader.python_api import is_python_api
from abicheck.platforms.target import pythons_of
from abicheck.rebuild.packaging.bundle import Bundler, orphans
from abicheck.rebuild.packaging.licenses import licenses_for
from abicheck.rebuild.packaging.losses import gpu_variants, losses
from abicheck.rebuild.packaging.metadata import MetadataChanges, local_version, requirement_for
from abicheck.rebuild.packaging.namesakes import namesakes
from abicheck.rebuild.packaging.python_suffix import PYTHON_SUFFIX, plain_names
from abicheck.rebuild.packaging.repack import WheelChanges, python_members, repack
from abicheck.rebuild.packaging.requirements import keras_2_for, loosened, names_keras_2
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.python import PythonMending, keras
from abicheck.tensorflow.declared_range import declared_range

_LOOSE_HOME = "bundled.libs"


class OutputPackage:
    """The files that a rebuild will publish, gathered from what was built."""

    def __init__(
        self,
        request: Request,
        python: PythonMending,
        bundler: Bundler,
        glibc_minor: int,
        stage: Path,
    ) -> None:
        self._python = python
        self._request, self._host, self._bundler = request, python.host, bundler
        self._glibc_minor, self._stage = glibc_minor, stage
        self.files: dict[str, Path] = {}  # by their path in the output folder
        self.loose: list[str] = []  # the libraries that no wheel has
        # Each with the builds of TensorFlow that the libraries kept in it may be for
        self.wheels: dict[str, int] = {}
        self.warnings: list[str] = []

    def add(self, built: Mapping[str, Path], retag: bool, suppressions: Suppressions) -> None:
        """Add a build's wheels and libraries, bundled and repacked as the request asks.

        `retag` is for wheels whose tags are the build's guess.
        """
        request = self._request
        wheels, loose = {}, {}
        for name, file in built.items():
            if file.suffix == ".whl":
                wheels[name] = file
            else:
                loose[name] = file
        inside = {}  # each wheel's libraries
        libraries = dict(loose)
        for name, file in wheels.items():
            inside[name] = self._libraries_in(file, must_have_one=retag)
            libraries |= inside[name]
        if request.release:
            self._add_mended(wheels, inside, libraries, suppressions)
            return
        for name, file in wheels.items():
            if retag or request.local_version or request.migrate:
                file = self._repacked(file, inside[name], is_mended=False)
                name = file.name
            self._add_wheel(name, file, 0)
        packed: set[str] = set()
        if request.into:
            packed = self._add_into(libraries, loose, suppressions)
        self._add_loose(loose, packed)

    def _add_mended(
        self,
        wheels: Mapping[str, Path],
        inside: Mapping[str, Mapping[str, Path]],
        libraries: Mapping[str, Path],
        suppressions: Suppressions,
    ) -> None:
        """Add a release's mended wheel: the built one, or the original with new libraries.

        A wheel that was built whole is best: its generated code suits this TensorFlow too.
        """
        old, new = self._old_and_new_extensions(inside.values())
        is_whole = not old.keys() - new.keys() - self._useless_gpu_variants(old, new)
        if wheels and is_whole:
            self._refuse_losses(old, new)
            for name, file in wheels.items():
                file = self._repacked(file, inside[name], is_mended=True)
                self._add_wheel(file.name, file, 0)
        elif self._request.into:
            loose = set(libraries).difference(*inside.values())
            self._add_into(libraries, sorted(loose), suppressions)
        else:
            raise AbicheckError(
                f"{self._request.release}: the index has no Linux wheel of it to mend, and its "
                "sources make none. Build them with --workspace alone, for the libraries"
            )

    @cached_property
    def _original(self) -> Artifact:
        """The wheel that is mended or copied, or an empty one."""
        return open_wheel(self._request.into) if self._request.into else Artifact("")

    def _add_loose(self, libraries: Mapping[str, Path], packed: set[str]) -> None:
        """Add libraries outside any wheel, with what they need bundled.

        Those that are `packed` into a wheel are checked there.
        """
        complete = self._bundler.complete(libraries, (), _LOOSE_HOME)
        self.files |= complete | self._licenses(complete, f"{_LOOSE_HOME}/licenses")
        self.loose = []
        if libraries.keys() - packed:
            self.loose = [name for name in complete if name not in packed]

    def _libraries_in(self, wheel: Path, must_have_one: bool) -> dict[str, Path]:
        """Unpack a wheel's libraries, and return their files by their path in the wheel."""
        artifact, archive = open_wheel(wheel), Archive(wheel)
        libraries = {}
        with archive.zip:
            for library in artifact.libraries:
                file = self._new_scratch_folder() / "library"
                file.write_bytes(archive.unpack(library.path))
                libraries[library.path] = file
        if must_have_one and not libraries:
            raise AbicheckError(f"{wheel.name}: the build put no library into its wheel")
        return libraries

    def _old_and_new_extensions(
        self, built: Iterable[Mapping[str, Path]]
    ) -> tuple[dict[str, LibraryInfo], dict[str, LibraryInfo]]:
        """Return the original's extensions and the built wheels' libraries, by comparable paths."""
        new = {}
        for libraries in built:
            for path, file in libraries.items():
                new[PYTHON_SUFFIX.sub("", path)] = file
        old = {}
        for path, info in _infos(self._original.libraries).items():
            if info.uses_tensorflow:
                old[PYTHON_SUFFIX.sub("", path)] = info
        return old, _built_infos(new)

    def _add_into(
        self, libraries: Mapping[str, Path], loose: Iterable[str], suppressions: Suppressions
    ) -> set[str]:
        """Add a copy of the original with these libraries, and name those that found a place."""
        assert self._request.into
        original = self._original
        before = Checker(original, suppressions).context(self._host)
        matched = namesakes(libraries, original)
        chosen = {member: libraries[name] for member, name in matched.items()}
        old, new = _infos(original.libraries), _built_infos(chosen)
        self._refuse_losses(old, new)
        useless = self._useless_gpu_variants(old, new)
        for path in sorted(useless):
            self.warnings.append(f"{path} is left out: it adds only GPU kernels, which cannot run")
        repacked = partial(self._repacked, self._request.into, without=useless)
        wheel = repacked(chosen, is_mended=True)
        if self._request.release:
            after = Checker(open_wheel(wheel), suppressions).context(self._host)
            worse = (_paths_that_load(before) - _paths_that_load(after)) & chosen.keys()
            if worse:
                for path in worse:
                    self.warnings.append(f"kept as published: {path} does not load once rebuilt")
                sound = {path: file for path, file in chosen.items() if path not in worse}
                wheel = repacked(sound, is_mended=True)
        self._add_wheel(wheel.name, wheel, unstamped_built_for(before).builds)
        placed = set(matched.values())
        for name in loose:
            if name not in placed:
                warning = f"{name} is not in the new wheel: the old one has no such file"
                self.warnings.append(warning)
        return placed

    @property
    def _needs_no_gpu(self) -> bool:
        """Whether a release is being mended for a TensorFlow without CUDA.

        A mended wheel is for one TensorFlow, so GPU code that it cannot run is no loss.
        """
        return bool(self._request.release) and self._host.profile.accelerator != "cuda"

    def _useless_gpu_variants(
        self, old: Mapping[str, LibraryInfo], new: Mapping[str, LibraryInfo]
    ) -> set[str]:
        """Return the paths of old libraries that add only GPU kernels, if none can be run."""
        return gpu_variants(old, new) if self._needs_no_gpu else set()

    def _refuse_losses(
        self, old: Mapping[str, LibraryInfo], new: Mapping[str, LibraryInfo]
    ) -> None:
        """Raise if the new libraries lack ops or kernels of the old. With --allow-loss, warn."""
        lost = [loss for loss in losses(old, new) if not (loss.is_gpu_code and self._needs_no_gpu)]
        if lost and not self._request.allow_loss:
            is_for_gpu = all(loss.is_gpu_code for loss in lost)
            cure = "Build with --cuda" if is_for_gpu else "Build from the wheel's sources"
            listed = "; ".join(f"{loss.path} would lose {loss.what}" for loss in lost)
            raise AbicheckError(f"{listed}. {cure}, or accept that with --allow-loss")
        for loss in lost:
            self.warnings.append(f"{loss.path} has lost {loss.what}")

    def _add_wheel(self, name: str, wheel: Path, provenance: int) -> None:
        """Add a finished wheel, and warn unless its requirements admit this TensorFlow."""
        self.files[name], self.wheels[name] = wheel, provenance
        declared = declared_range(wheel_metadata(wheel), self._host.machine)
        line = f'"{requirement_for(self._host)}"'
        if not self._host.has_python:
            return
        if not declared:
            self.warnings.append(f"{name} requires no TensorFlow: add {line} to its dependencies")
        elif not declared.admits(self._host.version):
            self.warnings.append(f"{name} requires {declared}: change that to {line}")

    def _repacked(
        self,
        wheel: Path,
        libraries: Mapping[str, Path],
        is_mended: bool,
        without: Set[str] = frozenset(),
    ) -> Path:
        """Return a copy of a wheel with these libraries, what they need, and mended Python.

        The members in `without` are left out.
        """
        artifact, archive = open_wheel(wheel), Archive(wheel)
        with archive.zip:
            licenses = f"{archive.dist_info()}/licenses/bundled"
            modules = python_members(archive) if self._request.migrate else {}
        plain = plain_names(libraries, modules.values())
        dropped = orphans(artifact, libraries) | without | plain.keys()
        libraries = {plain.get(member, member): file for member, file in libraries.items()}
        members = {}  # by where each is installed
        for member in (*artifact.paths, *libraries):
            if member not in dropped:
                members[install_location(member)] = member
        installed = {install_location(member): file for member, file in libraries.items()}
        home = f"{wheel.name.partition('-')[0]}.libs"
        complete = self._bundler.complete(installed, members, home)
        files = {members.get(place, place): file for place, file in complete.items()}
        files |= self._licenses(complete, licenses)

        host = self._host
        changes = self._metadata_changes(artifact, libraries, is_mended)
        mended = self._python.changes(modules)
        may_pin = host.is_at_least(FIRST_WITH_KERAS_3) and not names_keras_2(changes.added)
        if may_pin and keras.uses_keras_2(modules | mended):
            changes = replace(changes, added=(*changes.added, keras_2_for(host)))
        whole = WheelChanges(
            host.machine, self._glibc_minor, files, dropped - files.keys(), mended, changes
        )
        return repack(wheel, whole, self._new_scratch_folder())

    def _metadata_changes(
        self, wheel: Artifact, rebuilt: Mapping[str, Path], is_mended: bool
    ) -> MetadataChanges:
        """Return a repacked wheel's new version and requirements. Warn of any that is loosened."""
        request, host, metadata = self._request, self._host, wheel.metadata
        declared = declared_range(metadata, host.machine)
        is_outdated = request.migrate and declared and not declared.admits(host.version)
        is_bound = request.release or declared
        is_pinned = (is_mended or is_outdated) and is_bound and host.has_python
        changes = MetadataChanges(
            version=local_version(metadata.version, host) if request.local_version else None,
            tensorflow=requirement_for(host) if is_pinned else None,
            python=self._new_python(wheel, rebuilt),
            added=request.requires,
        )
        if request.migrate and host.has_python:
            changes = replace(changes, replaced=loosened(metadata.requires, host))
            for old, new in changes.replaced.items():
                if "extra" not in old.partition(";")[2]:
                    self.warnings.append(
                        f"it now requires {new} in place of {old}, so that it can be installed "
                        "beside this TensorFlow. Test the package with the newer one"
                    )
        return changes

    def _new_python(self, wheel: Artifact, rebuilt: Mapping[str, Path]) -> str | None:
        """Return the Python to retag a wheel for, if it was published for another."""
        tags = [tag for tag in wheel.metadata.pythons if not tag.startswith(("cp2", "py2"))]
        python, tagged = self._request.python, pythons_of(tags) or ["2.7"]
        if not (python and self._request.release) or python in tagged:
            return None
        for library in wheel.libraries:
            is_module = any(is_python_api(symbol.name) for symbol in library.binary.symbols.imports)
            # An empty one may be there only to give the wheel a platform's tag.
            is_used = is_module or LibraryInfo(library).uses_tensorflow
            is_named_for_it = is_used and PYTHON_SUFFIX.search(library.path)
            if is_named_for_it or (is_module and library.path not in rebuilt):
                raise AbicheckError(
                    f"{library.path} is for Python {tagged[0]}, and was not rebuilt for {python}. "
                    f"Use a TensorFlow that is installed for Python {tagged[0]}"
                )
        return python

    def _licenses(self, shipped: Iterable[str], folder: str) -> dict[str, Path]:
        """Return the licence texts of the bundled libraries among these, by their new path."""
        texts: dict[str, Path] = {}
        for place in shipped:
            original = self._bundler.originals.get(place)
            if not original:
                continue
            name = original.name.partition(".")[0]
            found = licenses_for(original)
            for path, file in found.items():
                texts[f"{folder}/{name}/{path}"] = file
            if not found:
                self.warnings.append(f"{original.name} is bundled, but its licence was not found")
        return texts

    def _new_scratch_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._stage))


def _paths_that_load(context: CheckContext) -> set[str]:
    """Return the paths of an artifact's libraries that the host would load."""
    return {lib.path for lib in context.libraries if loading.loads(lib)}


def _infos(libraries: Iterable[Library]) -> dict[str, LibraryInfo]:
    """Return a `LibraryInfo` for each readable library, by its path."""
    return {lib.path: LibraryInfo(lib) for lib in libraries if lib.binary.is_readable}


def _built_infos(files: Mapping[str, Path]) -> dict[str, LibraryInfo]:
    """Return a `LibraryInfo` for each readable built file, by its path in the wheel."""
    return _infos(Library(member, member, read_binary(file)) for member, file in files.items())
