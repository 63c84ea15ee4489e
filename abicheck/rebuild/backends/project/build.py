"""Runs setup.py, CMake, Make or a command."""

import os
import re
import shlex
from pathlib import Path

from filelock import FileLock

from abicheck import cache
from abicheck.compilers.compiler import Compiler
from abicheck.errors import AbicheckError
from abicheck.inputs.files import open_path
from abicheck.inputs.wheel import open_wheel
from abicheck.library.info import LibraryInfo
from abicheck.rebuild.backends import BuildOutput, failure, needs
from abicheck.rebuild.backends.project.copy import SourceCopy, is_script, redirected
from abicheck.rebuild.backends.project.python import BuildPython
from abicheck.rebuild.backends.project.shell import Shell
from abicheck.rebuild.backends.project.steps import has_swallowed_error, op_sources
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.find import SelfBuildingProject
from abicheck.rebuild.sources.tree import Rewrites
from abicheck.rebuild.toolchain.sdk import CopiedSdk
from abicheck.rebuild.toolchain.toolchain import Toolchain
from abicheck.rebuild.toolchain.wrapper import LINK_LOG, STEP_LOG
from abicheck.rebuild.toolchain.wrappers_folder import CompilerWrappers
from abicheck.tensorflow.host import Host
from abicheck.util import progress

# CMake 4 refuses the projects that ask for less than 3.5.
_BUILD_TOOLS = ("cmake=3.31.8", "make=4.4.1", "ninja=1.13.2")
# They would bring this machine's headers, libraries or compilers into the build, or let it install
# into the user's own folders.
_INHERITED = re.compile(
    r"C(PLUS)?_INCLUDE_PATH|CPATH|LIBRARY_PATH|CUDA_?(HOME|PATH|ROOT|CXX)|PYTHONHOME"
    r"|PIP_(TARGET|PREFIX|USER|ROOT|PYTHON)|UV_(PYTHON|SYSTEM_PYTHON|PROJECT_ENVIRONMENT)|CONDA_PREFIX"
)
_CMAKE_WITHOUT_CUDA = "".join(
    f"set(CMAKE_DISABLE_FIND_PACKAGE_{name} ON)\n" for name in ("CUDA", "CUDAToolkit")
)


