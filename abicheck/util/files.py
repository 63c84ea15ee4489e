"""Opens the user's files. Only regular ones: a FIFO would block for ever, and a device not end."""

import errno
import os
import stat
from typing import BinaryIO

StrPath = str | os.PathLike[str]


def open_regular(path: StrPath) -> BinaryIO:
    """Open a file to read its bytes. Raises `OSError` unless it is a regular file."""
    # Opening a FIFO waits for a writer, so its type can be asked only after an open that does not.
    file = open(path, "rb", opener=_open_without_waiting)  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "not a regular file", os.fspath(path))
    return file


def read_regular(path: StrPath, limit: int) -> bytes:
    """Return a regular file's bytes. Raises `OSError` if there are more than `limit`."""
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            message = f"larger than the limit of {limit >> 20} MiB"
            raise OSError(errno.EFBIG, message, os.fspath(path))
        return file.read()


def read_text(path: StrPath) -> str:
    """Return a regular file's text, or else "". Encoding it with `surrogateescape` undoes this."""
    if not os.path.isfile(path):
        return ""
    with open_regular(path) as file:
        return file.read().decode(errors="surrogateescape")


def open_stream(path: StrPath) -> BinaryIO:
    """Open a file or a pipe, such as a shell's `<(...)`. A FIFO with no writer reads as empty."""
    file = open(path, "rb", opener=_open_without_waiting)  # noqa: SIM115
    os.set_blocking(file.fileno(), True)
    return file


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY)
