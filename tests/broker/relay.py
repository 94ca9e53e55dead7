"""Stands between the program and the brokers, so that a test can act at a chosen request."""

import contextlib
import socket
import threading
from collections.abc import Callable
from enum import IntEnum

from kafka_cluster import HOST, Cluster
from threads import spawn


class Api(IntEnum):
    PRODUCE = 0
    FETCH = 1
    INIT_PRODUCER_ID = 22
    ADD_PARTITIONS_TO_TXN = 24
    END_TXN = 26


class Hold:
    """Keeps requests of one kind from the brokers, after letting `skip` of them pass.

    Only those count that contain `naming`, such as a topic's name, and that go to one of `brokers`.
    """

    def __init__(self, api: Api, skip: int = 0, naming: str = "", brokers: Callable[[int], bool] = lambda _: True):
        self.api, self.skip, self.naming, self.brokers = api, skip, naming.encode(), brokers
        self.broker: int | None = None
        self._released = threading.Event()
        self._delivers = False

    def __call__(self, broker: int, api: int, request: bytes) -> bool:
        if self._released.is_set() or api != self.api or self.naming not in request or not self.brokers(broker):
            return True
        self.skip -= 1
        if self.skip >= 0:
            return True
        if self.broker is None:
            self.broker = broker
        self._released.wait()
        return self._delivers

    def is_reached(self) -> bool:
        return self.broker is not None

    def release(self, deliver: bool = True) -> None:
        self._delivers = deliver
        self._released.set()


class Relay:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        # This sees each request, may delay it, and says whether it goes on or its connection is cut.
        self.admit: Callable[[int, int, bytes], bool] = lambda *_: True
        self._servers = [socket.create_server((HOST, ports["RELAY"])) for ports in cluster.ports]
        for broker in cluster.nodes:
            spawn(self._accept, broker)

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers:
            server.shutdown(socket.SHUT_RDWR)
            server.close()

    def hold(self, hold: Hold) -> Hold:
        self.admit = hold
        return hold

    def _accept(self, broker: int) -> None:
        while True:
            spawn(self._send_requests, broker, self._servers[broker].accept()[0])

    def _send_requests(self, broker: int, client: socket.socket) -> None:
        address = (HOST, self.cluster.ports[broker]["RELAYED"])
        with client, client.makefile("rb") as requests, socket.create_connection(address) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            responses = spawn(send_responses, server, client)
            with contextlib.suppress(OSError):
                # A request is its length in four bytes, its kind in two, and the rest.
                while (length := requests.read(4)) and (request := requests.read(int.from_bytes(length))):
                    if not self.admit(broker, int.from_bytes(request[:2]), request):
                        break
                    server.sendall(length + request)
            server.shutdown(socket.SHUT_WR)
            responses.join()


def send_responses(server: socket.socket, client: socket.socket) -> None:
    try:
        while response := server.recv(1 << 16):
            client.sendall(response)
    finally:
        client.shutdown(socket.SHUT_RDWR)
