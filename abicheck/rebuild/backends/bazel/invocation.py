"""One run of Bazel over a project, with one toolchain and one choice of stand-ins."""

import json
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from abicheck import cache
from abicheck.binary.formats import has_library_name
from abicheck.cache import folders
from abicheck.errors import AbicheckError
from abicheck.rebuild.backends import needs
from abicheck.rebuild.backends.bazel.overrides import RepositoryOverrides
from abicheck.rebuild.backends.bazel.project import BazelProject
from abicheck.rebuild.backends.bazel.repairs import repairs
from abicheck.rebuild.backends.bazel.repositories import (
    STARLARK,
    Repositories,
    abicheck_program,
    bazel_cpu,
)
from abicheck.rebuild.backends.bazel.server import Bazel
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.backends.heartbeat import building
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.tree import Rewrites
from abicheck.rebuild.toolchain.toolchain import Toolchain
from abicheck.tensorflow.host import Host
from abicheck.util import progress

_SHARED_LIBRARIES = (
    'let all = attr(linkshared, 1, kind("cc_binary rule", {0})) + kind(cc_shared_library, {0}) '
    r'+ filter("\.so$", kind(no_stand_in, {0})) in $all - attr(tags, "\bmanual\b", $all)'
)
_NAMES_A_LIBRARY = r"""linkshared|cc_shared_library|\.so["']"""
_OLD_PLATFORMS = "@bazel_tools//platforms"
_LONG_BUILD = 300  # files


class _Compilation(NamedTuple):
    """A C++ compilation that Bazel would run for a target."""

    target: str
    words: list[str]  # of its command


class NeedsCuda(AbicheckError):
    """A target has CUDA sources, and the toolchain was set up without CUDA."""


@dataclass(frozen=True)
class Outcome:
    """The files that one run of Bazel built, and the targets that failed."""

    files: dict[str, Path]
    failures: dict[str, str]  # by target, what was said of it
    output: str  # all that Bazel said


