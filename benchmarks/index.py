"""A package index on this machine that serves ranges, and counts the bytes that it sends."""

import http.server
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


class Index(http.server.ThreadingHTTPServer):
    def __init__(self, wheels: Iterable[Path], handler: type["Handler"]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.wheels, self.sent = {wheel.name: wheel for wheel in wheels}, 0

    @property
    def variables(self) -> dict[str, str]:
        """Those that make pip ask this index, and no other."""
        return {
            "PIP_INDEX_URL": f"http://127.0.0.1:{self.server_port}/simple",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_CACHE_DIR": "1",
            **dict.fromkeys(["PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"], ""),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
        }


class Handler(http.server.SimpleHTTPRequestHandler):
    server: Index
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        wheel = self.server.wheels.get(self.path.rpartition("/")[2])
        if not wheel:
            links = "".join(f'<a href="/{name}">{name}</a>' for name in self.server.wheels)
            self._start(200, len(links), {"Content-Type": "text/html"})
            self.wfile.write(links.encode())
            return
        size = wheel.stat().st_size
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, last = map(int, span.groups()) if span else (0, size - 1)
        last = min(last, size - 1)
        described = {"Content-Range": f"bytes {start}-{last}/{size}"} if span else {}
        self._start(206 if span else 200, last + 1 - start, described)
        with wheel.open("rb") as file, suppress(ConnectionError):
            self.send_part(file, start, last + 1 - start)

    def do_HEAD(self) -> None:
        size = self.server.wheels[self.path.rpartition("/")[2]].stat().st_size
        self._start(200, size, {"Accept-Ranges": "bytes"})

    def send_part(self, file: BinaryIO, start: int, count: int) -> None:
        self.server.sent += count
        self.connection.sendfile(file, start, count)

    def _start(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(length)}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving(wheels: Iterable[Path], handler: type[Handler] = Handler) -> Iterator[Index]:
    with Index(wheels, handler) as index:
        threading.Thread(target=index.serve_forever).start()
        try:
            yield index
        finally:
            index.shutdown()
