"""Runs Bazel's commands in one workspace, and stops its server."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from abicheck import cache
from abicheck.rebuild.backends.bazel.events import Events
from abicheck.rebuild.backends.bazel.installation import BazelInstallation
from abicheck.rebuild.backends.failure import BuildError
from abicheck.rebuild.processes import BuildLog
from abicheck.rebuild.request import Request
from abicheck.tensorflow.host import Host


class Bazel:
    """One workspace's Bazel server."""

    def __init__(self, workspace: Path, request: Request, host: Host) -> None:
        installation = BazelInstallation(request.bazel.program, request.bazel.major)
        self.installation = installation
        self._workspace = workspace
        self._keep_server = request.bazel.keep_server
        # With no sandbox, a header that was copied there for another TensorFlow would be found.
        key = [workspace, installation, host.source.identity()]
        self.scratch = cache.keyed("builds", "workspace", key)
        self.log = self.scratch / "bazel.log"
        self._log = BuildLog(self.log)
        self.continues_log = False
        self.startup = [*installation.command, f"--output_base={self.scratch}/output"]
        # The server's own log would keep each command's options and variables, with any login.
        self.startup.append(f"--host_jvm_args=-Djava.util.logging.config.file={os.devnull}")
        if not self._keep_server:  # in case abicheck is killed before it can stop the server
            self.startup.append("--max_idle_secs=20")
            # A server that lives for one build never earns back the time of the optimising JIT.
            self.startup.append("--host_jvm_args=-XX:TieredStopAtLevel=1")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Lock the output folder for the block, then stop the server unless it is to be kept."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        with FileLock(self.scratch / "lock"):
            if not self.continues_log:
                self._log.clear()
            try:
                yield
            finally:
                if not self._keep_server:
                    self.try_run("shutdown")

    def try_run(self, *arguments: str) -> str | None:
        """Run a Bazel command, and return its standard output, or None if it failed."""
        status, output = self.output(*arguments)
        if status:
            return None
        return output

    def output(self, *arguments: str) -> tuple[int, str]:
        """Run a Bazel command, and return its exit status and standard output.

        The rest goes to the log.
        """
        done = self._log.run(
            [*self.startup, *arguments],
            keeps_server=True,
            cwd=self._workspace,
            stdout=subprocess.PIPE,
        )
        return done.returncode, os.fsdecode(done.stdout)

    def run(self, *arguments: str) -> str:
        """Run a Bazel command, and return its standard output, or raise `BuildError`."""
        output = self.try_run(*arguments)
        if output is None:
            raise self.failure()
        return output

    def failure(self) -> BuildError:
        """Return the error of the last command."""
        return BuildError(self.last_output(), self.log)

    def last_output(self) -> str:
        """Return what the latest command wrote to the log."""
        return self._log.last_output()

    def steps_done(self) -> str:
        """Return the latest count in the log, as in "12 of 40 steps".

        The steps are mostly files to compile.
        """
        counts = re.findall(r"(?m)^\[([\d,]+) / ([\d,]+)\]", self.last_output())
        if not counts:
            return "no file"
        done, total = counts[-1]
        return f"{done} of {total} steps"

    def build(self, *arguments: str) -> tuple[bool, Events]:
        """Run `bazel build`, and return whether every target was built, and the build's events."""
        file = self.scratch / "events.json"
        # With a remote cache, the events would name each file by its bytestream:// address.
        local = [f"--build_event_json_file={file}", "--nobuild_event_json_file_path_conversion"]
        end = arguments.index("--")
        flags = [*arguments[:end], *local, "--remote_download_outputs=toplevel"]
        file.unlink(missing_ok=True)
        try:
            output = self.try_run("build", *flags, *arguments[end:])
            return output is not None, Events(file)
        finally:
            file.unlink(missing_ok=True)  # it repeats the options and variables, with any login
