"""The copy that a project is built in: what goes into it, and what comes out."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from abicheck.binary.files import read_file
from abicheck.binary.formats import has_library_name, read_binary
from abicheck.errors import AbicheckError
from abicheck.rebuild.sources.find import SelfBuildingProject
from abicheck.rebuild.sources.plan import main_step
from abicheck.rebuild.sources.tree import Rewrites, SourceTree
from abicheck.rebuild.toolchain.wrappers_folder import CompilerWrappers
from abicheck.util.walk import pass_over, walk

_SCRIPT = re.compile(
    r"(\.(sh|bash|mk|cmake)|[mM]akefile|CMakeLists\.txt|setup\.py|pyproject\.toml)$"
)
# An earlier build's, which this one would take as up to date
_LEFT_OVER = re.compile(r"\.o$|(^|/)(CMakeCache\.txt$|CMakeFiles/)")
_OF_SETUPTOOLS = re.compile(r"(?P<project>(.*/)?)build/(temp|lib|bdist)(\.[^/]*)?/")
_CUDA_HOME = re.compile(r"(?<![\w/.}])/(usr/local|opt)/cuda[-.\d]*(/targets/x86_64-linux)?(?!\w)")
_PROGRAM_FOLDER = re.compile(
    # Not the end of a longer path, as in "$HOME"/env/bin/python or prefix + "/cuda/bin/nvcc"
    r"""(?<![\w/.})!~])(?<!#! )(?<![\w$})]{2}["'])(?<!\+["'])(?<!\+ ["'])"""
    r"(/[\w.+-]+)+/bin/"
    r"(?=(g?cc|[gc]\+\+|clang|nvcc|protoc|python[23]?)(?!\w))"
)


def is_script(path: Path) -> bool:
    """Whether a file is a build script: of a shell, Make, CMake or Python's packaging."""
    return bool(_SCRIPT.search(path.name))


def redirected(text: str, programs: CompilerWrappers) -> str:
    """Point the compilers, Python and CUDA that a script names by path at the build's own."""
    return _CUDA_HOME.sub(lambda _: str(programs.folder), _PROGRAM_FOLDER.sub("", text))


class SourceCopy:
    """A fresh copy of a project's files, which tracks the libraries and wheels built in it."""

    def __init__(
        self,
        project: SelfBuildingProject,
        folder: Path,
        rewrites: Rewrites,
        programs: CompilerWrappers,
    ) -> None:
        tree, self._folder, self._own_folder = project.tree, folder, folder / project.folder
        texts = dict(rewrites)
        for path, original in tree.texts(is_script):
            old = rewrites.get(path, original)
            new = redirected(old, programs)
            if new != old:
                texts[path] = new
        tree.copy_into(folder, texts, lambda path: not _is_left_over(tree, path))
        self._before = set(self._results())
        self._added: list[Path] = []

    def add(self, files: Mapping[Path, Path]) -> None:
        """Copy in files by their path in the project. They do not count as the build's results."""
        for path, file in files.items():
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, self._folder / path)
            self._added.append(self._folder / path)
        self._before = set(self._results())

    def new_files(self) -> list[Path]:
        """List the wheels that the build has made, or if it has made none, the libraries."""
        wheels = [path for path in self._new_results() if path.suffix == ".whl"]
        return wheels or self.new_libraries()

    def libraries(self) -> list[Path]:
        """List the libraries that were built in this copy, or added to it."""
        return [*self._added, *self.new_libraries()]

    def new_libraries(self) -> list[Path]:
        """List the shared libraries that the build has made or changed."""
        return [path for path in self._new_results() if path.suffix != ".whl"]

    def _new_results(self) -> list[Path]:
        """List the libraries and wheels that the build has made or changed, sorted."""
        return sorted(path for path, _ in set(self._results()) - self._before)

    def staged(self, stage: Path) -> dict[str, Path]:
        """Copy the build's wheels or libraries below `stage`, and map their names to the copies."""
        files = {}
        for path in self.new_files():
            name = path.name if path.suffix == ".whl" else self._staged_name(path)
            files[name] = stage / name
            files[name].parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, files[name])
        return files

    def _staged_name(self, library: Path) -> str:
        """Return a library's path in the project, or that of the link that has its soname.

        libop.so.1.2 is known to the libraries that need it as libop.so.1.
        """
        try:
            soname = os.path.basename(read_binary(library).linkage.soname)
        except AbicheckError:  # which the check will report
            soname = ""
        top = self._own_folder if library.is_relative_to(self._own_folder) else self._folder
        if soname and library.with_name(soname).is_symlink():
            library = library.with_name(soname)
        return str(library.relative_to(top))

    def _results(self) -> Iterator[tuple[Path, int]]:
        """Yield each library and wheel in the copy, with the time when it last changed."""
        for top, folders, names in walk(self._folder, pass_over):
            if "pyvenv.cfg" in names:  # an environment that the build has made for itself
                folders.clear()
            for name in names:
                path = Path(top, name)
                if not (has_library_name(path.name) or path.suffix == ".whl"):
                    continue
                if path.is_symlink() or {"CMakeFiles", ".eggs"} & set(path.parts):
                    continue
                yield path, path.stat().st_ctime_ns


def _is_left_over(tree: SourceTree, path: Path) -> bool:
    """Whether a file is an earlier build's output, which must stay out of the copy.

    A library that knows nothing of TensorFlow may be an input.
    """
    if has_library_name(path.name) or path.suffix == ".a":
        data = read_file(tree.root / path)
        if any(data.find(sign) >= 0 for sign in (b"N10tensorflow", b"libtensorflow_framework")):
            return True
    found = _OF_SETUPTOOLS.match(path.as_posix())
    if found and (step := main_step(tree.root / found["project"])) and step.system == "python":
        return True
    return bool(_LEFT_OVER.search(path.as_posix()))
