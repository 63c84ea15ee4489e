"""Bzlmod: which modules a workspace needs, and how stand-ins become modules."""

import os
import re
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
BAZEL_8S_OWN = (
    *(name for name in BAZELS_OWN if name != "apple_support"),
    "bazel_features",
    "rules_shell",
)
_PLATFORMS_VERSION = "0.0.9"  # the one that Bazel 7 asks for itself
_OVERRIDES = ("archive_override", "git_override", "local_path_override")


class Modules:
    """The MODULE.bazel files of a workspace, and the modules that they depend on."""

    def __init__(self, tree: SourceTree) -> None:
        self._tree, self._root_text = tree, tree.text(FILE)
        self.is_empty = not statements(self._root_text)

    @cached_property
    def files(self) -> dict[Path, str]:
        """The text of each MODULE.bazel by its path: the root module's, then the local ones'."""
        folders = [Path()]
        for call in calls(self._root_text, "local_path_override"):
            folders.append(Path(os.path.normpath(call.get("path", ""))))
        return {folder / FILE: self._tree.text(folder / FILE) for folder in folders}

    @cached_property
    def from_registry(self) -> dict[str, str]:
        """The modules that would be downloaded, each with the name that it goes under."""
        given = {call.get("name") for call in calls(self._root_text, "module")}
        for kind in _OVERRIDES:
            for call in calls(self._root_text, kind):
                given.add(call.get("module_name"))
        downloaded = {}
        for text in reversed(self.files.values()):
            for name, apparent in dependencies(text).items():
                if name not in given:
                    downloaded[name] = apparent
        return downloaded

    def with_dependencies(self, names: Iterable[str]) -> dict[Path, str]:
        """Return the text of each MODULE.bazel, with a bazel_dep for each name that it lacks."""
        names = list(names)
        texts = {}
        for path, text in self.files.items():
            if text and path in self._tree.entries:
                present = quoted_names(text)
                lacking = [name for name in names if name not in present]
                texts[path] = text + "\n" + _dependencies_on(lacking)
        if not self._root_text:
            texts[Path(FILE)] = _dependencies_on(names)
        return texts


def dependencies(text: str) -> dict[str, str]:
    """Map each bazel_dep of a MODULE.bazel to the repository name that it goes under."""
    found = {}
    for call in calls(text, "bazel_dep"):
        if "name" in call:
            found[call["name"]] = call.get("repo_name") or call["name"]
    return found


def quoted_names(text: str) -> set[str]:
    """Return the string literals in a MODULE.bazel that could name a module or a repository."""
    return set(re.findall(r"""["']([\w.-]+)["']""", text))


def make_module(folder: Path, name: str, needs: Iterable[str]) -> None:
    """Write a MODULE.bazel into `folder`, for a module that depends on `needs`."""
    folder.mkdir(parents=True, exist_ok=True)
    others = _dependencies_on(need for need in needs if need != name)
    (folder / FILE).write_text(f'module(name = "{name}")\n{others}')


def _dependencies_on(names: Iterable[str]) -> str:
    """Return a bazel_dep line for each module.

    All but `platforms` are overridden, so they need no version.
    """
    lines = []
    for name in names:
        version = _PLATFORMS_VERSION if name == "platforms" else ""
        lines.append(f'bazel_dep(name = "{name}", version = "{version}")\n')
    return "".join(lines)
