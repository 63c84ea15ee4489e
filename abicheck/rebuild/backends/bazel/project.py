"""A Bazel workspace as it is, and the copy of it, or of loose sources, that is built."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from abicheck import cache
from abicheck.binary.formats import has_library_name
from abicheck.rebuild.backends.bazel import modules, starlark
from abicheck.rebuild.backends.bazel.repositories import STARLARK, write_settings
from abicheck.rebuild.backends.bazel.stand_ins import TENSORFLOW
from abicheck.rebuild.request import LooseOptions
from abicheck.rebuild.sources.find import Workspace
from abicheck.rebuild.sources.loose import LooseSources
from abicheck.rebuild.sources.tree import Rewrites
from abicheck.util.files import names_in, read_text


class BazelProject:
    """A workspace or loose sources for Bazel: what the files declare, and the copy to build."""

    def __init__(self, found: Workspace | LooseSources) -> None:
        self.tree = found.tree
        self.loose: LooseSources | None = None
        self.targets: tuple[str, ...]
        if isinstance(found, LooseSources):
            self.loose = found
            self.targets = (f"//:{found.library}",)
        else:
            self.targets = found.targets
        self.workspace_name = "WORKSPACE.bazel" if self._text("WORKSPACE.bazel") else "WORKSPACE"
        self.workspace_file = self._text(self.workspace_name)
        self.modules = modules.Modules(self.tree)

    @cached_property
    def mentions(self) -> starlark.RepositoryReferences:
        """What the workspace's Starlark takes from other repositories."""
        return starlark.RepositoryReferences(self.tree)

    @property
    def has_module_file(self) -> bool:
        """Whether the project is a workspace with a MODULE.bazel."""
        return not self.loose and (self.tree.root / modules.FILE).exists()

    @property
    def uses_modules(self) -> bool:
        """Whether Bazel 7 needs Bzlmod to build the workspace.

        Many projects keep both files. Their WORKSPACE serves if it names all the same things.
        """
        if not self.has_module_file or self._has_setting(r"(common|build)\s.*--noenable_bzlmod"):
            return False
        declared = starlark.declared_in(self.workspace_file)
        needed = set(modules.dependencies(self._text(modules.FILE)).values())
        declared -= starlark.own_names(self.workspace_file)
        is_bare = not declared and "load(" not in self.workspace_file and not self.modules.is_empty
        return is_bare or bool(needed - declared - {*modules.BAZELS_OWN, "bazel_skylib"})

    @property
    def wants_bazel_8(self) -> bool:
        """Whether .bazelversion pins 8 or later, or with no pin, there is a MODULE.bazel."""
        if pinned := re.search(r"\d+", self._text(".bazelversion")):
            return int(pinned[0]) >= 8
        return self.has_module_file

    @property
    def uses_tensorflow_sources(self) -> bool:
        """Whether the workspace uses @org_tensorflow, and names no checkout of it that is here."""
        for call in starlark.calls(self.workspace_file, "local_repository"):
            if call.get("name") == TENSORFLOW and (self.tree.root / call.get("path", "")).is_dir():
                return False
        return TENSORFLOW in self.mentions.repositories

    def defines_config(self, config: str) -> bool:
        """Whether the workspace's .bazelrc defines this --config."""
        return self._has_setting(rf"(build|common):{re.escape(config)}\s")

    def files_matching(self, pattern: str) -> list[Path]:
        """List the Starlark files whose text matches a regular expression."""
        files = self.tree.texts(starlark.is_starlark)
        return [path for path, text in files if re.search(pattern, text)]

    def folders_of_prebuilt_libraries(self) -> list[Path]:
        """List the folders that have a shared library, other than an old copy of a target."""
        targets: set[str] = set()
        for _, text in self.tree.texts(starlark.is_starlark):
            targets |= starlark.declared_in(text)
        folders = set()
        for path in self.tree.entries:
            if has_library_name(path.name) and path.name not in targets:
                folders.add(self.tree.root / path.parent)
        return sorted(folders)

    def packages_matching(self, pattern: str) -> list[Path]:
        """List the packages whose BUILD file matches, less those that the workspace ignores."""
        ignored = {Path(line) for line in self._text(".bazelignore").splitlines() if line}
        packages = set()
        for file in self.files_matching(pattern):
            if file.name in ("BUILD", "BUILD.bazel") and ignored.isdisjoint(file.parents):
                packages.add(file.parent)
        return sorted(packages)

    @property
    def root(self) -> Path:
        """The folder that Bazel runs in: a copy, as a rule's command may write to its sources."""
        if self.loose:
            return cache.keyed("builds", "sources", [self.tree.root, self.loose.sources])
        return self._copies.joinpath(*self.tree.root.parts[-self._levels_up - 1 :])

    def lock(self) -> FileLock:
        """Return the lock on the copy, which builds for every TensorFlow share."""
        return FileLock((self.root if self.loose else self._copies) / ".lock")

    @property
    def sets_a_strategy(self) -> bool:
        """Whether the workspace's .bazelrc chooses how actions run, as in a sandbox or remotely."""
        return self._has_setting(r"[^#\n]*--(\w*strategy|remote_executor)")

    def lay_out(self, rewrites: Rewrites) -> None:
        """Copy the workspace, with links beside it so that a path like ../library still works."""
        self.tree.copy_into(self.root, rewrites, lambda path: True)
        for level in range(self._levels_up):
            folder, original = self.root.parents[level], self.tree.root.parents[level]
            for name in names_in(original):
                if name != ".git" and not os.path.lexists(folder / name):
                    (folder / name).symlink_to(original / name)

    def lay_out_loose(self, rewrites: Rewrites, options: LooseOptions, flags: list[str]) -> None:
        """Write a workspace that builds the loose sources into one library.

        `flags` are for both compiling and linking.
        """
        assert self.loose
        root = self.root
        self.tree.link_into(root / "src", rewrites)
        (root / "WORKSPACE").touch()
        shutil.copyfile(STARLARK / "repositories/loose_sources/BUILD", root / "BUILD")
        headers = [path for path in self.tree.entries if path not in self.loose.sources]
        defines = [f"-D{name}" for name in options.defines]
        linking = [f"-L{folder}" for folder in options.library_folders]
        linking += [f"-l{name}" for name in options.libraries]
        settings: dict[str, object] = {
            "library": self.loose.library,
            "sources": [str("src" / path) for path in self.loose.sources],
            "headers": [str("src" / path) for path in headers],
            "includes": [str("src" / path) for path in self.loose.includes],
            "copts": list(map(_quoted, [*flags, *defines])),
            "linkopts": list(map(_quoted, [*flags, *linking])),
        }
        write_settings(root, settings)

    @property
    def _copies(self) -> Path:
        """The cache's folder that holds the workspace's copy, and the folders above that."""
        return cache.keyed("builds", "links", [self.tree.root, self._levels_up])

    @cached_property
    def _levels_up(self) -> int:
        """How many folders above the workspace its files reach, by paths like ../../library."""
        text = self.workspace_file + self._text(modules.FILE) + self._text(".bazelrc")
        most = 0
        for climb in re.findall(r"(?<![\w.])(?:\.\.(?:/|(?![\w.])))+", text):
            most = max(most, climb.count(".."))
        return min(most, len(self.tree.root.parts) - 2)

    def _text(self, name: str) -> str:
        """Return the text of a file in the workspace, or "" if it is absent or there is none."""
        if self.loose:
            return ""
        return self.tree.text(name)

    def _has_setting(self, pattern: str) -> bool:
        """Whether a line of .bazelrc, or of a file that it imports, starts with a pattern."""
        if self.loose:
            return False
        texts = self._rc_files(self.tree.root / ".bazelrc", set())
        return any(re.search(rf"(?m)^\s*{pattern}", text) for text in texts)

    def _rc_files(self, path: Path, seen: set[Path]) -> Iterator[str]:
        """Yield the text of a bazelrc file, and of each file that it imports, directly or not."""
        if path in seen:
            return
        seen.add(path)
        text = read_text(path).removeprefix("\ufeff")
        yield text
        for name in re.findall(r"(?m)^\s*(?:try-)?import\s+(\S+)", text):
            imported = self.tree.root / name.replace("%workspace%", str(self.tree.root))
            yield from self._rc_files(imported.resolve(), seen)


def _quoted(flag: str) -> str:
    """Return a flag escaped for `copts` or `linkopts`.

    Bazel expands variables in a flag, then splits it as a shell would.
    """
    return shlex.quote(flag).replace("$", "$$")
