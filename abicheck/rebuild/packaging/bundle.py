"""Ships the libraries that a result needs and manylinux does not promise, as auditwheel does."""

import hashlib
import posixpath
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from abicheck.abi import names
from abicheck.binary.formats import read_binary
from abicheck.binary.model import Binary
from abicheck.compilers.conda import Conda
from abicheck.errors import AbicheckError
from abicheck.inputs.artifact import Artifact
from abicheck.loader.glibc import manylinux
from abicheck.rebuild.packaging import abseil
from abicheck.tensorflow.host import Host

_PATCHELF = "patchelf=0.17.2"
# These belong to the process or the driver, so a second copy would do harm.
_NEVER = re.compile(r"lib(python|cuda\.so|nvidia-)")


Edit = list[str]  # patchelf's arguments


class Bundler:
    """Copies the dependencies of built libraries beside them, and patches the links."""

    def __init__(
        self,
        folders: Sequence[Path] | None,
        policy: manylinux.Policy,
        is_external: Callable[[str], object],
        host: Host,
        conda: Conda,
        stage: Path,
    ) -> None:
        """With no `folders` to search, libraries are left as they are."""
        self._is_on, self._folders = folders is not None, list(folders or ())
        self._policy, self._is_external = policy, is_external
        self._host, self._conda, self._stage = host, conda, stage
        self.originals: dict[str, Path] = {}  # of the bundled libraries, by the copy's path

    def complete(
        self, libraries: Mapping[str, Path], neighbours: Iterable[str], home: str
    ) -> dict[str, Path]:
        """Make libraries find one another, and add in `home` those that they lack.

        Returns the file of each library, given or added, by its path in the result.
        """
        if not self._is_on:
            return dict(libraries)
        shipped = [*neighbours, *libraries]
        places = {posixpath.basename(name): name for name in shipped}
        siblings = [read_binary(file) for file in libraries.values()]
        done, pending = {}, list(libraries.items())
        while pending:
            name, file = pending.pop()
            binary = read_binary(file)
            linkage = binary.linkage
            needs, old_paths = linkage.needed, [*linkage.rpath, *linkage.runpath]
            edits = []
            if name not in libraries:
                edits.append(["--set-soname", posixpath.basename(name)])
            elif parts := abseil.missing_parts(binary, siblings, self._host, self._conda):
                self._folders += {part.parent for part in parts}
                needs += tuple(part.name for part in parts)
                edits += _reordering_edits(linkage.needed, needs)
            to_ship = list(filter(self._must_be_shipped, needs))
            pending += self._place_dependencies(to_ship, old_paths, places, home)
            edits += _linking_edits(name, to_ship, old_paths, places | _nearest(name, shipped))
            done[name] = self._patched(name, file, edits) if edits else file
        return dict(sorted(done.items()))

    def _place_dependencies(
        self, needs: Sequence[str], search_paths: Sequence[str], places: dict[str, str], home: str
    ) -> list[tuple[str, Path]]:
        """Find the needed libraries that `places` lacks, and give each a path there, in `home`.

        Returns the new path and the original file of each.
        """
        added = []
        for needed in needs:
            file_name = posixpath.basename(needed)
            if file_name in places:
                continue
            original = self._find(needed, search_paths)
            if original:
                place = posixpath.join(home, _unique_name(file_name, original))
                places[file_name] = place
                self.originals[place] = original
                added.append((place, original))
        return added

    def _must_be_shipped(self, needed: str) -> bool:
        """Whether neither manylinux, TensorFlow nor the user's system supplies a library."""
        name = posixpath.basename(needed)
        is_supplied = name in self._policy.libraries or manylinux.is_dynamic_loader(name)
        is_anothers = names.is_library(name) or _NEVER.match(name) or self._is_external(name)
        return not (is_supplied or is_anothers)

    def _find(self, needed: str, paths: Sequence[str]) -> Path | None:
        """Return a needed library's file, from the build's folders or an absolute run path."""
        folders = [*self._folders, *(Path(path) for path in paths if path.startswith("/"))]
        for folder in folders:
            for name in (needed, Path(needed).name):
                if (folder / name).is_file():
                    return folder / name
        return None

    def _patched(self, name: str, file: Path, edits: list[Edit]) -> Path:
        """Return a copy of a library that patchelf has made these edits to."""
        patchelf = self._conda.provide(_PATCHELF) / "bin/patchelf"
        copy = Path(tempfile.mkdtemp(dir=self._stage), posixpath.basename(name))
        shutil.copyfile(file, copy)
        for edit in edits:  # one at a time: patchelf can corrupt a file when given several
            done = subprocess.run([patchelf, *edit, copy], capture_output=True, text=True)
            if done.returncode:
                raise AbicheckError(f"{name}: cannot be bundled: {done.stderr.strip()}")
        return copy


