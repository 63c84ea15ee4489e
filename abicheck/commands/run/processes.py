"""What /proc shows of the workload's processes. Reading it changes nothing in them."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import psutil

_CODE = re.compile(rb"^\S+ ..x. \S+ \S+ [1-9]\d* +(/.*?)(?: \(deleted\))?$", re.MULTILINE)


def descendants() -> list[psutil.Process]:
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


def status_of(task: int | str) -> dict[str, str]:
    """Empty if it has ended."""
    with suppress(OSError):
        text = Path(f"/proc/{task}/status").read_text(errors="replace")
        return dict(re.findall(r"(?m)^(\w+):\s*(.*)", text))
    return {}


def has_signal(status: dict[str, str], kind: str, number: int) -> bool:
    return bool(int(status.get(kind, "0"), 16) >> number - 1 & 1)


def heeds(pid: int, number: int) -> bool:
    """Whether it is in this process's group, and does not ignore a signal."""
    with suppress(OSError):
        return os.getpgid(pid) == os.getpgrp() and not has_signal(status_of(pid), "SigIgn", number)
    return False


def libraries_of(pid: int) -> list[str]:
    """Addresses are given out downwards, so this is roughly the order in which they were loaded."""
    with suppress(OSError):
        return list(map(os.fsdecode, _CODE.findall(Path(f"/proc/{pid}/maps").read_bytes())))[::-1]
    return []


def end_descendants(grace: float) -> None:
    """End every descendant. Those that handle SIGTERM get `grace` seconds."""
    for number, patience in ((signal.SIGTERM, grace), *[(signal.SIGKILL, 1.0)] * 5):
        left = descendants()
        if not left:
            return
        heeding = [p for p in left if not has_signal(status_of(p.pid), "SigIgn", number)]
        for process in left:
            with suppress(psutil.Error):
                process.send_signal(number)
        psutil.wait_procs(heeding, patience)
