"""An OTLP/HTTP receiver that notes when metrics arrive."""

import http.server
import threading
import time


class Receiver(http.server.ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, wanted: bytes) -> None:
        """Only a request that holds the bytes `wanted`, a metric's name, counts."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.wanted = wanted
        self.arrivals: list[float] = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.first = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that is killed resets its connection."""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Receiver

    def do_POST(self) -> None:
        if self.server.wanted in self.rfile.read(int(self.headers["Content-Length"])):
            self.server.arrivals.append(time.monotonic())
            self.server.first.set()
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass
