"""Decides what a build's files become: loose libraries, wheels, or parts of an older wheel."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from abicheck.analysis.releases import unstamped_built_for
from abicheck.binary.formats import read_binary
from abicheck.engine.checker import Checker
from abicheck.engine.suppression import Suppressions
from abicheck.errors import AbicheckError
from abicheck.inputs.archive import Archive
from abicheck.inputs.artifact import Artifact, Library
from abicheck.inputs.wheel import install_location, open_wheel
from abicheck.library.info import LibraryInfo
from abicheck.rebuild.packaging.bundle import Bundler
from abicheck.rebuild.packaging.losses import losses
from abicheck.rebuild.packaging.repack import namesakes, repack
from abicheck.tensorflow.declared_range import declared_range
from abicheck.tensorflow.host import Host

_LOOSE_HOME = "bundled.libs"


class OutputPackage:
    def __init__(self, bundler: Bundler, glibc_minor: int, stage: Path) -> None:
        self._bundler, self._glibc_minor, self._stage = bundler, glibc_minor, stage
        self.files: dict[str, Path] = {}  # by their path in the output folder
        self.loose: list[str] = []  # the libraries that no wheel has
        self.wheels: dict[str, int] = {}  # each with its provenance
        self.warnings: list[str] = []
        self._libraries: dict[str, Path] = {}

    def add_libraries(self, libraries: Mapping[str, Path]) -> None:
        self._libraries |= libraries
        self.files |= (complete := self._bundler.complete(libraries, (), _LOOSE_HOME))
        self.loose += complete

    def add_wheel(self, name: str, wheel: Path, retag: bool) -> None:
        """Add a wheel that was built. Its libraries can go `into` another too."""
        artifact, archive = open_wheel(wheel), Archive(wheel)
        with archive.zip:
            libraries = {x.path: self._folder() / "library" for x in artifact.libraries}
            for member, file in libraries.items():
                file.write_bytes(archive.unpack(member))
        if retag and not libraries:
            raise AbicheckError(f"{wheel.name}: the build put no library into its wheel")
        self._libraries |= libraries
        if retag:
            wheel = self._repacked(wheel, artifact, libraries)
        self._add(wheel.name if retag else name, wheel, 0)

    def add_into(self, old: Path, host: Host, suppressions: Suppressions, allow_loss: bool) -> None:
        original = open_wheel(old)
        provenance = unstamped_built_for(Checker(original, suppressions).context(host)).builds
        matched = namesakes(self._libraries, original)
        chosen = {member: self._libraries[name] for member, name in matched.items()}
        new = (Library(member, member, read_binary(file)) for member, file in chosen.items())
        if lost := list(losses(_facts(original.libraries), _facts(new))):
            if not allow_loss:
                cure = (
                    "Build with --cuda" if "GPU" in lost[-1] else "Build from the wheel's sources"
                )
                raise AbicheckError(f"{'; '.join(lost)}. {cure}, or accept that with --allow-loss")
            self.warnings += [each.replace("would lose", "has lost", 1) for each in lost]

        packed = set(matched.values())
        left = [name for name in self.loose if name in self._libraries.keys() - packed]
        self.warnings += [
            f"{x} is not in the new wheel: the old one has no such file" for x in left
        ]
        self.loose = [name for name in self.loose if name not in packed] if left else []
        declared = declared_range(original.metadata, "x86_64")
        if declared and not declared.admits(host.version):
            self.warnings.append(
                f"the wheel still asks for {declared}: install it with pip's --no-deps"
            )
        wheel = self._repacked(old, original, chosen)
        self._add(wheel.name, wheel, provenance)

    def _add(self, name: str, wheel: Path, provenance: int) -> None:
        self.files[name], self.wheels[name] = wheel, provenance

    def _repacked(self, wheel: Path, artifact: Artifact, libraries: Mapping[str, Path]) -> Path:
        members = {install_location(path): path for path in (*artifact.paths, *libraries)}
        installed = {install_location(member): file for member, file in libraries.items()}
        home = f"{wheel.name.partition('-')[0]}.libs"
        complete = self._bundler.complete(installed, members, home)
        contents = {members.get(place, place): file for place, file in complete.items()}
        return repack(wheel, contents, self._folder(), self._glibc_minor)

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._stage))


def _facts(libraries: Iterable[Library]) -> dict[str, LibraryInfo]:
    return {x.path: LibraryInfo(x) for x in libraries if x.binary.is_readable}
