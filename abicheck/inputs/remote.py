"""A file on an HTTP server, of which only the parts that are read get fetched."""

import ast
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import requests

from abicheck.base.errors import AbicheckError
from abicheck.inputs import pip

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK = 1 << 18
_MOST_BLOCKS_AHEAD = 16
_TIMEOUT_SECONDS = 30


@contextmanager
def opened(url: str) -> Iterator[IO[bytes]]:
    """As pip would reach it. Raises `AbicheckError` if the server does not give out ranges."""
    address = urlsplit(url)
    bare = address._replace(netloc=address.netloc.rpartition("@")[2], fragment="").geturl()
    with requests.Session() as session, tempfile.TemporaryFile() as copy:
        try:
            file = _RangedFile(session, _as_pip_would(session, bare), bare, copy)
        except (OSError, ValueError) as error:
            raise AbicheckError(f"{bare}: cannot be read in parts") from error
        yield io.BufferedReader(file)


def _settings() -> dict[str, str]:
    """Those of `pip download`, from its files and its environment variables."""
    found = {}
    lines = pip.configuration().splitlines()
    for section in ("global.", "download.", ":env:."):
        for key, _, value in (line.partition("=") for line in lines if line.startswith(section)):
            with suppress(ValueError, SyntaxError):
                found[key.removeprefix(section)] = str(ast.literal_eval(value))
    return found


def _as_pip_would(session: requests.Session, url: str) -> dict[str, Any]:
    """The options of a request. Those of the session would yield to the environment's."""
    settings, address = _settings(), urlsplit(url)
    indexes = (settings.get(key, "") for key in ("index-url", "extra-index-url", "find-links"))
    for index in map(urlsplit, " ".join(indexes).split()):
        if index.username and index[0] == address[0] and index.netloc.endswith(f"@{address[1]}"):
            session.auth = unquote(index.username), unquote(index.password or "")
    is_trusted = not {address.hostname, address.netloc}.isdisjoint(
        settings.get("trusted-host", "").split()
    )
    proxy = settings.get("proxy")
    return {
        "verify": not is_trusted and (settings.get("cert") or True),
        "cert": settings.get("client-cert") or None,
        "proxies": {"http": proxy, "https": proxy} if proxy else {},
        "timeout": _TIMEOUT_SECONDS,
    }


class _RangedFile(io.RawIOBase):
    def __init__(
        self, session: requests.Session, options: dict[str, Any], url: str, copy: IO[bytes]
    ) -> None:
        self._session, self._options, self._url, self._copy = session, options, url, copy
        self._fetched: set[int] = set()
        self._position, self._next_block, self._ahead = 0, 0, 1
        self._size = self._fetch(0, 1)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        start, end = self._position, min(self._position + len(view), self._size)
        if start >= end:
            return 0
        wanted = range(start // _BLOCK, (end - 1) // _BLOCK + 1)
        for block in wanted:
            if block not in self._fetched:
                self._fetch_from(block, wanted.stop - block)
        self._copy.seek(start)
        view[: end - start] = self._copy.read(end - start)
        self._position = end
        return end - start

    def _fetch_from(self, first: int, count: int) -> None:
        """A reader that goes straight on gets more each time, which saves round trips."""
        self._ahead = min(2 * self._ahead, _MOST_BLOCKS_AHEAD) if first == self._next_block else 1
        end = first + max(count, self._ahead)
        end = next((block for block in range(first, end) if block in self._fetched), end)
        self._fetch(first * _BLOCK, min(end * _BLOCK, self._size))
        self._fetched.update(range(first, end))
        self._next_block = end

    def _fetch(self, start: int, end: int) -> int:
        """Gives the size of the whole file."""
        span = f"{start}-{end - 1}"
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        with self._session.get(self._url, headers=headers, stream=True, **self._options) as answer:
            given, _, size = answer.headers.get("Content-Range", "").partition("/")
            if (answer.status_code, given) != (206, f"bytes {span}"):
                raise OSError(f"HTTP {answer.status_code} in answer to a range")
            self._copy.seek(start)
            for chunk in answer.iter_content(_BLOCK):
                if self._copy.tell() + len(chunk) > end:
                    break
                self._copy.write(chunk)
        if self._copy.tell() != end:
            raise OSError("a range of the wrong length")
        return int(size)
