"""Runs a project's own build, with no more of CUDA than it turns out to need."""

from pathlib import Path

from abicheck.rebuild.backends import BuildOutput, needs
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.backends.next_steps import NEEDS_CUDA
from abicheck.rebuild.backends.project.attempt import Attempt
from abicheck.rebuild.backends.project.environment import CudaUse
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources.find import SelfBuildingProject
from abicheck.rebuild.sources.tree import Rewrites
from abicheck.tensorflow.host import Host

_AGAIN = {
    CudaUse.NVCC: "The build cannot do without nvcc, so it starts again with one.",
    CudaUse.ALL: "The build cannot do without CUDA, so it starts again with --cuda.",
}


class ProjectBackend:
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
        return self._attempt(self._cuda_uses[0]).dry_run()

    def build(self, stage: Path) -> BuildOutput:
        for cuda, more in zip(self._cuda_uses, self._cuda_uses[1:], strict=False):
            try:
                return self._attempt(cuda).run(stage)
            except BuildError as error:
                if not NEEDS_CUDA.search(error.output):
                    raise
            self._request.conda.announce(_AGAIN[more])
        return self._attempt(self._cuda_uses[-1]).run(stage)

    def _attempt(self, cuda: CudaUse) -> Attempt:
        return Attempt(self._project, self._host, self._request, self._migrated, cuda)
