"""Says why a new wheel's Python half cannot be imported, and what to do about it."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path

from abicheck.db.python_renames import PACKAGE_OF_MODULE
from abicheck.rebuild.sources.file_kinds import is_code_of_package
from abicheck.util.python_source import imported_at_top

_KNOWN_CAUSES = {
    r"No module named '(tf_)?keras\.|'keras[\w.]*' has no attribute": (
        "It needs Keras 2, which TensorFlow had until 2.15"
    ),
    r"OP_LIST": "TensorFlow 2 gives a loaded library no OP_LIST: use its functions by name",
    r"RegisterShape": "TensorFlow 2 has no RegisterShape: give the op a SetShapeFn in C++",
    r"Descriptors cannot|Protobuf Gencode": "Its _pb2.py files are for another protobuf",
    r"'tensorflow[\w.]*' has no attribute|(from|named) 'tensorflow\.": (
        "It uses a part of TensorFlow's Python that this release does not have"
    ),
}
_CHOSEN_BY_TENSORFLOW = ("tensorflow", "keras", "tf_keras", "numpy")
_NAMES_A_MODULE = re.compile(r"(?:cannot import name \S+ from|No module named|module) '(\w+)")


@dataclass(frozen=True)
class ImportFailure:
    """The exception that importing a new wheel raised, and where."""

    error: str
    frames: Sequence[str]  # each a file from site-packages, and a line
    modules: Mapping[str, str]  # the wheel's
    sites: Sequence[Path]  # where it was installed

    @cached_property
    def _own_packages(self) -> set[str]:
        """The top-level names that the wheel installs."""
        return {_top(path) for path in self.modules}

    def advice(self, is_migrated: bool) -> str:
        """Return what to do about the error, after its cause if that is a known one."""
        cause, other = self._known_cause(), self._failing_package()
        if cause and other:
            return f"It fails inside {other}. {cause}. Mend that first, with abicheck rebuild"
        if not cause and (step := self._for_other_packages(other)):
            return step
        if is_migrated:
            step = "Edit that in a checkout of its sources, and build again with --workspace"
        else:
            step = "--migrate mends the usual causes"
        return f"{cause}. {step}" if cause else step

    def _known_cause(self) -> str:
        """Return the sentence that explains a well-known error, or ""."""
        for pattern, cause in _KNOWN_CAUSES.items():
            if re.search(pattern, self.error):
                return cause
        return ""

    def _for_other_packages(self, failing: str) -> str:
        """Return advice to use --requires if another package is absent or `failing`, or ""."""
        own = self._own_packages
        fixed = {"", *own, *_CHOSEN_BY_TENSORFLOW}  # of which no other release can be asked for
        found = _NAMES_A_MODULE.search(self.error)
        named = found[1] if found else ""
        if named not in fixed and self.error.endswith(f"No module named '{named}'"):
            names = dict.fromkeys([named, *sorted(self._absent_imports() - own)])
            options = " ".join(f"--requires {PACKAGE_OF_MODULE.get(name, name)}" for name in names)
            return f"The wheel does not declare all that it imports: add {options}"
        if failing:
            return f"It fails inside {failing}. Name another release of that with --requires"
        if named not in fixed:
            return (
                f"{named} has changed since this release. Pin a version of the same age: "
                f"add --requires {PACKAGE_OF_MODULE.get(named, named)}==VERSION"
            )
        return ""

    def _failing_package(self) -> str:
        """Name the other package in whose code the import fails, or return "" if there is none."""
        own = self._own_packages
        tops = list(map(_top, self.frames))
        others = [top for top in tops if top not in ("", *own, *_CHOSEN_BY_TENSORFLOW)]
        if others and tops[-1] not in own:
            return others[-1]
        return ""

    def _absent_imports(self) -> set[str]:
        """Name what the modules import under no condition, and the environment lacks."""
        imported: set[str] = set()
        for path, text in self.modules.items():
            if is_code_of_package(path):
                imported.update(map(_top, imported_at_top(text)))
        sites = list(map(str, self.sites))
        third_party = imported - sys.stdlib_module_names
        return {name for name in third_party if not PathFinder.find_spec(name, sites)}


def _top(name: str) -> str:
    """Return the first part of a module's name or path."""
    return re.split("[/.]", name)[0]
