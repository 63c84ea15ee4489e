"""Turns a release that is to be mended into a request for each place that has its sources."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from abicheck.db import catalogue
from abicheck.db.releases import FLAVORS
from abicheck.inputs import arguments
from abicheck.inputs.origin import BAZEL_FILES
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources import plan
from abicheck.rebuild.sources.search import SourceSearch
from abicheck.rebuild.sources.wanted import ReleaseToMend
from abicheck.tensorflow.host import Host


def names_a_release(text: str, project: Path) -> bool:
    """Whether an argument is a wheel or a requirement, and not a target of the project."""
    if os.path.exists(text):
        return text.endswith(".whl")
    if arguments.is_requirement(text):
        return True
    main = plan.main_step(project)
    has_targets = main and main.system != "python"
    if has_targets or any(os.path.exists(project / name) for name in BAZEL_FILES):
        return False
    if catalogue.package(text) and catalogue.normalised(text) not in FLAVORS:
        return True
    return text.endswith(".whl") and not text.startswith(("//", ":", "@"))


class Mendings:
    """The requests to build a release from each place that has its sources, the likeliest first."""

    def __init__(self, request: Request, host: Host) -> None:
        assert request.release
        self._request, self._release = request, ReleaseToMend(request.release, host)
        self._search = SourceSearch(self._release, request)

    def __iter__(self) -> Iterator[Request]:
        """Yield a request for each place, which is searched only after those before it."""
        request = dataclasses.replace(
            self._request, into=self._release.wheel, migrate=True, local_version=True
        )
        if request.workspace:
            yield request
            return
        for folder in self._search.folders():
            yield dataclasses.replace(request, workspace=str(folder))

    def dead_end(self, after_failed_build: bool = False) -> str:
        """Say where else the sources were looked for, once there is no place left."""
        looked = "; in ".join(self._search.looked)
        if after_failed_build:
            return f"No other sources were found in {looked}" if looked else ""
        return (
            f"found no sources for {self._release}. Looked in {looked}. "
            "Name them with --workspace DIR, or their repository with --repository"
        )
