"""Tells the libraries that an installed package can do without from those that it cannot."""

import dataclasses
import posixpath
import re
from collections import Counter
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from abicheck.artifacts.installed import Distribution
from abicheck.check import verdict_of
from abicheck.results import Finding, LibraryResult, Result
from abicheck.rules.duplicate_op import without_variant
from abicheck.tf.names import PLUGINS

_LITERAL = re.compile(r"""["'/]([\w.{}%*-]{1,200}\.so[\w.]*)["']""")
_PLACEHOLDER = re.compile(r"\{[^}]*\}|%\w")


def excuse_optional(result: Result, distribution: Distribution) -> Result:
    """A user has no maintainer's list of exclusions, so faults in optional ones are warnings."""
    package = _Package(result, distribution)
    libraries = tuple(
        dataclasses.replace(x, findings=tuple(package.excuse(f, x) for f in x.findings))
        for x in result.libraries
    )
    result = dataclasses.replace(result, libraries=libraries)
    return dataclasses.replace(result, verdict=verdict_of([f for _, f in result.all_findings()]))


class _Package:
    def __init__(self, result: Result, distribution: Distribution) -> None:
        self._libraries, self._distribution = result.libraries, distribution
        self._builds = Counter(without_variant(library.path) for library in result.libraries)
        self._has_core = any(
            library.uses_tensorflow and all(f.rule != "missing-library" for f in library.findings)
            for library in result.libraries
        )

    def excuse(self, finding: Finding, library: LibraryResult) -> Finding:
        if f"{PLUGINS}/" in library.path:  # `import tensorflow` loads every one of these
            return finding
        if finding.rule == "missing-library" and self._may_go_without(library, finding):
            message = "a library that may be optional lacks a system library"
            help = "install it only if you use that feature"
        elif finding.rule in ("undefined-symbol", "not-linked") and self._is_unused(library):
            message = "a library that no Python file of the package names cannot load"
            help = "nothing to do, unless you load it yourself"
        else:
            return finding
        evidence = (f"it {finding.message}",)
        return Finding(finding.rule, "warning", message, help, evidence, finding.symbols)

    def _may_go_without(self, library: LibraryResult, finding: Finding) -> bool:
        if not self._has_core or "tensorflow" in finding.message:
            return False
        has_variants = self._builds[without_variant(library.path)] > 1
        return has_variants or not library.uses_tensorflow or library.path not in self._named

    def _is_unused(self, library: LibraryResult) -> bool:
        return bool(self._named) and library.path not in self._named

    @cached_property
    def _named(self) -> set[str]:
        """The libraries that its Python imports, names, or builds a name for."""
        words: set[str] = set()
        patterns: set[str] = set()
        for file in self._distribution.python_files():
            with suppress(OSError):
                text = file.read_text(errors="replace")
                words.update(re.findall(r"\w+", text))
                patterns.update(_PLACEHOLDER.sub("*", name) for name in _LITERAL.findall(text))
        names = {library.path: posixpath.basename(library.path) for library in self._libraries}
        return {
            path
            for path, name in names.items()
            if name.partition(".")[0] in words or any(fnmatchcase(name, p) for p in patterns)
        }
