"""Decides which repositories abicheck supplies to a workspace, and hands them to Bazel."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from abicheck import cache
from abicheck.compilers.conda import Conda
from abicheck.rebuild.backends.bazel import modules, setup_macros, stand_ins, starlark
from abicheck.rebuild.backends.bazel.libraries import StandInLibraries
from abicheck.rebuild.backends.bazel.project import BazelProject
from abicheck.rebuild.backends.bazel.repositories import (
    STAND_INS,
    STARLARK,
    TOOLCHAIN,
    Repositories,
)
from abicheck.rebuild.backends.bazel.stand_ins import LIBRARIES, PROTOBUF, SENTENCEPIECE
from abicheck.rebuild.request import Request
from abicheck.tensorflow.host import Host

_BUILT_IN = {*starlark.BUILT_IN, "local_config_cc", "rules_java"}
_TENSORFLOWS_TOOLCHAIN = "rules_ml_toolchain"  # abicheck's takes its place
# A module's own use of abicheck's rules may have brought in the usual name.
_TOOLCHAIN_MODULE = "abicheck_cc"
_MODULE_NAME = re.compile(r"[a-z]([a-z0-9._-]*[a-z0-9])?")


class RepositoryOverrides:
    """The repositories or modules of a workspace that stand-ins replace, and Bazel's flags."""

    def __init__(
        self,
        project: BazelProject,
        host: Host,
        repositories: Repositories,
        forced: Collection[str],
        request: Request,
    ) -> None:
        """`forced` are replaced even if the workspace declares them."""
        self._python, self._is_bazel_8 = request.python, request.bazel.major >= 8
        self._project, self._host, self._repositories = project, host, repositories
        toolchain = repositories.toolchain
        has_modules = project.has_module_file if self._is_bazel_8 else project.uses_modules
        self.uses_modules = bool(toolchain) and has_modules
        self.toolchain = _TOOLCHAIN_MODULE if self.uses_modules else TOOLCHAIN
        self._mentioned = set(project.mentions.repositories)
        self._has_protos = False
        if toolchain:
            has_proto_rules = bool(project.files_matching(r"proto_library\("))
            self._has_protos = has_proto_rules or SENTENCEPIECE in self._mentioned
        if self._has_protos:
            self._mentioned.add(PROTOBUF)
        self.forced = self._all_forced(forced)
        unused = set(self.forced)
        if toolchain:
            unused.add(_TENSORFLOWS_TOOLCHAIN)
        self.workspace_file = setup_macros.without_setup(
            project.workspace_file,
            project.tree,
            lambda load: load.repository in unused and not stand_ins.has_file(load),
        )
        self._declared = starlark.declared_in(self.workspace_file)
        # Each stand-in, and the name that the workspace knows it by
        self.names = {name: name for name in (*STAND_INS, "abicheck") if name not in self._declared}
        self.names |= {name: name for name in self.forced}
        self._replaced_modules: set[str] = set()
        if self.uses_modules:
            self._choose_modules()

    def _all_forced(self, requested: Collection[str]) -> set[str]:
        """Return the repositories to replace even if they are declared, `requested` among them."""
        project, toolchain = self._project, self._repositories.toolchain
        forced = set(requested)
        if toolchain:  # these would ask whichever Python is on PATH
            forced |= stand_ins.aliases_of_tensorflow(project.mentions)
        if toolchain and toolchain.cuda:  # the workspace's own would look for this machine's
            forced.add("local_config_cuda")
        if stand_ins.TENSORFLOW in requested or (toolchain and project.uses_tensorflow_sources):
            forced |= self._mentioned & set(stand_ins.WITH_TENSORFLOW)
        return forced

    @property
    def has_macros(self) -> bool:
        """Whether the WORKSPACE is in use and loads macros.

        Macros can declare repositories, and only Bazel can follow them.
        """
        return not self.uses_modules and any(starlark.loads(self.workspace_file))

    def complete(self, listing: str | None) -> None:
        """Drop the stand-ins for repositories that the workspace declares, and add any it lacks.

        `listing` is of the repositories that Bazel found, or None if it failed to.
        """
        if self.uses_modules:
            return
        if listing is None:  # a macro wanted more than a stand-in has
            declared = {name for name in STAND_INS if "local_config" not in name}
        else:  # Bazel's own defaults and abicheck's own declarations are not the workspace's
            own = r"(?m)^(?!/DEFAULT).*(?<!_prepared_repository) rule //external:(\S+)$"
            declared = set(re.findall(own, listing)) - {"abicheck"}
        for name in declared - self.forced:
            self.names.pop(name, None)
        if listing is not None and self._repositories.toolchain:
            self.names |= {name: name for name in self._lacking(declared | self._declared)}

    def rewrites(self) -> dict[Path, str]:
        """Return the new text, by path, of the WORKSPACE or the module files in the copy."""
        project = self._project
        if self.uses_modules:
            injected = [name for name in self.names if name not in self._replaced_modules]
            rewrites = project.modules.with_dependencies([self.toolchain, *injected])
            # With this file, Bazel does not add its defaults, which would all be downloaded.
            own = project.tree.text("WORKSPACE.bzlmod")
            return rewrites | {Path("WORKSPACE.bzlmod"): own or self.workspace_file}
        if self.workspace_file == project.workspace_file:
            return {}
        return {Path(project.workspace_name): self.workspace_file}

    def notices(self) -> Iterator[str]:
        """Yield messages about the set-up macros left out, and the unusual stand-ins in use."""
        if self.workspace_file != self._project.workspace_file:
            yield "Doing without the WORKSPACE's set-up macros: their repositories have stand-ins."
        used = self._mentioned.intersection(self.names.values())
        unusual = sorted(used.intersection(stand_ins.KNOWN).difference(STAND_INS))
        if unusual:
            yield f"Standing in for {', '.join(f'@{name}' for name in unusual)}."

    def flags(self, folder: Path) -> list[str]:
        """Return the flags that make Bazel take each supplied repository from below `folder`."""
        flag = "--override_module" if self.uses_modules else "--override_repository"
        names = [*self.names, LIBRARIES]
        if self._repositories.toolchain:
            names.append(self.toolchain)
        flags = [f"{flag}={name}={folder / name}" for name in names]
        if self._is_bazel_8:
            flags.append("--enable_workspace")
            # It would load Java's and protobuf's rules from stand-ins that do not have them.
            if "rules_java" in self.names:
                flags.append("--incompatible_autoload_externally=")
        return flags

    def write(self, folder: Path, conda: Conda) -> None:
        """Fill `folder` anew with the stand-ins, @abicheck_libraries and the toolchain."""
        cache.remove(folder)
        toolchain = self._repositories.toolchain
        has_cuda = bool(toolchain and toolchain.cuda)
        self._libraries.write(folder / LIBRARIES, conda, self._has_protos, has_cuda)
        fixed, mentions = self._repositories.folder, self._project.mentions
        for name, apparent in self.names.items():
            own = STARLARK / "repositories/bazel_8" / name
            base = own if self._is_bazel_8 and own.is_dir() else fixed / name
            stand_ins.write(name, apparent, mentions, base, folder / name)
        if toolchain:
            stand_ins.write(TOOLCHAIN, "", mentions, fixed / TOOLCHAIN, folder / self.toolchain)
        if self.uses_modules:
            for name in (*self.names, LIBRARIES, self.toolchain):
                if not (folder / name / modules.FILE).exists():
                    modules.make_module(folder / name, name, [LIBRARIES, "platforms"])

    @property
    def library_folders(self) -> list[Path]:
        """The folders of the shared libraries that the stand-ins link."""
        return self._libraries.library_folders

    @property
    def _libraries(self) -> StandInLibraries:
        """The repository @abicheck_libraries, for the stand-ins that the workspace uses."""
        used = [name for name, apparent in self.names.items() if apparent in self._mentioned]
        if "protobuf" in self.names:
            used.append("protobuf")
        if stand_ins.TENSORFLOW in used and stand_ins.uses_lite(self._project.mentions):
            used += [stand_ins.LITE, "flatbuffers"]
        python = None
        if self._project.files_matching(r"pybind|python_headers|python_runtime"):
            python = self._python or self._host.likely_python
        workspace_file, digest = self._project.workspace_file, self._repositories.header_digest
        return StandInLibraries(self._host, used, workspace_file, digest, python)

    def _lacking(self, declared: set[str]) -> set[str]:
        """Name the undeclared repositories that have a stand-in, or whose files are loaded."""
        project = self._project
        own = starlark.own_names(project.workspace_file)
        wanted = set(stand_ins.KNOWN)
        for repository, loaded_files in project.mentions.symbols.items():
            if loaded_files:
                wanted.add(repository)
        return (self._mentioned & wanted) - declared - own - _BUILT_IN - {TOOLCHAIN}

    def _choose_modules(self) -> None:
        """Choose the modules that stand-ins replace, and the stand-ins to add as new modules.

        If every module from the registry has a stand-in, all are replaced, so that no network is
        needed. Otherwise only the forced ones are.
        """
        project = self._project
        registry = project.modules.from_registry
        named = modules.quoted_names(project.modules.files[Path(modules.FILE)])
        bazels_own = modules.BAZEL_8S_OWN if self._is_bazel_8 else modules.BAZELS_OWN
        is_offline = registry.keys() <= {*stand_ins.KNOWN, *bazels_own, "abicheck"}
        if is_offline:
            local = named - registry.keys()
            replaced = {name: name for name in bazels_own if name not in local} | registry
        else:
            replaced = {name: registry[name] for name in registry if name in self.forced}
        injected = self._lacking(self._declared | named) | (self.forced - named)
        self._replaced_modules = set(replaced) - injected
        self.names = dict(replaced)
        for name in sorted(injected):
            if _MODULE_NAME.fullmatch(name):
                self.names[name] = name
