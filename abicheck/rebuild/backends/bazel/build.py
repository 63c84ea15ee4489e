"""Builds a project's shared libraries with Bazel, trying again where something else may serve."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from abicheck.binary.formats import has_library_name
from abicheck.compilers.compiler import CONFIGS
from abicheck.errors import AbicheckError, require_known
from abicheck.inputs.wheel import open_wheel
from abicheck.rebuild.backends import BuildOutput, failure, needs, next_steps
from abicheck.rebuild.backends.bazel.installation import major_of
from abicheck.rebuild.backends.bazel.invocation import Invocation, NeedsCuda, Outcome
from abicheck.rebuild.backends.bazel.project import BazelProject
from abicheck.rebuild.backends.bazel.stand_ins import KNOWN
from abicheck.rebuild.backends.bazel.starlark import is_starlark
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.tree import Rewrites
from abicheck.results import Failure
from abicheck.tensorflow.host import Host

_UNFETCHED = re.compile(r"fetch of repository '@*([\w.-]+)'")
# An old tf_configure may name files that TensorFlow no longer has.
_MISCONFIGURED = re.compile(r"(?m)^ERROR: \S*/external/(local_config_tf)/BUILD")
_UNDOWNLOADED = re.compile(r"Error downloading \[.*?/external/([^/]+)/")


class BazelBackend:
    """The backend for a Bazel workspace, or for loose sources that are given one."""

    def __init__(
        self, project: BazelProject, host: Host, request: Request, migrated: Rewrites
    ) -> None:
        for name in request.bazel.stand_ins:
            require_known("stand-in", name, KNOWN)
        self._project, self._host, self._request, self._migrated = project, host, request, migrated
        if request.bazel.program:
            self._use_bazel(major_of(request.bazel.program))
        self._forced = list(request.bazel.stand_ins)
        self._uses_own_config = project.defines_config(request.config)
        has_loose_cuda = bool(project.loose) and project.tree.has_cuda
        self._needs_cuda = has_loose_cuda and request.cuda is not False
        self._cuda = self._starts_with_cuda()
        self._may_drop_cuda = not (self._needs_cuda or request.cuda or request.gpu_architectures)
        self._announced: set[str] = set()
        self._invocation = self._next_invocation()

    def _starts_with_cuda(self) -> bool:
        """Whether the first attempt with the present toolchain is to have CUDA."""
        if self._uses_own_config:
            return False
        tree = self._project.tree
        return self._needs_cuda or needs.could_use_gpu(tree, self._host, self._request)

    def dry_run(self) -> str:
        """Return the shell command of the first attempt."""
        return self._invocation.dry_run()

    def build(self, stage: Path) -> BuildOutput:
        """Build the targets and copy their files below `stage`. Raise if none was built."""
        outcome = self._run(self._project.targets, stage)
        built = BuildOutput(outcome.files)
        if outcome.failures and self._cuda and self._may_drop_cuda:
            outcome = self._retry_without_cuda(outcome.failures, stage, built)
        if outcome.failures and not built.files:
            raise BuildError(outcome.output, self._invocation.bazel.log)
        if not built.files:
            targets = " ".join(self._project.targets)
            raise AbicheckError(
                f"{targets} built no shared library. Name a cc_binary with linkshared"
            )
        self._add_failures(outcome.failures, built)
        built.library_folders = self._library_folders()
        return built

    def _retry_without_cuda(
        self, failures: Mapping[str, str], stage: Path, built: BuildOutput
    ) -> Outcome:
        """Build the failed targets again for the CPU, and add the files and warnings to `built`."""
        self._cuda = False
        self._invocation = self._next_invocation()
        self._invocation.bazel.continues_log = True
        outcome = self._run(list(failures), stage)
        built.files |= outcome.files
        for target, output in failures.items():
            if target not in outcome.failures:
                reason = self._reason(output)
                built.warnings.append(
                    f"{target} has no GPU kernels, as it does not build with CUDA: {reason}"
                )
        return outcome

    def _add_failures(self, failures: Mapping[str, str], built: BuildOutput) -> None:
        """Add failed targets to `built`: as failures if they are needed, or else as warnings."""
        needed, unneeded = {}, {}
        for target, output in failures.items():
            if self._is_needed(target):
                needed[target] = output
            else:
                unneeded[target] = output
        built.failures += self._failures(needed)
        for message in self._failure_messages(unneeded):
            built.warnings.append(f"not in the wheel, and {message}")

    def _library_folders(self) -> list[Path] | None:
        """Return the folders with libraries to bundle, or None with the workspace's own config."""
        toolchain = self._invocation.toolchain
        if not toolchain:
            return None
        return [
            *self._request.loose.library_folders,
            *self._project.folders_of_prebuilt_libraries(),
            *self._invocation.overrides.library_folders,
            *toolchain.library_folders,
        ]

    def _run(self, targets: Sequence[str], stage: Path) -> Outcome:
        """Build targets, trying again for as long as CUDA, Bazel 8 or a stand-in may help."""
        while True:
            try:
                outcome = self._invocation.run(targets, stage, self._announced)
                if not (outcome.failures and self._adjust_after_failure(outcome.output)):
                    return outcome
            except NeedsCuda:
                if self._request.cuda is False:
                    raise
                self._cuda, self._may_drop_cuda = True, False
            except BuildError as error:
                if not self._adjust_after_failure(error.output):
                    raise
            self._invocation = self._next_invocation()

    def _adjust_after_failure(self, output: str) -> bool:
        """Change the Bazel, toolchain or stand-ins if that may help, and return whether it did."""
        options = self._request.bazel
        if (
            options.major == 7
            and not options.program
            and self._project.wants_bazel_8
            and failure.NEEDS_BAZEL_8.search(output)
        ):
            self._request.announce("Bazel 7 cannot read this workspace, so Bazel 8 builds it.")
            self._use_bazel(8)
            return True
        if self._uses_own_config:
            return self._drop_own_config()
        return self._add_stand_ins(output)

    def _drop_own_config(self) -> bool:
        """Turn to abicheck's toolchain if the sources are being mended. Return whether it did."""
        request = self._request
        if not (request.migrate and request.config in CONFIGS):
            return False
        request.announce(f"Its own --config={request.config} failed, so abicheck's serves.")
        self._uses_own_config = False
        self._cuda = self._starts_with_cuda()
        return True

    def _use_bazel(self, major: int) -> None:
        """Make later attempts use this major version of Bazel."""
        self._request = replace(self._request, bazel=replace(self._request.bazel, major=major))

    def _add_stand_ins(self, output: str) -> bool:
        """Force stand-ins for the repositories that failed. Return whether any is new."""
        failed = {*_UNFETCHED.findall(output), *_MISCONFIGURED.findall(output)}
        names = failed.intersection(KNOWN).difference(self._forced)
        for name in sorted(names):
            if not self._request.release:
                self._request.announce(f"@{name} could not be set up, so a stand-in serves.")
            self._forced.append(name)
        return bool(names)

    def _next_invocation(self) -> Invocation:
        """Return a run of Bazel with the present choice of version, CUDA and stand-ins."""
        project, host, request = self._project, self._host, self._request
        toolchain = None
        if not self._uses_own_config:
            openmp = needs.uses_openmp(project.tree, is_starlark)
            may_lower = needs.asks_for_a_processor(project.tree, request)
            toolchain = needs.toolchain_for(host, request, openmp, self._cuda, may_lower)
        return Invocation(project, host, request, toolchain, self._forced, self._migrated)

    def _is_needed(self, target: str) -> bool:
        """Whether a target's failure fails the rebuild.

        To mend a wheel, a library that it never had need not build.
        """
        name = re.split("[:/]", target)[-1]
        if self._project.targets or not self._request.into or not has_library_name(name):
            return True
        return name in self._names_in_wheel

    @cached_property
    def _names_in_wheel(self) -> set[str]:
        """The base names of the files in the wheel that is being mended."""
        assert self._request.into
        return {Path(path).name for path in open_wheel(self._request.into).paths}

    def _failures(self, failures: Mapping[str, str]) -> list[Failure]:
        """Return a `Failure` for each reason that targets failed. The last one names the log."""
        if messages := self._failure_messages(failures):
            messages[-1] += f". {failure.where_is(self._invocation.bazel.log)}"
        return [Failure(message) for message in messages]

    def _failure_messages(self, failures: Mapping[str, str]) -> list[str]:
        """Return a "not built" message for each reason, with the targets that failed for it."""
        by_reason = defaultdict(list)
        for target, output in sorted(failures.items()):
            by_reason[self._reason(output)].append(target)
        return [f"not built: {', '.join(names)}: {why}" for why, names in by_reason.items()]

    def _reason(self, output: str) -> str:
        """Return why a target failed and what to do about it, from that target's output."""
        if names := sorted(set(_UNDOWNLOADED.findall(output))):
            listed = " and @".join(names)
            return f"@{listed} could not be downloaded. {next_steps.FOR_A_FAILED_DOWNLOAD}"
        errors = re.findall("Error in fail: (.*)", output) or failure.excerpt(output)[:1]
        errors = errors or ["Bazel gave no reason"]
        steps = next_steps.worded(next_steps.in_log(output, self._request))
        return ". ".join(filter(None, [errors[0].rstrip("."), steps]))
