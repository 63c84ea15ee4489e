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
        """Make libraries find one another, and add in `home` those that they lack."""
        if not self._is_on:
            return dict(libraries)
        places = {posixpath.basename(name): name for name in (*neighbours, *libraries)}
        siblings = [read_binary(file) for file in libraries.values()]
        done, pending = {}, list(libraries.items())
        while pending:
            name, file = pending.pop()
            binary = read_binary(file)
            linkage, edits = binary.linkage, []
            needs, old_paths = linkage.needed, [*linkage.rpath, *linkage.runpath]
            if name not in libraries:
                edits.append(["--set-soname", posixpath.basename(name)])
            elif parts := abseil.missing_parts(binary, siblings, self._host, self._conda):
                self._folders += {part.parent for part in parts}
                needs += tuple(part.name for part in parts)
                edits += _reordered(linkage.needed, needs)
            # Any other folder is this machine's.
            paths = [path for path in old_paths if path.startswith(("$ORIGIN", "${ORIGIN}"))]
            for needed in filter(self._must_be_shipped, needs):
                own_name = posixpath.basename(needed)
                if own_name not in places and (found := self._find(needed, old_paths)):
                    places[own_name] = posixpath.join(home, _unique_name(own_name, found))
                    self.originals[places[own_name]] = found
                    pending.append((places[own_name], found))
                if place := places.get(own_name):
                    folder, new_name = posixpath.split(place)
                    way = posixpath.relpath(f"/{folder}", f"/{posixpath.dirname(name)}")
                    paths.append(f"$ORIGIN/{way}".removesuffix("/."))
                    edits += [["--replace-needed", needed, new_name]] if new_name != needed else []
            if (paths := list(dict.fromkeys(paths))) != old_paths:
                edits.append(["--remove-rpath"])
                edits += [["--set-rpath", ":".join(paths)]] if paths else []
            done[name] = self._patched(name, file, edits) if edits else file
        return dict(sorted(done.items()))

    def _must_be_shipped(self, needed: str) -> bool:
        name = posixpath.basename(needed)
        is_supplied = name in self._policy.libraries or manylinux.is_dynamic_loader(name)
        is_anothers = names.is_library(name) or _NEVER.match(name) or self._is_external(name)
        return not (is_supplied or is_anothers)

    def _find(self, needed: str, paths: Sequence[str]) -> Path | None:
        folders = [*self._folders, *(Path(path) for path in paths if path.startswith("/"))]
        candidates = (folder / name for folder in folders for name in (needed, Path(needed).name))
        return next((file for file in candidates if file.is_file()), None)

    def _patched(self, name: str, file: Path, edits: list[Edit]) -> Path:
        patchelf = self._conda.provide(_PATCHELF) / "bin/patchelf"
        copy = Path(tempfile.mkdtemp(dir=self._stage), posixpath.basename(name))
        shutil.copyfile(file, copy)
        for edit in edits:  # one at a time: patchelf can corrupt a file when given several
            done = subprocess.run([patchelf, *edit, copy], capture_output=True, text=True)
            if done.returncode:
                raise AbicheckError(f"{name}: cannot be bundled: {done.stderr.strip()}")
        return copy


def _reordered(old: Sequence[str], new: Sequence[str]) -> list[Edit]:
    """patchelf adds only at the front, and whatever TensorFlow defines must come from it."""
    return [["--remove-needed", n] for n in old] + [["--add-needed", n] for n in reversed(new)]


def _unique_name(name: str, file: Path) -> str:
    """Under its own name, it would give way to any namesake that is already loaded."""
    stem, dot, rest = name.partition(".")
    return f"{stem}-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}{dot}{rest}"


def orphans(wheel: Artifact, replaced: Mapping[str, Path]) -> set[str]:
    """Name the libraries that were bundled into a wheel only for those that are replaced."""
    old = {library.path: library.binary for library in wheel.libraries}
    bundled = {
        posixpath.basename(x): x for x in old if re.search(r"\.libs/", x) and x not in replaced
    }

    def reached(roots: Iterable[Binary]) -> set[str]:
        found, pending = set[str](), list(roots)
        while pending:
            new = {bundled[x] for x in pending.pop().linkage.needed if x in bundled} - found
            found |= new
            pending += (old[path] for path in new)
        return found

    kept = (x for path, x in old.items() if path not in (*replaced, *bundled.values()))
    still_needed = reached([*kept, *map(read_binary, replaced.values())])
    return reached(old[path] for path in replaced if path in old) - still_needed
