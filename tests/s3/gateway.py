"""An HTTP relay in front of the server, which notes requests and can fail or hold back chosen ones."""

import http.client
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

from kafka_cluster import HOST

# `unanswered` reaches the server, and its connection is then cut.
Fate = Literal["passed", "unavailable", "denied", "unanswered"]


@dataclass
class Call:
    method: str
    path: str
    offset: int
    """Where the range that it asks for starts."""
    answer_bytes: int = 0


class Gateway(ThreadingHTTPServer):
    def __init__(self, target_port: int, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((HOST, 0), Forwarder)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.target_port = target_port
        self.calls: list[Call] = []
        self.decide: Callable[[Call], Fate] = lambda _: "passed"

    def __enter__(self) -> "Gateway":
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """Programs are killed in the middle of requests."""


class Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Gateway

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(self.command, self.path, int(self.headers.get("Range", "0").removeprefix("bytes=").split("-")[0]))
        fate = self.server.decide(call)
        self.server.calls.append(call)
        if fate in ("unavailable", "denied"):
            status, code = (503, "SlowDown") if fate == "unavailable" else (403, "AccessDenied")
            answer = f"<Error><Code>{code}</Code><Message>Not now.</Message></Error>".encode()
            return self.reply(status, [("Content-Length", str(len(answer)))], answer)
        # The header `Host` is signed, so it stays that of the relay.
        connection = http.client.HTTPConnection(HOST, self.server.target_port)
        connection.request(self.command, self.path, body, dict(self.headers))
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        call.answer_bytes = len(answer)
        headers = [it for it in response.getheaders() if it[0] != "Transfer-Encoding"]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", str(len(answer))))
        if fate == "unanswered":
            self.close_connection = True
        else:
            self.reply(response.status, headers, answer)

    def reply(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
