"""Runs a build's commands, and keeps their output in a log."""

import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from abicheck.rebuild.backends.failure import FAILED, BuildError


class Shell:
    def __init__(self, folder: Path, log: Path) -> None:
        self._folder, self.log = folder, log
        self.environment = dict(os.environ)

    def run(
        self,
        cmd: Sequence[str | Path],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        """The signature is that of a runner for `build`."""
        with self.log.open("ab") as log:
            log.write(os.fsencode(f"$ {shlex.join(map(str, cmd))}\n"))
            log.flush()
            start = log.tell()
            with subprocess.Popen(
                cmd,
                cwd=cwd or self._folder,
                env={**self.environment, **(extra_environ or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as process:
                try:
                    status = process.wait()
                finally:  # no compiler may outlive the build
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if status:
            raise self.failure(start)

    def output(self, start: int = 0) -> str:
        return self.log.read_bytes()[start:].decode(errors="replace")

    def failure(self, start: int = 0, what: str = FAILED) -> BuildError:
        return BuildError(self.output(start), self.log, what)
