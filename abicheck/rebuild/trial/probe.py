"""Runs in a wheel's trial environment: loads its libraries and imports it, each in a fork.

It imports nothing of abicheck, and has to run on any Python that TensorFlow does.
"""

from __future__ import annotations

import importlib
import json
import os
import signal
import sys
import traceback
from typing import Any, Callable  # noqa: UP035

_SECONDS = 600


def main(plan_file: str, outcomes_file: str) -> None:
    with open(plan_file) as file:
        plan = json.load(file)
    load = importlib.import_module("tensorflow").load_op_library
    outcomes = {path: outcome(load, path) for path in plan["libraries"]}
    outcomes.update((name, outcome(importlib.import_module, name)) for name in plan["modules"])
    with open(outcomes_file, "w") as file:
        json.dump(outcomes, file)


def outcome(function: Callable[[str], Any], argument: str) -> list[str]:
    """Return nothing if the call works, and otherwise the error and where it was raised."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        signal.alarm(_SECONDS)
        said = []
        try:
            function(argument)
        except BaseException as error:  # noqa: BLE001
            traceback.print_exc()
            frames = [x for x in traceback.extract_tb(error.__traceback__) if x.line]
            said = [f"{type(error).__name__}: {error}"[:2000]]
            said += [f"{frame.filename}:{frame.lineno}" for frame in frames]
        os.write(writing, json.dumps(said[:1] + said[1:][-50:]).encode())
        sys.stderr.flush()
        os._exit(0)
    os.close(writing)
    status = os.waitpid(child, 0)[1]
    os.set_blocking(reading, False)  # a process that it started may still hold the pipe
    with os.fdopen(reading, "rb") as pipe:
        written = pipe.read()
    if os.WIFSIGNALED(status):
        return [f"Python ends with {signal.Signals(os.WTERMSIG(status)).name}"]
    return list(json.loads(written)) if written else ["Python exits"]


if __name__ == "__main__":
    main(*sys.argv[1:])
