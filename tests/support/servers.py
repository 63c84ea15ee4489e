"""Package indexes that ask more of a client."""

import base64

from benchmarks.index import Handler


class WantingAPassword(Handler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:p@ss').decode()}":
            return self.send_error(401)
        return super().do_GET()
