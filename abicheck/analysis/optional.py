"""Tells the libraries that a package can do without from those that it cannot."""

import posixpath
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property

from abicheck.abi.names import is_plugin
from abicheck.analysis.load_order import installed_path
from abicheck.inputs.artifact import Artifact

_LITERAL = re.compile(r"""["'/]([\w.{}%*-]{0,200}\.so(?:\.[\w.{}%*]*|\*)?)["']""")
_PLACEHOLDER = re.compile(r"\{[^}]*\}|%\w")


class Necessity:
    """A user has no maintainer's list of exclusions, so the package's own files have to tell."""

    def __init__(self, artifact: Artifact) -> None:
        self._artifact = artifact

    @cached_property
    def sources(self) -> Mapping[str, str]:
        return self._artifact.python_sources()

    def is_stray_copy(self, path: str) -> bool:
        """Whether it lies outside the Python packages, and one of them has a file of its name."""
        name = posixpath.basename(path)
        copies = [x for x in self._artifact.libraries if posixpath.basename(x.path) == name]
        if len(copies) < 2 or is_plugin(path):
            return False
        packages = {source.partition("/")[0] for source in self.sources}
        inside = [x.path for x in copies if installed_path(x).partition("/")[0] in packages]
        return bool(inside) and path not in inside

    def is_unused(self, path: str) -> bool:
        """The package names others of its libraries, so it is known how it loads them."""
        if not self._named or path in self._named:
            return False
        name = posixpath.basename(path).encode(errors="surrogateescape")
        openers = (x for x in self._artifact.libraries if x.path in self._named)
        return not any(x.binary.is_readable and x.binary.has_constant(name) for x in openers)

    @cached_property
    def preloads(self) -> bool:
        """Whether its Python puts libraries in the global scope, for its own to draw on."""
        return any("RTLD_GLOBAL" in text for text in self.sources.values())

    @cached_property
    def _named(self) -> set[str]:
        """The plugins, and the libraries that its Python imports, names, or builds a name for."""
        artifact = self._artifact
        words: set[str] = set()
        patterns: set[str] = set()
        for text in self.sources.values():
            words.update(re.findall(r"\w+", _LITERAL.sub(" ", text)))
            # A literal may be only the end of a name.
            patterns.update("*" + _PLACEHOLDER.sub("*", end) for end in _LITERAL.findall(text))
        names = {path: posixpath.basename(path) for path in (*artifact.paths, *artifact.links)}
        return {
            path
            for path, name in names.items()
            if (artifact.is_packaged and is_plugin(path))
            or not words.isdisjoint(_stems(name))
            or any(fnmatchcase(name, pattern) for pattern in patterns)
        }


def _stems(name: str) -> tuple[str, str]:
    stem = name.partition(".")[0]
    return stem, stem.removeprefix("lib")
