"""Native stack frames, from gdb."""

import os
import re
import subprocess

_FRAMES = 24


def backtrace(gdb: str, pid: int, thread: int | None) -> list[str]:
    """List one thread's frames: from the fault on, if it is in a signal handler."""
    select = [f"thread apply all -q -s bt {2 * _FRAMES}"] if thread else [f"bt {_FRAMES}"]
    settings = ["set debuginfod enabled off", "set auto-load off", "set print frame-arguments none"]
    command = [
        gdb,
        "-nx",
        "-batch",
        *(f"-iex={s}" for s in settings),
        *(f"-ex={c}" for c in select),
    ]
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("PYTHON")
    }
    try:
        done = subprocess.run(
            [*command, "-p", str(pid)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
            env=environment,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    stacks: list[list[str]] = []
    for number, frame in re.findall(
        r"(?m)^#(\d+) +(?:0x\w+ in )?(.*)", done.stdout.decode(errors="replace")
    ):
        if number == "0" or not stacks:
            stacks.append([])
        stacks[-1].append(re.sub(r" from /.*/", " from ", frame))
    for frames in stacks:
        if handlers := [n for n, frame in enumerate(frames) if "<signal handler called>" in frame]:
            return frames[handlers[-1] + 1 :][:_FRAMES]
    return stacks[-1][:_FRAMES] if stacks else []
