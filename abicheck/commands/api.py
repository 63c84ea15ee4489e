"""The Python API, which `abicheck` exports."""

import os
from collections.abc import Iterable
from pathlib import Path

from abicheck.cache import eviction
from abicheck.engine.checker import Checker
from abicheck.engine.config import Config
from abicheck.engine.suppression import Suppressions
from abicheck.errors import AbicheckError
from abicheck.inputs import arguments
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.files import open_path
from abicheck.results import Result
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate

StrPath = str | os.PathLike[str]


def check_wheel(
    wheel: StrPath,
    tf: StrPath | None = None,
    *,
    ignore: Iterable[str] = (),
    config: Config | None = None,
) -> Result:
    """Check one wheel, given as a path or a requirement, against one TensorFlow.

    `tf` takes what `--tf` takes, and defaults to the installed TensorFlow. No pyproject.toml is
    read: pass `config=load_config(path)` for that. Raises `AbicheckError` if no check can be made.
    """
    openers = arguments.wheels(os.fspath(wheel))
    if len(openers) > 1:
        raise AbicheckError(f"{wheel}: {len(openers)} wheels match; check them one at a time")
    return _check(openers[0](), tf, ignore, config)


def check_library(
    path: StrPath,
    tf: StrPath | None = None,
    *,
    ignore: Iterable[str] = (),
    config: Config | None = None,
) -> Result:
    """Check one library, or every one below a folder. Otherwise like `check_wheel`."""
    return _check(open_path(Path(path)), tf, ignore, config)


def _check(
    artifact: Artifact, tf: StrPath | None, ignore: Iterable[str], config: Config | None
) -> Result:
    extra = Config(ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore))
    config = (config or Config()).extended(extra)
    if tf is None and len(config.tensorflow) > 1:
        raise AbicheckError("the config names several TensorFlows; choose one with tf=")
    chosen = next(iter(config.tensorflow), None) if tf is None else os.fspath(tf)
    checker = Checker(artifact, Suppressions(config))
    with eviction.trimming():
        return checker.judge(checker.context(Host(locate(chosen))))