class Invocation:
    """One run of Bazel over a copy of a project, with one toolchain and choice of stand-ins."""

    def __init__(
        self,
        project: BazelProject,
        host: Host,
        request: Request,
        toolchain: Toolchain | None,
        forced: Sequence[str],
        migrated: Rewrites,
    ) -> None:
        """Without a toolchain, the workspace is built with its own config."""
        self._project, self._host, self._request = project, host, request
        is_local = bool(toolchain) and not (request.bazel.arguments or project.sets_a_strategy)
        self.toolchain, self._repositories = toolchain, Repositories(host, toolchain, is_local)
        self.overrides = RepositoryOverrides(project, host, self._repositories, forced, request)
        self._rewrites = dict(migrated)
        if toolchain and not project.loose:
            self._rewrites |= repairs(project.tree, host)
        self._rewrites |= self.overrides.rewrites()
        self._root = project.root
        self.bazel = Bazel(self._root, request, host)
        self._supplied = self.bazel.scratch / "repositories"
        self._old_platforms: list[str] = []

    def dry_run(self) -> str:
        """Return the shell command that would run this build."""
        # Without asking Bazel, what macros declare is unknown.
        self.overrides.complete(None if self.overrides.has_macros else "")
        command = [*self.bazel.startup, "build", *self._build_flags(), "--"]
        command += self._project.targets or ["//..."]
        # Name the user's own folder, unless the build needs files that only the copy has.
        folder = self._project.tree.root
        if self._rewrites or self._project.loose:
            folder = self._root
        return f"cd {shlex.quote(str(folder))} && {shlex.join(command)}"

    def run(self, targets: Sequence[str], stage: Path, announced: set[str]) -> Outcome:
        """Build the targets, or else every shared library, and copy the results below `stage`.

        Notices in `announced` are not repeated, and new ones are added to it.
        """
        conda, bazel = self._request.conda, self.bazel
        bazel.installation.provision(conda)
        self._repositories.provision(conda)
        self._root.mkdir(parents=True, exist_ok=True)
        with self._project.lock(), bazel.running():
            with progress.task("Reading the workspace"):
                self._lay_out()
                targets = targets or self._shared_libraries()
                notices: list[str] = []
                # One who mends a release can do nothing about its workspace.
                if not self._request.release:
                    notices += self.overrides.notices()
                compilations = self._compilations(targets)
                notices += self._review_commands(compilations)
            for notice in notices:
                if notice not in announced:
                    conda.announce(notice)
            announced.update(notices)
            with building(self._host, conda.announce, bazel.steps_done):
                self._try_own_sources_first(compilations)
                is_whole, events = bazel.build(*self._build_flags(), "--", *targets)
            if not is_whole and not events.failures:
                raise bazel.failure()
            return Outcome(_copy_results(events.files, stage), events.failures, bazel.last_output())

    def _lay_out(self) -> None:
        """Write the copy of the workspace, and the repositories that abicheck supplies to it."""
        project, overrides, conda = self._project, self.overrides, self._request.conda
        if project.loose:
            assert self.toolchain
            flags = []
            if self.toolchain.extras.openmp:
                flags.append("-fopenmp")
            if self.toolchain.cuda:
                flags.append("-DGOOGLE_CUDA=1")
            project.lay_out_loose(self._rewrites, self._request.loose, flags)
        else:
            project.lay_out(self._rewrites)
        listing: str | None = ""
        if overrides.has_macros:
            overrides.write(self._supplied, conda)
            query = "query", *self._query_flags(), "--output=location", "//external:*"
            listing = self.bazel.try_run(*query)
        overrides.complete(listing)
        overrides.write(self._supplied, conda)
        if not overrides.uses_modules and project.files_matching(_OLD_PLATFORMS):
            self._restore_old_platforms()

    def _common_flags(self) -> list[str]:
        """Return the flags that builds and queries share, which choose the repositories."""
        flags = ["--color=no", "--curses=no"]
        # Bazel would write a MODULE.bazel and its lock file into the user's tree.
        if self.overrides.uses_modules:
            flags += ["--enable_bzlmod", "--lockfile_mode=off"]
        elif not self.toolchain and self._project.has_module_file:
            flags.append("--lockfile_mode=off")
        else:
            flags.append("--noenable_bzlmod")
        flags += [*self.overrides.flags(self._supplied), *self._old_platforms]
        variables = self._repositories.sdk.environment()
        if self.toolchain:
            variables["BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN"] = "1"
        if self.overrides.uses_modules:  # for a module that uses abicheck's own rules
            variables |= {
                "ABICHECK": abicheck_program(),
                "ABICHECK_TF": self._host.source.argument(),
            }
        return flags + [f"--repo_env={name}={value}" for name, value in variables.items()]

    def _build_flags(self) -> list[str]:
        """Return all the flags of `bazel build`, with the user's own arguments last."""
        if self.toolchain:
            toolchain = f"@{self.overrides.toolchain}//:toolchain"
            chosen = ["--compilation_mode=opt", f"--extra_toolchains={toolchain}"]
            # A sandbox links TensorFlow's ten thousand headers for each file, and hides /tmp.
            chosen.append("--spawn_strategy=local")
            if self.toolchain.compiler.is_cross:
                platform = f"--platforms=@{self.overrides.toolchain}//:platform"
                chosen += [platform, f"--cpu={bazel_cpu(self._host.machine)}"]
        else:
            chosen = ["--noincompatible_sandbox_hermetic_tmp", f"--config={self._request.config}"]
        chosen += ["--keep_going", "--experimental_convenience_symlinks=ignore"]
        if self._request.jobs:
            chosen.append(f"--jobs={self._request.jobs}")
        return [*self._common_flags(), *chosen, *self._request.bazel.arguments]

    def _query_flags(self) -> list[str]:
        """Return the flags of `bazel query` and `bazel info`.

        The user's arguments that decide which repositories there are apply to queries too.
        """
        shared = re.compile(
            r"--(no)?enable_bzlmod|--(override_repository|override_module|repo_env|distdir|registry)="
        )
        return [*self._common_flags(), *filter(shared.match, self._request.bazel.arguments)]

    def _restore_old_platforms(self) -> None:
        """Override @bazel_tools with one that has the `platforms` package, if Bazel's lacks it."""
        install_base = self.bazel.run("info", *self._query_flags(), "install_base").strip()
        tools = Path(install_base, "embedded_tools")

        def make(folder: Path) -> None:
            """Fill `folder` with links to Bazel's own tools, and the `platforms` package."""
            for entry in tools.iterdir():
                (folder / entry.name).symlink_to(entry)
            shutil.copytree(STARLARK / "repositories/old_platforms", folder / "platforms")

        if not (tools / "platforms").exists():
            folder = folders.make_once(cache.keyed("toolchains", "bazel-tools", tools), make)
            self._old_platforms = [f"--override_repository=bazel_tools={folder}"]

    def _shared_libraries(self) -> list[str]:
        """Ask Bazel for the labels of the workspace's shared libraries. Raise if it has none."""
        flags = self._query_flags()
        listing = self.bazel.try_run("query", *flags, _SHARED_LIBRARIES.format("//..."))
        if listing is None:
            # Bazel 7 cannot load some old packages. Only those with a library matter.
            homes = self._project.packages_matching(_NAMES_A_LIBRARY + r"|pybind_extension\(")
            patterns = []
            for folder in homes:
                package = "/".join(folder.parts)
                patterns.append(f'"//{package}:all"')
            scope = f"set({' '.join(patterns)})" if patterns else "//..."
            listing = self.bazel.run("query", *flags, _SHARED_LIBRARIES.format(scope))
        if not listing.split():
            raise AbicheckError(
                f"{self._project.tree.root}: no cc_binary here has linkshared. "
                "Name a target to build"
            )
        return listing.split()

    def _compilations(self, targets: Sequence[str]) -> list[_Compilation]:
        """Ask what the targets would compile, unless the workspace's own config decides that."""
        if not self.toolchain:
            return []
        quoted = " ".join(f'"{target}"' for target in targets)
        query = f"mnemonic(CppCompile, deps(set({quoted})))"
        flags = ["--output=jsonproto", "--include_artifacts=false"]
        _, output = self.bazel.output("aquery", *self._build_flags(), *flags, query)
        graph = json.loads(output or "{}")
        labels = {target["id"]: target["label"] for target in graph.get("targets", [])}
        compilations = []
        for action in graph.get("actions", []):
            compilations.append(_Compilation(labels[action["targetId"]], action["arguments"]))
        return compilations

    def _try_own_sources_first(self, compilations: Sequence[_Compilation]) -> None:
        """Before a release's long build, compile its own sources, and raise if they fail.

        Bazel would start with other projects' files, and find an error here an hour later.
        """
        own = [target for target, _ in compilations if target.lstrip("@").startswith("//")]
        others = len(compilations) - len(own)
        if not own or others < _LONG_BUILD or self._project.targets or not self._request.release:
            return
        flags = *self._build_flags(), "--nokeep_going", "--output_groups=compilation_outputs"
        has_compiled, _ = self.bazel.build(*flags, "--", *dict.fromkeys(own))
        if not has_compiled:
            what = (
                f"its own sources do not compile, so {others:,} files of other projects were left "
                "alone. To build a part of it, name that part's targets"
            )
            raise BuildError(self.bazel.last_output(), self.bazel.log, what)

    def _review_commands(self, compilations: Sequence[_Compilation]) -> Iterator[str]:
        """Yield notices about the build's flags, such as which of the project's are overridden.

        Raise `NeedsCuda`, before anything is compiled, if a command needs a CUDA that is absent.
        """
        if not self.toolchain:
            yield f"Building with the workspace's own --config={self._request.config}."
            return
        flags_used: list[str] = []
        for _, words in compilations:
            if not self.toolchain.cuda and _uses_cuda(words):
                raise NeedsCuda(
                    "a target has CUDA sources. Name only CPU targets, or drop --no-cuda"
                )
            if self.toolchain.tensorflow_flags[0] in words:
                flags_used += words
        yield from needs.override_notices(self.toolchain, self._host, self._request, flags_used)


def _uses_cuda(words: Sequence[str]) -> bool:
    """Whether a compiler's command has a CUDA source, or a flag that turns CUDA on."""
    for word in words:
        if word.endswith(".cu") or word.startswith(("-nvcc_options", "-DGOOGLE_CUDA=1")):
            return True
    return False


def _copy_results(files: Mapping[str, Path], stage: Path) -> dict[str, Path]:
    """Copy the libraries and wheels among `files` below `stage`, and map names to the copies.

    A later attempt may overwrite Bazel's output.
    """
    copies = {}
    for name, path in files.items():
        if not (has_library_name(name) or name.endswith(".whl")):
            continue
        # Bazel names another repository's file from ../
        inside = "/".join(part for part in Path(name).parts if part != "..")
        copy = stage / inside
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        copies[inside] = copy
    return copies
