"""Runs pip, which keeps the user's index settings and, with wheels, runs no package's code."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from abicheck.base import progress
from abicheck.base.errors import AbicheckError

# `-m pip` would look in the current folder first.
_MAIN = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "import runpy; runpy.run_module('pip', run_name='__main__', alter_sys=True)"
)
# pip passes over an index that fails, and says so only in its debug log.
_UNFETCHED = re.compile(r"Could not fetch URL (\S+): (.*) - skipping")
_STATUS = re.compile(r"^(\d{3}) \w+ Error|too many (\d{3}) error")
_BUSY = re.compile(r"HTTP (408|429|5\d\d)$")
_OVERRIDES = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_QUIET": "0", "PIP_CONSTRAINT": os.devnull}
_ABSENT = ("HTTP 404", "HTTP 410")
_PAUSES = (1, 3)  # seconds, before asking a busy index again


class Pip:
    def __init__(
        self, subject: str, tags: list[str], folder: Path, update: progress.Update
    ) -> None:
        self._subject, self._tags, self._folder, self._update = subject, tags, folder, update
        # Those that are down or refuse us, while another answered. pip install does without them.
        self.silent_indexes: dict[str, None] = {}
        self.last_log = ""

    def failure(self, why: str) -> AbicheckError:
        return AbicheckError(f"{self._subject}: could not download: {why}")

    def ask(self, command: list[str], python: str) -> str | None:
        """pip's output, or None if the index has nothing for this Python."""
        for pause in (*_PAUSES, None):
            status, output, log = self._run(command, python)
            self.last_log = log
            unfetched = [f"{url} gave {_cause(why)}" for url, why in _UNFETCHED.findall(log)]
            busy = list(filter(_BUSY.search, unfetched))
            if not busy or (command[0] == "download" and not status):
                break
            if pause is None:
                raise self.failure(busy[0])
            time.sleep(pause)
        silent = [each for each in unfetched if not each.endswith(_ABSENT)]
        if status and silent and silent == unfetched and "Fetched page" not in log:
            raise self.failure(f"pip cannot reach the package index: {silent[0]}")
        self.silent_indexes |= dict.fromkeys(silent)
        if status and "No matching distribution" not in output:
            raise self.failure(output.strip().rpartition("\n")[2])
        return None if status else output

    def _run(self, command: list[str], python: str) -> tuple[int, str, str]:
        """The exit status, the output and the debug log."""
        log = self._folder / "pip.log"
        log.write_bytes(b"")
        options = ["--only-binary=:all:", f"--python-version={python}", "--no-input", "--no-color"]
        options += [f"--log={log}", *(f"--platform={tag}" for tag in self._tags)]
        with subprocess.Popen(
            [sys.executable, "-c", _MAIN, *command, *options],
            env=os.environ | _OVERRIDES | {"TMPDIR": str(self._folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as pip:
            try:
                output = self._wait(pip)
            finally:
                pip.kill()
        text = log.read_text(errors="replace")
        if "--- Logging error ---" in output:
            raise self.failure(f"pip cannot write to {self._folder}")
        return pip.returncode, output, text

    def _wait(self, pip: subprocess.Popen[bytes]) -> str:
        while True:
            try:
                return pip.communicate(timeout=0.25)[0].decode(errors="replace")
            except subprocess.TimeoutExpired:
                with suppress(OSError):
                    sizes = (file.stat().st_size for file in self._folder.rglob("*.whl"))
                    self._update(max(sizes, default=0))


def configuration() -> str:
    """As `pip config list` prints it."""
    command = [sys.executable, "-c", _MAIN, "config", "list"]
    done = subprocess.run(
        command, env=os.environ | _OVERRIDES, capture_output=True, errors="replace"
    )
    if done.returncode:
        raise AbicheckError("pip's settings cannot be read")
    return done.stdout


def _cause(reason: str) -> str:
    status = _STATUS.search(reason)
    if status:
        return f"HTTP {status[1] or status[2]}"
    return "a certificate that pip does not trust" if "certificate" in reason else "no answer"
