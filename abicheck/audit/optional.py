"""Tells the libraries that an installed package can do without from those that it cannot."""

import dataclasses
import posixpath
from contextlib import suppress

from abicheck.artifacts.installed import Distribution
from abicheck.check import verdict_of
from abicheck.results import Finding, LibraryResult, Result

_UNLINKED = ("undefined-symbol", "not-linked")


def excuse_optional(result: Result, distribution: Distribution) -> Result:
    """A user has no maintainer's list of exclusions, so faults in optional ones are warnings."""

    def lacks_library(library: LibraryResult) -> bool:
        return any(finding.rule == "missing-library" for finding in library.findings)

    has_core = any(x.uses_tensorflow and not lacks_library(x) for x in result.libraries)
    is_unlinked = any(finding.rule in _UNLINKED for _, finding in result.all_findings())
    named = _named_in_python(result, distribution) if is_unlinked else set()

    def excuse(finding: Finding, library: LibraryResult) -> Finding:
        if finding.rule == "missing-library" and has_core and "tensorflow" not in finding.message:
            message = "a library that may be optional lacks a system library"
            help = "install it only if you use that feature"
        elif finding.rule in _UNLINKED and named and library.path not in named:
            message = "a library that no Python file of the package names cannot load"
            help = "nothing to do, unless you load it yourself"
        else:
            return finding
        evidence = (f"it {finding.message}",)
        return Finding(finding.rule, "warning", message, help, evidence, finding.symbols)

    libraries = tuple(
        dataclasses.replace(x, findings=tuple(excuse(finding, x) for finding in x.findings))
        for x in result.libraries
    )
    result = dataclasses.replace(result, libraries=libraries)
    return dataclasses.replace(result, verdict=verdict_of([f for _, f in result.all_findings()]))


def _named_in_python(result: Result, distribution: Distribution) -> set[str]:
    stems = {x.path: posixpath.basename(x.path).partition(".")[0] for x in result.libraries}
    named = set()
    for file in distribution.python_files():
        with suppress(OSError):
            text = file.read_text(errors="replace")
            named |= {path for path, stem in stems.items() if stem.removeprefix("lib") in text}
    return named
