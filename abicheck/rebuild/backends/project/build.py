"""Runs a project's own build, again if it turns out to need CUDA or GCC."""

import dataclasses
from pathlib import Path

from abicheck.abi.build_profile import LIBCXX
from abicheck.rebuild.backends import BuildOutput, needs
from abicheck.rebuild.backends.failure import NEEDS_GCC, BuildError, LeftOutOps, needs_cuda
from abicheck.rebuild.backends.project.attempt import Attempt
from abicheck.rebuild.backends.project.environment import CudaUse
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.find import SelfBuildingProject
from abicheck.rebuild.sources.tree import Rewrites
from abicheck.tensorflow.host import Host

_RETRY_NOTICES = {
    CudaUse.NVCC: "The build cannot do without nvcc, so it starts again with one.",
    CudaUse.ALL: "The build cannot do without CUDA, so it starts again with --cuda.",
}


class ProjectBackend:
    """The backend for a project that builds with Make, CMake, setup.py or a script."""

    def __init__(
        self, project: SelfBuildingProject, host: Host, request: Request, migrated: Rewrites
    ) -> None:
        self._project, self._host, self._request, self._migrated = project, host, request, migrated
        self._cuda_uses = [CudaUse.NONE]
        if needs.could_use_gpu(project.tree, host, request):
            self._cuda_uses = [CudaUse.ALL]
        elif request.cuda is None and project.tree.has_cuda:
            self._cuda_uses = list(CudaUse)

    def dry_run(self) -> str:
        """Return the shell command of the first attempt."""
        return self._attempt().dry_run()

    def build(self, stage: Path) -> BuildOutput:
        """Build into `stage`, trying again with CUDA or GCC when a failure calls for that."""
        while True:
            try:
                return self._attempt().run(stage)
            except BuildError as error:
                notice = self._adjust_after_failure(error)
                if not notice:
                    raise
                self._request.announce(notice)

    def _adjust_after_failure(self, error: BuildError) -> str:
        """Switch to CUDA or GCC if a failed build's output calls for it, and return the notice.

        "" means that nothing has changed.
        """
        may_lack_cuda = needs_cuda(error.output) or isinstance(error, LeftOutOps)
        if len(self._cuda_uses) > 1 and may_lack_cuda:
            del self._cuda_uses[0]
            return _RETRY_NOTICES[self._cuda_uses[0]]
        may_choose = not self._request.compiler and self._host.profile.stdlib != LIBCXX
        if may_choose and NEEDS_GCC.search(error.output):
            self._request = dataclasses.replace(self._request, compiler="gcc")
            return "Clang refuses what GCC allows, so the build starts again with --compiler gcc."
        return ""

    def _attempt(self) -> Attempt:
        """Return a new attempt, with the present choice of compiler and use of CUDA."""
        return Attempt(self._project, self._host, self._request, self._migrated, self._cuda_uses[0])
