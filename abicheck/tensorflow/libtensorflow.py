"""TensorFlow for C and C++ programs: a prefix with `lib` and `include`, and no Python."""

import os
import re
from pathlib import Path

from abicheck.abi import names
from abicheck.inputs.artifact import Metadata
from abicheck.tensorflow.files import INCLUDE, InstalledFiles, Installer

_STEMS = ("libtensorflow_cc", "libtensorflow", names.FRAMEWORK)


class LibtensorflowFiles(InstalledFiles):
    """Answers for the wheel's paths: `package` is the folder of its libraries."""

    has_python = False
    is_global = True  # the program itself is linked to it

    def __init__(self, folder: Path) -> None:
        prefix = folder.parent
        files = [stem + end for stem in _STEMS for end in (".so.2", ".2.dylib")]
        files = [name for name in files if (folder / name).exists()]
        self.entry_points = tuple(f"tensorflow/{name}" for name in files)
        # The real file is named for the whole version, and the C API has no header that tells it.
        version = re.search(r"2\.\d+\.\d+", (folder / files[0]).resolve().name)
        metadata = Metadata(files[0].partition(".")[0], version[0] if version else "")
        is_conda = any(prefix.glob("conda-meta/libtensorflow*.json"))
        super().__init__(folder, metadata, Installer.CONDA if is_conda else Installer.SOURCE)

    @property
    def other_includes(self) -> list[str]:
        """conda-forge leaves Eigen and XLA where they are in the source tree."""
        vendored = self.package.parent / "include/tensorflow/third_party"
        return [str(folder) for folder in (vendored / "xla", vendored) if folder.is_dir()]

    def locate(self, path: str) -> str:
        if not f"{path}/".startswith(INCLUDE):
            return super().locate(path)
        roots = [str(self.package.parent / "include"), *self.other_includes]
        places = [os.path.normpath(f"{root}/{path[len(INCLUDE) :]}") for root in roots]
        return next(filter(os.path.exists, places), places[0])

    def is_own(self, path: str) -> bool:
        return names.is_library(path)  # the rest of that folder is the system's


def libtensorflow_files(path: Path) -> LibtensorflowFiles | None:
    """Find a libtensorflow from its prefix, or from its `lib` folder."""
    for folder in (path, path / "lib", path / "lib64"):
        has_framework = any(
            (folder / (names.FRAMEWORK + x)).exists() for x in (".so.2", ".2.dylib")
        )
        is_package = any((folder / name).exists() for name in ("__init__.py", "python", "include"))
        if has_framework and not is_package and folder.name != "tensorflow":
            return LibtensorflowFiles(folder)
    return None
