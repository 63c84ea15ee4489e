"""Times commands side by side."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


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


def run_once(command: Command) -> Timing:
    command.prepare()
    started = time.perf_counter()
    process = subprocess.Popen(
        command.words,
        env=os.environ | dict(command.environment),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in command.statuses:
        raise SystemExit(f"exit status {process.returncode}: {command.words}")
    return Timing(seconds, usage.ru_maxrss / 1024)


def side_by_side(title: str, commands: Mapping[str, Command], rounds: int) -> None:
    """Medians over interleaved rounds, after one to warm up. The first command is the yardstick."""
    runs = [[run_once(command) for command in commands.values()] for _ in range(rounds + 1)][1:]
    print(f"\n| {title} | Seconds | Ratio | Peak MB |\n|---|---|---|---|")
    yardstick = statistics.median(run[0].seconds for run in runs)
    for name, timings in zip(commands, zip(*runs, strict=True), strict=True):
        seconds = statistics.median(timing.seconds for timing in timings)
        megabytes = max(timing.megabytes for timing in timings)
        print(
            f"| {name} | {seconds:.2f} | {seconds / yardstick:.2f} | {megabytes:.0f} |", flush=True
        )
