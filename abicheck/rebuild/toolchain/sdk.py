"""The headers and framework library that a build needs from a TensorFlow."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from abicheck import cache
from abicheck.abi import names
from abicheck.cache import folders
from abicheck.errors import AbicheckError
from abicheck.rebuild.toolchain.mirror import Mirror
from abicheck.tensorflow.files import INCLUDE, HostFiles, WheelFiles
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from abicheck.util import progress


class Sdk:
    """Where a TensorFlow's headers and framework library are: installed, or in the cache."""

    def __init__(self, host: Host) -> None:
        self._host = host
        if installed := host.source.installed:
            self.include = Path(installed.locate(INCLUDE))
            self.framework = Path(installed.locate(host.framework.path))
        else:
            self._folder = cache.keyed("toolchains", "tensorflow", host.source.identity())
            self.include = self._folder / INCLUDE
            self.framework = self._folder / host.framework.path

    @property
    def other_includes(self) -> list[str]:
        """The include folders of TensorFlow's dependencies, which are searched besides its own."""
        inside = (str(self.include / folder) for folder in self._host.external_includes)
        return [*inside, *self._host.profile.include_folders]

    def provision(self) -> None:
        """Unpack the wheel if TensorFlow is not installed, and require that it has headers."""
        self._put_in_place()
        if not (self.include / "tensorflow/core/framework/op.h").exists():
            raise AbicheckError(f"{self._host.label}: it has no C++ headers to build against")

    def environment(self) -> dict[str, str]:
        """Return the variables that `configure` sets in a project like tensorflow/addons."""
        return {
            "TF_HEADER_DIR": str(self.include),
            "TF_SHARED_LIBRARY_DIR": str(self.framework.parent),
            "TF_SHARED_LIBRARY_NAME": self.framework.name,
            "TF_CXX11_ABI_FLAG": str(self._host.profile.cxx11_abi),
            "TF_CPLUSPLUS_VER": f"c++{self._host.profile.cxx_standard}",
            "TF_NEED_CUDA": "0",
            "TENSORFLOW_SRC_PATH": str(self.include),  # for the headers that wheels once lacked
        }

    def _put_in_place(self) -> None:
        """Unpack the wheel into the cache, unless TensorFlow is installed."""
        source = self._host.source
        if not source.installed:
            folders.make_once(self._folder, lambda out: source.read(partial(self._unpack, out)))

    def _unpack(self, folder: Path, files: HostFiles) -> None:
        """Extract the headers and the framework library from TensorFlow's wheel into `folder`."""
        with progress.task(f"Unpacking the headers of {self._host}"):
            assert isinstance(files, WheelFiles)
            archive = files.archive
            wanted = [name for name in archive.members if name.startswith(INCLUDE)]
            with archive.reading():  # zipfile drops ".." and a leading "/" from each name
                archive.zip.extractall(folder, [*wanted, self._host.framework.path])


class CopiedSdk(Sdk):
    """A copy of the SDK, for a build that may write among the files that it is told of."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._mirrors: dict[Mirror, Callable[[str], bool]] = {}
        installed = host.source.installed
        package = installed.package if installed else self._folder / "tensorflow"
        if self.include.is_relative_to(package) and self.framework.is_relative_to(package):
            site = Mirror(package.parent)
            self._mirrors[site] = lambda name: name == package.name
            self.include = site.folder / self.include.relative_to(package.parent)
            self.framework = site.folder / self.framework.relative_to(package.parent)
        else:  # among the system's files, as in conda
            headers, libraries = Mirror(self.include), Mirror(self.framework.parent)
            self._mirrors = {headers: lambda name: True, libraries: names.is_library}
            self.include, self.framework = headers.folder, libraries.folder / self.framework.name

    def _put_in_place(self) -> None:
        """Bring the copies up to date."""
        super()._put_in_place()
        for mirror, is_wanted in self._mirrors.items():
            mirror.refresh(is_wanted)


def same_release_for(host: Host, machine: str, flavor: str) -> Host:
    """Return the published TensorFlow of this version for another machine, for a cross build."""
    distribution = "tf-nightly" if host.is_nightly else flavor
    return Host(locate(f"{distribution}=={host.version}", machine))