def _nearest(library: str, shipped: Iterable[str]) -> dict[str, str]:
    """Map each shipped file's name to its path. Of namesakes, the one nearest a library wins."""

    def shared_folders(path: str) -> int:
        return len(posixpath.commonprefix([library.split("/")[:-1], path.split("/")[:-1]]))

    return {posixpath.basename(path): path for path in sorted(shipped, key=shared_folders)}


def _linking_edits(
    library: str, needs: Sequence[str], old_paths: list[str], places: Mapping[str, str]
) -> list[Edit]:
    """Return the edits that make a library find what it needs at `places`, by relative paths."""
    edits = []
    # Any other folder is this machine's.
    paths = [path for path in old_paths if path.startswith(("$ORIGIN", "${ORIGIN}"))]
    for needed in needs:
        place = places.get(posixpath.basename(needed))
        if not place:
            continue
        folder, new_name = posixpath.split(place)
        relative = posixpath.relpath(f"/{folder}", f"/{posixpath.dirname(library)}")
        paths.append(f"$ORIGIN/{relative}".removesuffix("/."))
        if new_name != needed:
            edits.append(["--replace-needed", needed, new_name])
    paths = list(dict.fromkeys(paths))
    if paths != old_paths:
        edits.append(["--remove-rpath"])
        if paths:
            edits.append(["--set-rpath", ":".join(paths)])
    return edits


def _reordering_edits(old: Sequence[str], new: Sequence[str]) -> list[Edit]:
    """Return the edits that replace a library's DT_NEEDED entries with `new`, in that order.

    patchelf adds only at the front, and whatever TensorFlow defines must come from it.
    """
    removals = [["--remove-needed", name] for name in old]
    additions = [["--add-needed", name] for name in reversed(new)]
    return removals + additions


def _unique_name(name: str, file: Path) -> str:
    """Return a library's file name with a hash of its content in it.

    Under its own name, it would give way to any namesake that is already loaded.
    """
    stem, dot, rest = name.partition(".")
    return f"{stem}-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}{dot}{rest}"


def orphans(wheel: Artifact, replaced: Mapping[str, Path]) -> set[str]:
    """Name the libraries that were bundled into a wheel only for those that are replaced."""
    old = {library.path: library.binary for library in wheel.libraries}
    bundled = {}  # paths, by file name
    for path in old:
        if ".libs/" in path and path not in replaced:
            bundled[posixpath.basename(path)] = path

    def reached(roots: Iterable[Binary]) -> set[str]:
        """Return the paths of the bundled libraries that `roots` need, directly or not."""
        found: set[str] = set()
        pending = list(roots)
        while pending:
            for needed in pending.pop().linkage.needed:
                if needed in bundled and bundled[needed] not in found:
                    found.add(bundled[needed])
                    pending.append(old[bundled[needed]])
        return found

    kept, discarded = [], []
    for path, binary in old.items():
        if path in replaced:
            discarded.append(binary)
        elif path not in bundled.values():
            kept.append(binary)
    still_needed = reached([*kept, *map(read_binary, replaced.values())])
    return reached(discarded) - still_needed
