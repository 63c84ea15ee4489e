"""Runs the command in a fork of a process that has imported it, which saves most of a start."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from abicheck.cli import main

_PROCESSES = multiprocessing.get_context("forkserver")
_PRELOADED = "cli.group", "commands.api", "cli.checking", "commands.explain.command"
_PROCESSES.set_forkserver_preload(
    ["__main__", __name__, *(f"abicheck.{module}" for module in _PRELOADED)]
)


def run(arguments, env, cwd=".", input=""):
    """Like `subprocess.run` of `abicheck`, with its output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(input)
        process = _PROCESSES.Process(target=_be_the_command, args=(arguments, env, cwd, streams))
        process.start()
        process.join()
        output = [stream.read_text() for stream in streams[1:]]
    return subprocess.CompletedProcess(arguments, process.exitcode, *output)


def _be_the_command(arguments, env, cwd, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    sys.stdin.close()
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.stdin = os.fdopen(0)
    main()
