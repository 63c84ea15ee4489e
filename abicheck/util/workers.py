"""Does jobs side by side, in copies of this process."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from abicheck.util import progress

T = TypeVar("T")
_MOST_WORKERS = 4
_MOST_GARBAGE = 400_000  # objects, left by earlier jobs
_jobs: Sequence[Callable[[], Any]] = ()  # each worker's own


def are_available() -> bool:
    return _cores() > 1 and threading.active_count() == 1  # forking is unsafe among threads


def run_parallel(description: str, jobs: Sequence[Callable[[], T]]) -> list[Callable[[], T]]:
    """For each job, a function that gives its result or raises its error.

    A job that no worker could do is given back as it came, to be done when it is called.
    """
    outcomes = list(jobs)
    if len(jobs) < 2 or not are_available():
        return outcomes
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    strangers = set(multiprocessing.active_children())
    count, context = min(_cores(), len(jobs), _MOST_WORKERS), multiprocessing.get_context("fork")
    with (
        suppress(OSError, BrokenExecutor),
        ProcessPoolExecutor(count, context, _start, (jobs,)) as pool,
    ):
        try:
            futures = [pool.submit(_do, number) for number in range(len(jobs))]
            with progress.task(description):
                for number, future in enumerate(futures):
                    if not isinstance(future.exception(), BrokenExecutor):
                        outcomes[number] = future.result
        except BaseException:
            for worker in set(multiprocessing.active_children()) - strangers:
                worker.terminate()
            raise
    return outcomes


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def _start(jobs: Sequence[Callable[[], Any]]) -> None:
    global _jobs
    _jobs = jobs
    gc.freeze()  # a collection would copy every page that it shares with its parent
    gc.disable()  # the last job's garbage goes with the process, which is far quicker
    progress.display.set(progress.silent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends its workers
    signal.signal(signal.SIGTERM, _leave)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot end its workers, and they would keep its output open."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _leave(number: int, frame: object) -> None:
    """Unwind once, so that temporary files and child processes are cleaned up."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit()


def _do(number: int) -> Any:
    if gc.get_count()[0] > _MOST_GARBAGE:
        gc.collect(0)
    try:
        return _jobs[number]()
    except SystemExit:  # which the pool would take for the job's own error, and carry on
        os._exit(1)
