"""Servers on this machine that want a login, sign their links, redirect, or speak TLS."""

import base64
import http.server
import os
import ssl
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlsplit

SECRET = "S3CRET"
LOGIN = f"ci:{SECRET}"


class Files(http.server.SimpleHTTPRequestHandler):
    """Serves a folder, and keeps each request's path and login in the server's `seen`.

    /private/ wants LOGIN, /signed/ a query with SECRET, and /t/SECRET/ is a token. Each of them
    leads to the top of the folder. /go/URL redirects.
    """

    def send_head(self):
        header = (self.headers["Authorization"] or "").removeprefix("Basic ")
        login = base64.b64decode(header).decode()
        self.server.seen.append((self.path, login))
        is_refused = self.path.startswith("/private/") and login != LOGIN
        is_refused |= self.path.startswith("/signed/") and SECRET not in urlsplit(self.path).query
        if is_refused:
            return self._answer(401, {"WWW-Authenticate": "Basic"})
        if self.path.startswith("/go/"):
            return self._answer(302, {"Location": self.path.removeprefix("/go/")})
        for start in ("/private", "/signed", f"/t/{SECRET}"):
            self.path = self.path.removeprefix(start)
        return super().send_head()

    def _answer(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Git(Files):
    """Serves the repositories in a folder, through git's own server, to whoever has LOGIN."""

    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return self._answer(401, {"WWW-Authenticate": "Basic"})
        address = urlsplit(self.path)
        variables = {
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        answer = subprocess.check_output(
            ["git", "http-backend"], input=body, env=os.environ | variables
        )
        return self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    do_POST = do_GET


def certificate(folder):
    """A file with a key and a certificate for 127.0.0.1, which nobody has signed."""
    file = folder / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    command = ["openssl", *options.split(), *names, "-keyout", file, "-out", file]
    subprocess.run(command, check=True, capture_output=True)
    return file


@contextmanager
def serving(folder, handler=Files, tls=None):
    """The server has `url`, `address` and `seen`. `tls` is a `certificate`."""
    in_folder = partial(handler, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), in_folder) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.address, server.seen = f"127.0.0.1:{server.server_port}", []
        server.url = f"{'https' if tls else 'http'}://{server.address}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()
