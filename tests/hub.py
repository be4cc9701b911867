"""A local stand-in for the model hub, which returns one file for every path."""

import contextlib
import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dipst_tf.networks.weights import VGG16


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, token = self.server, self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        hub.requests.append((self.command, self.path, self.headers.get("Range")))
        if hub.mode == "hanging" or (hub.mode, self.command) == ("hanging after HEAD", "GET"):
            hub.closing.wait()
        elif hub.mode == "refusing":
            self.send_error(403)
        elif token != hub.token:
            self.send_error(401)
        elif hub.mode != "ignoring Range" and (
            span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        ):
            self._send(206, hub.content[int(span[1]) : int(span[2]) + 1])
        else:
            self._send(200, hub.content)

    do_HEAD = do_GET

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
        self.send_header("X-Repo-Commit", self.path.split("/")[-2])
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):  # the client may need only the first bytes
                self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def run_fake_hub(content=None):
    """Serve `content`, by default VGG16. A request must carry the server's `token`, or none if that is None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as hub:
        hub.content, hub.token, hub.requests = content or VGG16.find().read_bytes(), None, []
        hub.mode, hub.closing, hub.address = "available", threading.Event(), f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.shutdown()