class ProjectBackend:
    def __init__(
        self, project: SelfBuildingProject, host: Host, request: Request, migrated: Rewrites
    ) -> None:
        self._project, self._host, self._request, self._migrated = project, host, request, migrated
        tree = project.tree
        cuda = needs.could_use_gpu(tree, host, request) or self._calls_nvcc()
        extras = needs.extras(host, request, needs.uses_openmp(tree, is_script), cuda)
        self._toolchain = Toolchain(
            host, Compiler(request.config, host.profile.stdlib), extras, CopiedSdk(host)
        )
        self._programs = CompilerWrappers(self._toolchain)
        self._scratch = cache.keyed("builds", "own", tree.root)
        self._copy = self._scratch / "copy" / (tree.root.name or "root")

    def dry_run(self) -> str:
        path = shlex.quote(str(self._programs.bin))
        return (
            f'cd {shlex.quote(str(self._copy))} && export PATH={path}:"$PATH" && {self._script()}'
        )

    def build(self, stage: Path) -> BuildOutput:
        project, request, scratch = self._project, self._request, self._scratch
        self._toolchain.provision(request.conda)
        self._programs.provision()
        tools = request.conda.provide(*_BUILD_TOOLS)
        scratch.mkdir(parents=True, exist_ok=True)
        with FileLock(scratch / "lock"):
            copy = SourceCopy(project.tree, self._copy, self._migrated, self._programs)
            shell = Shell(self._copy, scratch / "build.log", request.migrate)
            for log in (shell.log, scratch / "links", scratch / "steps"):
                log.write_bytes(b"")
            python = BuildPython(self._host, request.conda, shell, project.tree.root)
            shell.environment = self._environment([python.folder / "bin", tools / "bin"])
            shell.environment |= python.environment()
            if self._runs_python():
                python.provision()
            with progress.task(f"Building for {self._host}"):
                if project.system == "python":
                    python.build_wheel(self._copy, self._copy / "dist")
                else:
                    # pip must build with the chosen TensorFlow, and not fetch the pinned one.
                    own_pip = {"PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_DEPS": "1"}
                    shell.run(["sh", "-c", self._script()], extra_environ=own_pip)
            files = copy.new_files(stage)
            # A script, an optional Extension and `-cmd` in a Makefile all go on after an error.
            is_script_run = project.system == "command"
            if has_swallowed_error(scratch / "steps", project.tree, self._copy, is_script_run):
                raise shell.failure()
            if not files:
                raise AbicheckError(
                    f"the build made no shared library or wheel. {failure.where_is(shell.log)}"
                )
            ops = [] if project.targets or request.into else op_sources(project.tree)
            if ops and not any(map(_has_extension, files.values())):
                raise shell.failure(what=f"the build left out every op, such as that of {ops[0]}")
            searched = os.fsdecode((scratch / "links").read_bytes()).split("\0")[:-1]
            libraries = [*map(Path, dict.fromkeys(searched)), *self._toolchain.library_folders]
            return BuildOutput(files, libraries, retag=True)

    def _script(self) -> str:
        system, targets = self._project.system, self._project.targets
        jobs = f"-j{os.cpu_count() or 1}"
        if system == "cmake":
            chosen = shlex.join(["--target", *targets]) if targets else ""
            return (
                f"cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build {jobs} {chosen}"
            )
        if system == "make":  # in order: few Makefiles of this kind state all their dependencies
            return shlex.join(["make", *targets])
        if system == "python":
            return "python -m build --wheel --no-isolation"
        return redirected(self._request.command or "", self._programs)

    def _calls_nvcc(self) -> bool:
        """Such a build cannot do without it, even for a TensorFlow that has no GPU."""
        tree, call = self._project.tree, r"(?m)^[^#\n]*\bnvcc\b|LANGUAGES[^)]*\bCUDA\b"
        if self._request.cuda is False or not tree.has_cuda:
            return False
        return bool(re.search(call, self._request.command or "")) or tree.mentions(call, is_script)

    def _runs_python(self) -> bool:
        call = r"(?i)python|\bpip3?\b|\.py\b"
        return bool(re.search(call, self._script())) or self._project.tree.mentions(call, is_script)

    def _environment(self, more_programs: list[Path]) -> dict[str, str]:
        variables = {k: v for k, v in os.environ.items() if not _INHERITED.fullmatch(k)}
        path = [self._programs.bin, *more_programs, variables.get("PATH", os.defpath)]
        prefixes = [folder.parent for folder in self._toolchain.package_folders]
        cmake = self._scratch / "toolchain.cmake"
        cmake.write_text("" if self._toolchain.cuda else _CMAKE_WITHOUT_CUDA)
        variables |= self._toolchain.sdk.environment()
        variables |= {
            "PATH": os.pathsep.join(map(str, path)),
            "CC": "gcc",
            "CXX": "g++",
            "AR": "ar",
            "LDSHARED": "gcc -shared",
            "LDCXXSHARED": "g++ -shared",
            "CMAKE_TOOLCHAIN_FILE": str(cmake),
            "CMAKE_PREFIX_PATH": os.pathsep.join(map(str, prefixes)),
            "PKG_CONFIG_LIBDIR": os.pathsep.join(f"{each}/lib/pkgconfig" for each in prefixes),
            LINK_LOG: str(self._scratch / "links"),
            STEP_LOG: str(self._scratch / "steps"),
        }
        if self._toolchain.cuda:
            home = str(self._programs.folder)
            variables |= {"CUDA_HOME": home, "CUDA_PATH": home, "TF_NEED_CUDA": "1"}
            variables["CUDACXX"] = f"{home}/bin/nvcc"
        return variables


def _has_extension(file: Path) -> bool:
    artifact = open_wheel(file) if file.suffix == ".whl" else open_path(file)
    is_damaged = bool(artifact.unreadable)  # which the check will report
    return is_damaged or any(LibraryInfo(each).uses_tensorflow for each in artifact.libraries)
