"""One run of a project's steps, such as Make and then setup.py, in a fresh copy of its files."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from abicheck import cache
from abicheck.analysis.extension import needs_tensorflow
from abicheck.errors import AbicheckError
from abicheck.inputs.files import open_path
from abicheck.inputs.wheel import open_wheel
from abicheck.library.info import LibraryInfo
from abicheck.rebuild.backends import BuildOutput, failure, needs
from abicheck.rebuild.backends.failure import BuildError, LeftOutOps, needs_cuda
from abicheck.rebuild.backends.heartbeat import building
from abicheck.rebuild.backends.project import cython, environment, left_out
from abicheck.rebuild.backends.project.compiler_runs import CompilerRuns
from abicheck.rebuild.backends.project.copy import SourceCopy, is_script, redirected
from abicheck.rebuild.backends.project.environment import CudaUse
from abicheck.rebuild.backends.project.python import BuildPython
from abicheck.rebuild.backends.project.shell import Shell
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.find import SelfBuildingProject
from abicheck.rebuild.sources.plan import BuildStep, compiling_goals
from abicheck.rebuild.sources.tree import Rewrites, op_sources
from abicheck.rebuild.toolchain import protoc
from abicheck.rebuild.toolchain.sdk import CopiedSdk
from abicheck.rebuild.toolchain.wrapper import LINK_LOG, STEP_LOG
from abicheck.rebuild.toolchain.wrappers_folder import CompilerWrappers
from abicheck.tensorflow.host import Host
from abicheck.util.files import read_text
from abicheck.util.words import counted

# CMake 4 refuses the projects that ask for less than 3.5.
_BUILD_TOOLS = ("cmake=3.31.8", "make=4.4.1", "ninja=1.13.2")
# pip must build with the chosen TensorFlow, and not fetch the pinned one.
_OWN_PIP = {"PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_DEPS": "1"}
_LIBRARY_RULE = re.compile(r"(?m)(?<!# Not a target:\n)^([\w./+-]+\.so):")
_JOBS = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL")
_OLD_FLAG = "-Wstrict-prototypes"  # Python had it until 3.6, and setup.py may count on removing it


class Attempt:
    """One run of a project's own build in a fresh copy, with one toolchain and use of CUDA."""

    def __init__(
        self,
        project: SelfBuildingProject,
        host: Host,
        request: Request,
        migrated: Rewrites,
        cuda: CudaUse,
    ) -> None:
        self._project, self._host, self._request = project, host, request
        self._migrated, self._cuda = migrated, cuda
        tree = project.tree
        openmp = needs.uses_openmp(tree, is_script)
        has_cuda = cuda is not CudaUse.NONE
        self._toolchain = needs.toolchain_for(
            host, request, openmp, has_cuda, may_lower=True, sdk=CopiedSdk(host)
        )
        self._wrappers = CompilerWrappers(self._toolchain)
        key = [tree.root / project.folder, host.source.identity()]
        self._scratch = cache.keyed("builds", "own", key)
        self._copy = self._scratch / "copy" / (tree.root.name or "root")
        self._shell = Shell(self._copy, self._scratch / "build.log")
        self._python = BuildPython(host, request.conda, self._shell, tree.root, request.python)

    def dry_run(self) -> str:
        """Return the shell command that would run the project's steps."""
        export_path = f'export PATH={shlex.quote(str(self._wrappers.bin))}:"$PATH"'
        commands = []
        for step in self._project.steps:
            folder = self._copy / step.file.parent
            commands += [f"cd {shlex.quote(str(folder))}", export_path, self._command_for(step)]
        return " && ".join(commands)

    def run(self, stage: Path, prebuilt: Mapping[Path, Path] | None = None) -> BuildOutput:
        """Build, and copy the results below `stage`.

        `prebuilt` has libraries to put into the copy first, by their path in the project.
        """
        project, scratch = self._project, self._scratch
        self._toolchain.provision(self._request.conda)
        self._wrappers.provision()
        scratch.mkdir(parents=True, exist_ok=True)
        with FileLock(scratch / "lock"):
            copy = SourceCopy(project, self._copy, self._migrated, self._wrappers)
            copy.add(prebuilt or {})
            self._prepare()
            regenerated = self._regenerate_cython()
            with building(self._host, self._request.announce, self._files_done):
                self._run_steps(copy)
            runs = self._compiler_runs()
            notices = needs.override_notices(self._toolchain, self._host, self._request, runs.flags)
            for notice in notices:
                self._request.announce(notice)
            files = copy.staged(stage)
            self._require_ops(runs, list(files.values()))
            searched = os.fsdecode((scratch / "links").read_bytes()).split("\0")[:-1]
            libraries = [*map(Path, dict.fromkeys(searched)), *self._toolchain.library_folders]
            return BuildOutput(files, libraries, retag=True, regenerated=regenerated)

    def _prepare(self) -> None:
        """Empty the logs, and set up the build's tools, environment variables and Python."""
        scratch, shell, request = self._scratch, self._shell, self._request
        logs = {LINK_LOG: scratch / "links", STEP_LOG: scratch / "steps"}
        shell.clear_log()
        for log in logs.values():
            log.write_bytes(b"")
        programs = [self._python.folder / "bin", request.conda.provide(*_BUILD_TOOLS) / "bin"]
        if self._mentions(r"\bprotoc\b|find_package\(Protobuf"):
            cache.remove(scratch / "bin")
            protoc.provide(self._toolchain.sdk, request.conda, scratch / "bin/protoc")
            programs.insert(0, scratch / "bin")
        shell.environment = environment.variables(self._toolchain, programs, self._cuda, scratch)
        shell.environment |= self._python.environment()
        for variable, log in logs.items():
            shell.environment[variable] = str(log)
        if request.jobs:
            shell.environment |= dict.fromkeys(_JOBS, str(request.jobs))
            shell.environment["MAKEFLAGS"] = f"-j{request.jobs}"
        if self._mentions(_OLD_FLAG):
            shell.environment["CFLAGS"] = f"{os.environ.get('CFLAGS', '-O2')} {_OLD_FLAG}"
        if self._uses_python:
            self._python.provision()
            shell.environment |= self._python.cross_environment()
            self._python.install(request.build_requires)

    def _regenerate_cython(self) -> dict[Path, str]:
        """Run Cython again for the C that an old one made, and return each file's new text."""
        if not self._request.migrate:
            return {}
        stale = cython.stale_files(self._project.tree)
        if not (stale and self._uses_python):
            return {}
        self._request.announce(f"Running Cython again for {', '.join(map(str, stale))}.")
        cython.regenerate(stale, self._python, self._shell)
        return {path: read_text(self._copy / path) for path in stale}

    @property
    def _uses_python(self) -> bool:
        """Whether the build's commands or scripts mention Python or pip."""
        return self._mentions(r"(?i)python|\bpip3?\b|\.py\b")

    def _run_steps(self, copy: SourceCopy) -> None:
        """Run the project's steps in order, passing over those that earlier ones made needless."""
        steps, main_has_ops = self._project.steps, False
        for step in steps:
            if step.system == "python" and _has_wheel(copy) and _has_ops(copy):
                continue
            if step.is_fallback and main_has_ops:
                continue
            try:
                self._run_step(step, copy)
            except BuildError:
                if not self._may_go_on(step, copy):
                    raise
                notice = f"{step.file} failed, but only after it had built the ops."
                self._request.announce(notice)
            else:
                if step.system == "make" and not self._project.targets:
                    self._make_the_rest(step, copy)
            if not step.is_fallback and len(steps) > 1 and _has_ops(copy):
                main_has_ops = True

    def _may_go_on(self, failed: BuildStep, copy: SourceCopy) -> bool:
        """Whether a step failed only after it built the ops, which a later step will pack.

        A default goal may go on to pack or test, with tools that are not here.
        """
        last = self._project.steps[-1]
        is_packed_later = last.system == "python" and failed != last
        return is_packed_later and not self._compiler_runs().has_error and _has_ops(copy)

    def _run_step(self, step: BuildStep, copy: SourceCopy) -> None:
        """Run one step of the build, such as Make or setup.py, in that step's folder."""
        folder = self._copy / step.file.parent
        if len(self._project.steps) > 1 or folder != self._copy:
            self._request.announce(f"Building with {step.file}")
        if step.system == "python":
            self._build_wheel(folder, copy)
            return
        self._shell.run(["sh", "-c", self._command_for(step)], str(folder), _OWN_PIP)

    def _make_the_rest(self, step: BuildStep, copy: SourceCopy) -> None:
        """Run Make again, if its default goal has left out libraries that are needed."""
        script, folder = self._command_for(step), self._copy / step.file.parent
        if goals := self._further_goals(step, script, copy):
            listed = shlex.join(goals)
            self._request.announce(f"The default goal is not enough. Making {listed}.")
            self._shell.run(["sh", "-c", f"{script} {listed}"], str(folder), _OWN_PIP)

    def _further_goals(self, step: BuildStep, script: str, copy: SourceCopy) -> list[str]:
        """List what is still to make after a Makefile's first goal.

        That may be `clean`, an object file, or only one of a package's libraries.
        """
        folder = self._copy / step.file.parent
        if not copy.new_files():
            makefile = self._project.tree.text(step.file)
            return self._libraries_of_make(script, folder) or compiling_goals(makefile)[:1]
        is_packed = self._project.steps[-1].system == "python"
        if not (is_packed and self._compiler_runs().lacks_an_op):
            return []
        homes = {library.parent for library in copy.new_libraries()}
        goals = []
        for name in self._libraries_of_make(script, folder):
            library = folder / name
            if library.parent in homes and not library.exists():
                goals.append(name)
        return goals

    def _libraries_of_make(self, script: str, folder: Path) -> list[str]:
        """Ask Make for the shared libraries that it has a rule for."""
        rules = self._scratch / "rules"
        query = f"{script} --print-data-base --question > {shlex.quote(str(rules))} || true"
        self._shell.run(["sh", "-c", query], str(folder))
        libraries = sorted(_LIBRARY_RULE.findall(read_text(rules)))
        rules.unlink()  # it lists the variables, with any login
        return libraries

    def _build_wheel(self, folder: Path, copy: SourceCopy) -> None:
        """Run a Python project's build, and see to it that the wheel has the op libraries."""
        dist = folder / "dist"

        def new_wheels() -> list[Path]:
            return [file for file in copy.new_files() if file.parent == dist]

        def lacks_ops() -> bool:
            """Whether op libraries were built, and no wheel has one."""
            is_packed = any(map(_has_extension, new_wheels()))
            return not is_packed and any(map(_has_extension, copy.libraries()))

        _make_placeholders(folder)
        self._python.build_wheel(folder, dist)
        if lacks_ops():
            # setup.py may compile only when it installs, and by then has chosen what to pack.
            self._python.build_wheel(folder, dist)
        if lacks_ops():
            for wheel in new_wheels():
                for member in left_out.add_libraries(wheel, copy.libraries()):
                    self._request.announce(f"Adding {member}, which the project leaves out.")

    def _require_ops(self, runs: CompilerRuns, files: list[Path]) -> None:
        """Raise an error if a build that seemed to succeed did not build the project's ops.

        A script, an optional Extension and `-cmd` in a Makefile all go on after an error.
        """
        project, shell = self._project, self._shell
        is_script_run = any(step.system in ("command", "script") for step in project.steps)
        if runs.has_error and (is_script_run or runs.lacks_an_op):
            raise shell.failure()
        lacks_cuda = self._cuda is CudaUse.NONE and needs_cuda(shell.output())
        if lacks_cuda and (not files or (is_script_run and runs.lacks_an_op)):
            raise shell.failure()
        if not files:
            raise AbicheckError(
                f"the build made no shared library or wheel. {failure.where_is(shell.log)}"
            )
        if project.targets or self._request.into:
            return
        ops = op_sources(project.tree)
        if ops and not any(map(_has_extension, files)):
            what = f"the build left out every op, such as that of {ops[0]}"
            raise LeftOutOps(shell.output(), shell.log, what)

    def _files_done(self) -> str:
        """Return how many compilations and links have ended, worded as in "12 files"."""
        return counted(read_text(self._scratch / "steps").count("\n"), "file")

    def _compiler_runs(self) -> CompilerRuns:
        """Return what the compilers have done so far, from their wrappers' log."""
        return CompilerRuns(self._scratch / "steps", self._project.tree, self._copy)

    def _command_for(self, step: BuildStep) -> str:
        """Return the shell command that runs one step of the build."""
        targets = self._project.targets
        build_file = self._project.tree.text(step.file)
        switches = []
        if self._cuda is not CudaUse.ALL:
            switches = environment.gpu_switches_off(build_file)
        if step.system == "cmake":
            configure = ["cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Release"]
            configure += [f"-D{switch}" for switch in switches]
            build = ["cmake", "--build", "build", f"-j{self._request.jobs or os.cpu_count() or 1}"]
            if targets:
                build += ["--target", *targets]
            return f"{shlex.join(configure)} && {shlex.join(build)}"
        if step.system == "make":  # one job: few Makefiles of this kind state all dependencies
            return shlex.join(["make", "--keep-going", *switches, *targets])
        if step.system == "script":
            return shlex.join(["bash", f"./{step.file.name}"])
        if step.system == "python":
            return "python -m build --wheel --no-isolation"
        return redirected(self._request.command or "", self._wrappers)

    def _mentions(self, pattern: str) -> bool:
        """Whether a regular expression matches in the build's commands or the project's scripts."""
        scripts = "\n".join(map(self._command_for, self._project.steps))
        return bool(re.search(pattern, scripts)) or self._project.tree.mentions(pattern, is_script)


def _make_placeholders(folder: Path) -> None:
    """Make the empty sources that setup.py names and that a packing script would `touch`.

    An extension with no code is an old way to give a wheel a platform's tag.
    """
    setup_script = read_text(folder / "setup.py")
    for script in folder.glob("*.sh"):
        for name in re.findall(r"\btouch\s.*?([\w-]+\.(?:cc|cpp|c))\b", read_text(script)):
            if name in setup_script:
                (folder / name).touch()


def _has_wheel(copy: SourceCopy) -> bool:
    """Whether the build has made a wheel so far."""
    return any(path.suffix == ".whl" for path in copy.new_files())


def _has_ops(copy: SourceCopy) -> bool:
    """Whether the build's results so far include a library that needs TensorFlow."""
    return any(map(_has_extension, copy.new_files()))


def _has_extension(file: Path) -> bool:
    """Whether a wheel or a library has code that needs TensorFlow, or cannot be read."""
    artifact = open_wheel(file) if file.suffix == ".whl" else open_path(file)
    is_damaged = bool(artifact.unreadable)  # which the check will report
    return is_damaged or needs_tensorflow(map(LibraryInfo, artifact.libraries))
