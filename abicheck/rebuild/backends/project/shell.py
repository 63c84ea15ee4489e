"""Runs a build's commands, and keeps their output in a log."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.processes import BuildLog


class Shell:
    """A runner of a build's commands, which share a folder, an environment and a log."""

    def __init__(self, folder: Path, log: Path) -> None:
        self.folder, self.log = folder, log
        self._log = BuildLog(log)
        self.environment = dict(os.environ)

    def clear_log(self) -> None:
        self._log.clear()

    def run(
        self,
        cmd: Sequence[str | Path],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
        seconds: int | None = None,
    ) -> None:
        """Run a command, or raise `BuildError`. The signature is that of a runner for `build`."""
        variables = {**self.environment, **(extra_environ or {})}
        if self._log.run(cmd, cwd=cwd or self.folder, env=variables, timeout=seconds).returncode:
            raise BuildError(self._log.last_output(), self.log)

    def output(self) -> str:
        """Return the output of all the commands so far."""
        return self._log.whole_output()

    def failure(self) -> BuildError:
        """Return the error for a build whose commands all seemed to succeed."""
        return BuildError(self.output(), self.log)
