"""Makes one of abicheck's functions, or one access to a file, fail."""

import sys
from contextlib import contextmanager
from pathlib import Path

import abicheck

PACKAGE = Path(abicheck.__file__).parent
_ACCESSES = ("open", "os.listdir", "os.scandir")
_watchers = []


def _audit(event, arguments):
    if _watchers and event in _ACCESSES and isinstance(arguments[0], str | Path):
        _watchers[-1](str(arguments[0]))


sys.addaudithook(_audit)


@contextmanager
def watching_files(watcher):
    """Call `watcher` with the path of each file that is opened, and each folder that is listed."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.pop()


def unreadable(path):
    """Within this, a file or a folder is another user's."""

    def refuse(opened):
        if opened == path:
            raise PermissionError(13, "Permission denied", path)

    return watching_files(refuse)


@contextmanager
def _watching_calls(watcher):
    sys.settrace(lambda frame, event, argument: watcher(frame.f_code))
    try:
        yield
    finally:
        sys.settrace(None)


def functions_called(run, packages):
    """List the code of the functions in these packages that `run` calls."""
    starts, called = tuple(str(PACKAGE / name) for name in packages), {}
    with _watching_calls(called.setdefault):
        run()
    own = (code for code in called if code.co_filename.startswith(starts))
    return [code for code in own if code.co_name.isidentifier()]


def failing(function, error, call=1):
    """Within this, the function's `call`th call raises."""
    calls = []

    def watch(code):
        if code is function:
            calls.append(code)
            if len(calls) == call:
                raise error

    return _watching_calls(watch)
