"""Bzlmod: which modules a workspace needs, and how stand-ins become modules."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from abicheck.rebuild.backends.bazel.starlark import calls, statements
from abicheck.rebuild.sources.tree import SourceTree

FILE = "MODULE.bazel"
# Bazel 7's own module depends on these, so it asks a registry unless each is overridden.
BAZELS_OWN = (
    *("platforms", "rules_cc", "rules_java", "rules_license", "rules_proto", "rules_python"),
    *("buildozer", "protobuf", "zlib", "apple_support"),
)
BAZEL_8S_OWN = (*(x for x in BAZELS_OWN if x != "apple_support"), "bazel_features", "rules_shell")
_PLATFORMS_VERSION = "0.0.9"  # the one that Bazel 7 asks for itself
_OVERRIDES = ("archive_override", "git_override", "local_path_override")


class Modules:
    def __init__(self, tree: SourceTree) -> None:
        self._tree, self._root = tree, tree.text(FILE)
        self.is_empty = not statements(self._root)

    @cached_property
    def files(self) -> dict[Path, str]:
        """The root module's and the local ones'."""
        paths = (call.get("path", "") for call in calls(self._root, "local_path_override"))
        folders = [Path(), *(Path(os.path.normpath(path)) for path in paths)]
        return {folder / FILE: self._tree.text(folder / FILE) for folder in folders}

    @cached_property
    def from_registry(self) -> dict[str, str]:
        """The modules that would be downloaded, each with the name that it goes under."""
        given = {call.get("module_name") for kind in _OVERRIDES for call in calls(self._root, kind)}
        given |= {call.get("name") for call in calls(self._root, "module")}
        return {
            name: apparent
            for text in reversed(self.files.values())
            for name, apparent in dependencies(text).items()
            if name not in given
        }

    def with_dependencies(self, names: Iterable[str]) -> dict[Path, str]:
        """The files in the tree, with these added wherever they are not yet named."""
        names = list(names)
        return {
            path: text + "\n" + _dependencies_on(n for n in names if f'"{n}"' not in text)
            for path, text in self.files.items()
            if text and path in self._tree.entries
        } | ({} if self._root else {Path(FILE): _dependencies_on(names)})


def dependencies(text: str) -> dict[str, str]:
    found = (call for call in calls(text, "bazel_dep") if "name" in call)
    return {call["name"]: call.get("repo_name") or call["name"] for call in found}


def make_module(folder: Path, name: str, needs: Iterable[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    others = _dependencies_on(need for need in needs if need != name)
    (folder / FILE).write_text(f'module(name = "{name}")\n{others}')


def _dependencies_on(names: Iterable[str]) -> str:
    """The others are all overridden, so they need no version."""
    versions = defaultdict(str, platforms=_PLATFORMS_VERSION)
    return "".join(f'bazel_dep(name = "{n}", version = "{versions[n]}")\n' for n in names)
