"""A local stand-in for the model hub, which holds VGG16 alone."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import safetensors.numpy

from dipst_tf.networks.vgg_weights import find_vgg16


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, content = self.server, self.server.content
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if hub.mode == "hanging":
            hub.closing.wait()
        elif hub.mode == "refusing":
            self.send_error(403)
        elif span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            self._send(206, content[int(span[1]) : int(span[2]) + 1])
        elif "/tree/" in self.path or "/paths-info/" in self.path:
            self._send(
                200,
                json.dumps(
                    [{"type": "file", "path": "model.safetensors", "size": len(content), "oid": "0"}]
                ).encode(),
            )
        else:
            self._send(200, b'{"id": "timm/vgg16.tv_in1k"}')

    do_POST = do_GET

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def run_fake_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as hub:
        weights = safetensors.numpy.load_file(find_vgg16())
        hub.content = safetensors.numpy.save(
            {key: item for key, item in weights.items() if key.startswith("features.")}
        )
        hub.mode, hub.closing, hub.address = "available", threading.Event(), f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.shutdown()
