"""The mechanical renames that bring old sources up to a TensorFlow."""

import difflib
import re
from pathlib import Path

from abicheck.db.renames import FIRST_WITH_FEWER_INCLUDES, HEADERS_OF_NAMES, RENAMES
from abicheck.rebuild.sources.file_kinds import is_cxx
from abicheck.rebuild.sources.includes import includes_in
from abicheck.rebuild.sources.python import PythonMending
from abicheck.rebuild.sources.python.subpackages import SETTINGS_OF_SETUP
from abicheck.rebuild.sources.tree import Rewrites, SourceTree
from abicheck.tensorflow.host import Host

_USED_AS_STATUS = re.compile(r"\bStatus\b[\s&*]*(?:const\s+)?(\w+)|\b(\w+)(?:\.|->)ok\(\)")


def all_migrated(tree: SourceTree, python: PythonMending) -> dict[Path, str]:
    """Return the new text of each source that changes, in C++ or in Python."""
    sources = tree.texts(lambda path: path.suffix == ".py" or str(path) in SETTINGS_OF_SETUP)
    files = {path.as_posix(): text for path, text in sources}
    changed = {Path(path): text for path, text in python.changes(files).items()}
    return migrated(tree, python.host) | changed


def migrated(tree: SourceTree, host: Host) -> dict[Path, str]:
    """Return the new text of each C++ source that changes."""
    renames = [rename for rename in RENAMES if host.is_at_least(rename.since)]
    changed = {}
    for path, old in tree.texts(is_cxx):
        new, found = old, _USED_AS_STATUS.findall(old)
        statuses = "|".join(sorted({"s", *map("".join, found)}))
        for rename in renames:
            if rename.library in old:
                new = re.sub(rename.old.replace("STATUSES", statuses), rename.new, new)
        if host.is_at_least(FIRST_WITH_FEWER_INCLUDES):
            new = _with_includes(new)
        if new != old:
            changed[path] = new
    return changed


def _with_includes(source: str) -> str:
    """Include the headers that a source uses and lacks, before its first of TensorFlow's.

    If that is under an #if, they go before the first that is under none, too.
    """
    includes = list(includes_in(source))
    always = [include for include in includes if not include.is_conditional]
    lines_at = {}
    for seen in (includes, always):
        of_tensorflow = [each for each in seen if each.header.startswith(("absl/", "tensorflow/"))]
        if of_tensorflow:
            present = {each.header for each in seen}
            lines_at[of_tensorflow[0].start] = _lacking_includes(source, present)
    for start in sorted(lines_at, reverse=True):
        source = source[:start] + lines_at[start] + source[start:]
    return source


def _lacking_includes(source: str, present: set[str]) -> str:
    """Return an #include line for each header that a source uses, unless it is `present`."""
    if "cfloat" in present:
        present = {*present, "float.h"}
    newline = "\r\n" if "\r\n" in source else "\n"
    lines = ""
    for names, header in HEADERS_OF_NAMES.items():
        if header[1:-1] not in present and re.search(rf"\b({names})\b", source):
            lines += f"#include {header}{newline}"
    return lines


def would_mend(errors: str) -> bool:
    """Whether a compiler's errors include one that --migrate has a rename for."""
    return any(re.search(rename.error, errors) for rename in RENAMES)


def patch(tree: SourceTree, rewrites: Rewrites) -> str:
    """Return the rewrites as a diff, for `patch -p1` or `git apply` in the tree's root."""
    diff = []
    for path, new in rewrites.items():
        if (tree.root / path).is_symlink():  # git patches only the file that it leads to
            continue
        names = f"a/{path}\t", f"b/{path}\t"  # the tab ends a name that has spaces
        for line in difflib.unified_diff(_lines(tree.text(path)), _lines(new), *names):
            diff.append(line)
            if not line.endswith("\n"):
                diff.append("\n\\ No newline at end of file\n")
    return "".join(diff)


def _lines(text: str) -> list[str]:
    """Split text after each line feed, and nowhere else, as `patch` does."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)
