"""The headers and framework library that a build needs from a TensorFlow."""

from pathlib import Path

from abicheck import progress
from abicheck.errors import AbicheckError
from abicheck.rebuild import folders
from abicheck.tf.profile import Profile
from abicheck.tf.sources import INCLUDE, WheelFiles


class Sdk:
    def __init__(self, tf: Profile) -> None:
        self._tf = tf
        if tf.traits.machine != "x86_64":
            raise AbicheckError(
                f"{tf} is for {tf.traits.machine}; rebuild makes x86_64 libraries only"
            )
        self.other_includes: list[str] = []
        if installed := tf.source.installed:
            if tf.installer == "conda":  # abseil and protobuf are packages of their own there
                self.other_includes = [installed.locate("../../../include")]
            self.include = Path(installed.locate(INCLUDE))
            self.framework = Path(installed.locate(tf.framework.path))
        else:
            self._folder = folders.keyed("toolchains", "tensorflow", tf.source.identity())
            self.include, self.framework = self._folder / INCLUDE, self._folder / tf.framework.path

    def provision(self) -> None:
        if not self._tf.source.installed:
            folders.ensure(self._folder, self._unpack)
        if not (self.include / "tensorflow/core/framework/op.h").exists():
            raise AbicheckError(f"{self._tf.source.label}: it has no C++ headers to build against")

    def _unpack(self, folder: Path) -> None:
        with self._tf.source.open() as files, progress.task(f"Unpacking the headers of {self._tf}"):
            assert isinstance(files, WheelFiles)
            archive = files.archive
            wanted = [name for name in archive.members if name.startswith(INCLUDE)]
            with archive.reading():  # zipfile drops ".." and a leading "/" from each name
                archive.zip.extractall(folder, [*wanted, self._tf.framework.path])
