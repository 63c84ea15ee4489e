"""A Bazel workspace as it is, and the copy of it, or of loose sources, that is built."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from abicheck import cache
from abicheck.rebuild.backends.bazel import modules, starlark
from abicheck.rebuild.backends.bazel.repositories import STARLARK, write_settings
from abicheck.rebuild.backends.bazel.stand_ins import TENSORFLOW
from abicheck.rebuild.request import LooseOptions
from abicheck.rebuild.sources.find import Workspace
from abicheck.rebuild.sources.loose import LooseSources
from abicheck.rebuild.sources.tree import Rewrites
from abicheck.util.files import read_text


class BazelProject:
    def __init__(self, found: Workspace | LooseSources) -> None:
        self.tree = found.tree
        self.loose = found if isinstance(found, LooseSources) else None
        self.targets = (
            (f"//:{found.library}",) if isinstance(found, LooseSources) else found.targets
        )
        self.workspace_name = "WORKSPACE.bazel" if self._text("WORKSPACE.bazel") else "WORKSPACE"
        self.workspace_file = self._text(self.workspace_name)
        self.modules = modules.Modules(self.tree)

    @cached_property
    def mentions(self) -> starlark.RepositoryReferences:
        return starlark.RepositoryReferences(self.tree)

    @property
    def has_module_file(self) -> bool:
        return not self.loose and (self.tree.root / modules.FILE).exists()

    @property
    def uses_modules(self) -> bool:
        """Many projects keep both files. Their WORKSPACE serves if it names all the same things."""
        if not self.has_module_file or self._has_setting(r"(common|build)\s.*--noenable_bzlmod"):
            return False
        declared = starlark.declared_in(self.workspace_file)
        needed = set(modules.dependencies(self._text(modules.FILE)).values())
        declared -= {call.get("name") for call in starlark.calls(self.workspace_file, "workspace")}
        is_bare = not declared and "load(" not in self.workspace_file and not self.modules.is_empty
        return is_bare or bool(needed - declared - {*modules.BAZELS_OWN, "bazel_skylib"})

    @property
    def wants_bazel_8(self) -> bool:
        pinned = re.search(r"\d+", self._text(".bazelversion"))
        return int(pinned[0]) >= 8 if pinned else self.has_module_file

    @property
    def uses_tensorflow_sources(self) -> bool:
        """Unless it names a checkout that is here."""
        for call in starlark.calls(self.workspace_file, "local_repository"):
            if call.get("name") == TENSORFLOW and (self.tree.root / call.get("path", "")).is_dir():
                return False
        return TENSORFLOW in self.mentions.repositories

    def defines_config(self, config: str) -> bool:
        return self._has_setting(rf"(build|common):{re.escape(config)}\s")

    def files_matching(self, pattern: str) -> list[Path]:
        return [p for p, text in self.tree.texts(starlark.is_starlark) if re.search(pattern, text)]

    def packages_matching(self, pattern: str) -> list[Path]:
        """List the packages whose BUILD file matches, less those that the workspace ignores."""
        ignored = {Path(line) for line in self._text(".bazelignore").splitlines() if line}
        files = (f for f in self.files_matching(pattern) if f.name in ("BUILD", "BUILD.bazel"))
        return sorted({file.parent for file in files if ignored.isdisjoint(file.parents)})

    @property
    def root(self) -> Path:
        """The folder that Bazel runs in: a copy, as a rule's command may write to its sources."""
        if self.loose:
            return cache.keyed("builds", "sources", [self.tree.root, self.loose.sources])
        return self._copies.joinpath(*self.tree.root.parts[-self._levels_up - 1 :])

    @property
    def sets_a_strategy(self) -> bool:
        return self._has_setting(r"[^#\n]*--(\w*strategy|remote_executor)")

    def lay_out(self, rewrites: Rewrites) -> None:
        """Copy the workspace, with links beside it so that a path like ../library still works."""
        self.tree.copy_into(self.root, rewrites, lambda path: True)
        for level in range(self._levels_up):
            folder, original = self.root.parents[level], self.tree.root.parents[level]
            for entry in original.iterdir():
                if entry.name != ".git" and not os.path.lexists(folder / entry.name):
                    (folder / entry.name).symlink_to(entry)

    def lay_out_loose(self, rewrites: Rewrites, options: LooseOptions, flags: list[str]) -> None:
        """`flags` are for both compiling and linking."""
        assert self.loose
        root = self.root
        self.tree.link_into(root / "src", rewrites)
        (root / "WORKSPACE").touch()
        shutil.copyfile(STARLARK / "repositories/loose_sources/BUILD", root / "BUILD")
        headers = [path for path in self.tree.entries if path not in self.loose.sources]
        linking = [f"-L{folder}" for folder in options.library_folders]
        linking += [f"-l{name}" for name in options.libraries]
        settings: dict[str, object] = {
            "library": self.loose.library,
            "sources": [str("src" / path) for path in self.loose.sources],
            "headers": [str("src" / path) for path in headers],
            "includes": [str("src" / path) for path in self.loose.includes],
            "copts": list(map(_quoted, [*flags, *(f"-D{name}" for name in options.defines)])),
            "linkopts": list(map(_quoted, [*flags, *linking])),
        }
        write_settings(root, settings)

    @property
    def _copies(self) -> Path:
        return cache.keyed("builds", "links", [self.tree.root, self._levels_up])

    @cached_property
    def _levels_up(self) -> int:
        text = self.workspace_file + self._text(modules.FILE) + self._text(".bazelrc")
        most = max((found.count("..") for found in re.findall(r"(?:\.\./?)+", text)), default=0)
        return min(most, len(self.tree.root.parts) - 2)

    def _text(self, name: str) -> str:
        return "" if self.loose else self.tree.text(name)

    def _has_setting(self, pattern: str) -> bool:
        files = () if self.loose else self._rc_files(self.tree.root / ".bazelrc", set())
        return any(re.search(rf"(?m)^\s*{pattern}", text) for text in files)

    def _rc_files(self, path: Path, seen: set[Path]) -> Iterator[str]:
        if path not in seen:
            seen.add(path)
            yield (text := read_text(path).removeprefix("\ufeff"))
            for name in re.findall(r"(?m)^\s*(?:try-)?import\s+(\S+)", text):
                imported = self.tree.root / name.replace("%workspace%", str(self.tree.root))
                yield from self._rc_files(imported.resolve(), seen)


def _quoted(flag: str) -> str:
    """Bazel expands variables in a flag, then splits it as a shell would."""
    return shlex.quote(flag).replace("$", "$$")
