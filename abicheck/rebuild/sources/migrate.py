"""The mechanical renames that bring old sources up to a TensorFlow."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from abicheck.rebuild.sources.tree import Rewrites, SourceTree, is_cxx
from abicheck.tensorflow.host import Host


class Rename(NamedTuple):
    old: str
    new: str
    since: int  # the minor release that dropped the old spelling
    error: str  # what a compiler says of it


# A protobuf may have a field called error_message, so the object has to be known for a Status.
_STATUS = r"\w*[sS]tatus\w*|st|STATUSES"
_USED_AS_STATUS = re.compile(r"\bStatus\b[\s&*]*(?:const\s+)?(\w+)|\b(\w+)(?:\.|->)ok\(\)")
_ANNOTATIONS = "(?:PT_)?GUARDED_BY|(?:EXCLUSIVE|SHARED)_LOCKS_REQUIRED|LOCKS_EXCLUDED"
_RENAMES = (
    # Other libraries have a Status::OK() too, and keep it.
    Rename(r"(?<![\w:])((?:::)?(?:(?:tensorflow|tf|tsl)::)?Status)::OK\(\)", r"\1()", 11, "'OK'"),
    Rename(r"\bValueOrDie\(\)", "value()", 11, "'ValueOrDie'"),
    Rename(
        rf"(?<![\w.>:])((?:\w+(?:\(\))?(?:\.|->))*(?:{_STATUS})(?:\(\))?(?:\.|->))"
        r"error_message\(\)",
        r"std::string(\1message())",
        13,
        "'error_message'",
    ),
    Rename(r"\b(Get)?Cuda([23]D)?LaunchConfig\b", r"\1Gpu\2LaunchConfig", 2, "Cuda.*LaunchConfig"),
    Rename(rf"(?<!define )\b({_ANNOTATIONS})\(", r"TF_\1(", 2, _ANNOTATIONS),
    Rename(
        r"\b(flat|scalar|vec|matrix|tensor|TypeConstraint)<(?:std::|tensorflow::)?string\b",
        r"\1<::tensorflow::tstring",
        2,
        "Specified Data Type not supported",
    ),
)


def migrated(tree: SourceTree, host: Host) -> dict[Path, str]:
    """The sources that change."""
    renames = [rename for rename in _RENAMES if host.is_at_least(rename.since)]
    changed = {}
    for path, old in tree.texts(is_cxx):
        new, found = old, _USED_AS_STATUS.findall(old)
        statuses = "|".join(sorted({"s", *map("".join, found)}))
        for rename in renames if "tensorflow" in old else ():
            new = re.sub(rename.old.replace("STATUSES", statuses), rename.new, new)
        if new != old:
            changed[path] = new
    return changed


def would_mend(errors: str) -> bool:
    return any(re.search(rename.error, errors) for rename in _RENAMES)


def patch(tree: SourceTree, rewrites: Rewrites) -> str:
    """Return the rewrites as a diff, for `patch -p1` or `git apply` in the tree's root."""

    def lines(text: str) -> list[str]:
        return re.findall(r"[^\n]*\n|[^\n]+", text)

    def differences() -> Iterator[str]:
        for path, new in rewrites.items():
            names = f"a/{path}\t", f"b/{path}\t"  # the tab ends a name that has spaces
            for line in difflib.unified_diff(lines(tree.text(path)), lines(new), *names):
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"

    return "".join(differences())
