"""Times commands side by side."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)
    prepare: Callable[[], object] = lambda: None
    statuses: Sequence[int] = (0,)


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float


def _start(command: Command) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command.words,
        env=os.environ | dict(command.environment),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def run_once(command: Command) -> Timing:
    command.prepare()
    started = time.perf_counter()
    process = _start(command)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in command.statuses:
        raise SystemExit(f"exit status {process.returncode}: {command.words}")
    return Timing(seconds, usage.ru_maxrss / 1024)


def megabytes_together(command: Command) -> float:
    """The peak of all its processes, each with its share of the pages that they have in common."""
    command.prepare()
    process, peak = _start(command), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.02)
    return peak / (1 << 20)


def side_by_side(title: str, commands: Mapping[str, Command], rounds: int) -> None:
    """Medians over interleaved rounds, after one to warm up. The first command is the yardstick."""
    runs = [[run_once(command) for command in commands.values()] for _ in range(rounds + 1)][1:]
    print(f"\n| {title} | Seconds | Ratio | Peak MB |\n|---|---|---|---|")
    yardstick = statistics.median(run[0].seconds for run in runs)
    for (name, command), timings in zip(commands.items(), zip(*runs, strict=True), strict=True):
        seconds = statistics.median(timing.seconds for timing in timings)
        peak = max(megabytes_together(command), *(timing.megabytes for timing in timings))
        print(f"| {name} | {seconds:.2f} | {seconds / yardstick:.2f} | {peak:.0f} |", flush=True)
