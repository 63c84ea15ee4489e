"""Fetches from package indexes with pip's certificates, proxy and logins, in bounded time."""

import os
import queue
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import requests

from abicheck import __version__, limits
from abicheck.inputs.index_settings import IndexSettings, without_password
from abicheck.util import progress

_PAUSES = (1, 3)  # seconds, before asking a busy server again
_LONGEST_PAUSE = 30
_KEYRINGS = ("subprocess", "import")  # the values of pip's keyring-provider that turn it on


class FetchError(OSError):
    """The message says what the server gave, as in "HTTP 403" or "no answer"."""

    def __init__(self, what: str, status: int = 0, pause: int | None = None) -> None:
        """A `pause`, in seconds, means that it is worth asking again."""
        super().__init__(what)
        self.status, self.pause = status, pause


class Client(requests.Session):
    def __init__(self, settings: IndexSettings) -> None:
        super().__init__()
        self.headers["User-Agent"] = f"abicheck/{__version__}"
        self._settings, self._logins = settings, dict[str, tuple[str, str] | None]()
        self._patience = float(limits.STALL_SECONDS)
        with suppress(ValueError):  # a proxy may first have to fetch the file itself
            self._patience = max(self._patience, float(settings.options.get("timeout", "")))

    def fetch(
        self,
        url: str,
        into: IO[bytes],
        most: int,
        headers: Mapping[str, str],
        update: progress.Update | None = None,
    ) -> requests.Response:
        """Write at most `most` bytes of body at the file's position. May raise `FetchError`."""
        start, pauses = into.tell(), iter(_PAUSES)
        while True:
            try:
                into.seek(start)
                parts = _watched(self._parts(url, headers), self._patience)
                response: requests.Response = next(parts)
                total = response.headers.get("Content-Length", "")
                for chunk in parts:
                    if (size := into.tell() - start + len(chunk)) > most:
                        raise FetchError(f"more than the limit of {most:,} bytes")
                    into.write(chunk)
                    if update:
                        update(size, int(total) if total.isdecimal() else None)
                return response
            except FetchError as error:
                if error.pause is None or (pause := next(pauses, None)) is None:
                    raise
                time.sleep(min(max(pause, error.pause), _LONGEST_PAUSE))

    def _parts(self, url: str, headers: Mapping[str, str]) -> Iterator[Any]:
        """Yield the response, and then the chunks of its body."""
        options = self._options(url)
        try:
            with self.get(without_password(url), headers=headers, stream=True, **options) as answer:
                _require_success(answer, 206 if "Range" in headers else 200)
                yield answer
                yield from answer.iter_content(limits.STALL_BYTES)
        except requests.exceptions.SSLError as error:
            raise FetchError("a certificate that is not trusted") from error
        except requests.ReadTimeout as error:
            raise FetchError("no answer") from error
        except (requests.RequestException, ValueError) as error:
            raise FetchError("no answer", pause=0) from error

    def _options(self, url: str) -> dict[str, Any]:
        """Return the options of one request. A session's would yield to the environment's."""
        options, address = self._settings.options, urlsplit(without_password(url))
        trusted, proxy = self._settings.words("trusted-host"), options.get("proxy")
        bundles = [options.get("cert"), *map(os.getenv, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))]
        bundle = next(filter(None, [*bundles, ssl.get_default_verify_paths().cafile]), True)
        if (server := f"{address.scheme}://{address.netloc}") not in self._logins:
            self._logins[server] = self._login(server, url)
        return {
            "auth": self._logins[server],
            "verify": {address.hostname, address.netloc}.isdisjoint(trusted) and bundle,
            "cert": options.get("client-cert"),
            "proxies": {"http": proxy, "https": proxy} if proxy else {},
            "timeout": self._patience,
        }

    def _login(self, server: str, url: str) -> tuple[str, str] | None:
        """Find the login in a setting for this very server. Without one, .netrc applies."""
        settings = self._settings
        known = [url, *settings.preferred_indexes, *settings.indexes, *settings.words("find-links")]
        for index in (x for x in known if f"{without_password(x)}/".startswith(f"{server}/")):
            if (address := urlsplit(index)).username is not None:
                user, password = unquote(address.username), unquote(address.password or "")
                if not password and settings.options.get("keyring-provider") in _KEYRINGS:
                    password = _from_keyring([without_password(index), server.split("/")[2]], user)
                return user, password
        return None


def _from_keyring(services: list[str], user: str) -> str:
    for service in services:
        with suppress(OSError, subprocess.SubprocessError):
            command = ["keyring", "get", service, user]
            found = subprocess.check_output(
                command, stdin=subprocess.DEVNULL, text=True, timeout=limits.STALL_SECONDS
            )
            return found.rstrip("\n")
    return ""


def _require_success(answer: requests.Response, wanted: int) -> None:
    if (status := answer.status_code) != wanted:
        after = answer.headers.get("Retry-After", "")
        pause = int(after[:9]) if after.isdecimal() else 0
        is_busy = status in (408, 429) or status >= 500
        raise FetchError(f"HTTP {status}", status, pause if is_busy else None)


def _watched(parts: Iterator[Any], first_wait: float) -> Iterator[Any]:
    """Yield the parts, read in a thread: a socket's timeout starts anew with every byte."""
    handed: queue.Queue[Any] = queue.Queue(2)

    def read() -> None:
        with suppress(queue.Full):  # nobody is listening any more
            try:
                for part in parts:
                    handed.put(part, timeout=limits.STALL_SECONDS)
                handed.put(None, timeout=limits.STALL_SECONDS)
            except OSError as error:
                handed.put(error, timeout=limits.STALL_SECONDS)

    (reader := threading.Thread(target=read, daemon=True)).start()
    wait = first_wait + 1
    try:
        while not isinstance(part := handed.get(timeout=wait), OSError | None):
            yield part
            wait = limits.STALL_SECONDS
    except queue.Empty:
        rate = f"{limits.STALL_BYTES >> 10} KiB in {wait:.0f} seconds"
        raise FetchError(f"less than {rate}") from None
    reader.join()  # a process with a second thread cannot fork its workers
    if part:
        raise part if isinstance(part, FetchError) else FetchError(str(part))
