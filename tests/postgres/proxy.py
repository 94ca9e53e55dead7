"""Stands between the program and the server, so that a test can act at the commit of some rows."""

import contextlib
import socket
import threading
from collections.abc import Callable

from postgres_server import HOST
from threads import spawn

COMMIT = b"Q\0\0\0\x0bCOMMIT\0"


class Proxy:
    def __init__(self, server_port: int) -> None:
        self._listener, self._server_port = socket.create_server((HOST, 0)), server_port
        self.port = self._listener.getsockname()[1]
        self.has_cut = threading.Event()
        self._cut: tuple[bool, Callable[[], object]] | None = None
        spawn(self._accept)

    def __enter__(self) -> "Proxy":
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def cut_next_commit(self, delivered: bool, before: Callable[[], object] = lambda: None) -> None:
        """Its client gets no answer. It must not use TLS."""
        self._cut = (delivered, before)

    def _accept(self) -> None:
        while True:
            spawn(self._send_requests, self._listener.accept()[0])

    def _send_requests(self, client: socket.socket) -> None:
        is_cut = threading.Event()
        with client, socket.create_connection((HOST, self._server_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            responses = spawn(send_responses, server, client, is_cut)
            with contextlib.suppress(OSError):
                while request := client.recv(1 << 16):
                    if COMMIT in request and self._cut:
                        (delivered, before), self._cut = self._cut, None
                        is_cut.set()
                        before()
                        server.sendall(request if delivered else b"")
                        break
                    server.sendall(request)
            server.shutdown(socket.SHUT_WR)
            responses.join()
            if is_cut.is_set():
                self.has_cut.set()


def send_responses(server: socket.socket, client: socket.socket, is_cut: threading.Event) -> None:
    try:
        while (response := server.recv(1 << 16)) and not is_cut.is_set():
            client.sendall(response)
    finally:
        client.shutdown(socket.SHUT_RDWR)
