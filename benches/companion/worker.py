"""The worker's side of the companion protocol, on the message classes and row codec of upstream's SDK."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import grpc
from yt import yson
from yt.yt.flow.library.python.companion import wire_protocol as wire
from yt.yt.flow.library.python.companion._proto_compat import ensure_proto_imports

ensure_proto_imports()
pb = import_module("yt.flow.library.cpp.companion.proto.companion_service_pb2")

REFERENCE = [sys.executable, str(Path(__file__).with_name("reference.py"))]
CODES = {type(None): 0x02, int: 0x04, bool: 0x06, bytes: 0x10}
Value = int | bool | bytes | None


def row(values: Sequence[Value]) -> bytes:
    cells = [wire.UnversionedValue(i, wire.ColumnValueType(CODES[type(it)]), it) for i, it in enumerate(values)]
    return bytes(wire.WireProtocolWriter().write_unversioned_row(wire.UnversionedRow(cells)))


def binary(node: object) -> bytes:
    return bytes(yson.dumps(node, yson_format="binary"))


def columns(**types: str) -> list[dict[str, Any]]:
    return [{"name": name, "type": kind} for name, kind in types.items()]


def effects(request: Any, raw: bytes) -> dict[str, Any]:
    """What a worker would do with a response. Rows are compared as bytes, and internal states as YSON values."""
    response = pb.TRspProcessBatch.FromString(raw)
    if not response.IsInitialized() or response.request_id != request.request_id or response.status != pb.RS_OK:
        raise ValueError(f"a worker would refuse the response: {str(response)[:300]}")
    inputs = [*(keyed.message for keyed in request.messages), *request.timers]
    event_times = {it.message_id.encode(): it.event_timestamp for it in inputs}
    rows, timers = [], []
    for group in response.data.output:
        parents = list(group.parent_ids)
        inherited = min(event_times[parent] for parent in parents)
        flags = group.distribute or [True] * len(group.messages)
        for message, flag in zip(group.messages, flags, strict=True):
            rows.append((parents, message.stream_spec_id, message.payload, message.event_timestamp or inherited, flag))
        timers += [(parents, it.trigger_timestamp, it.event_timestamp or inherited) for it in group.timers]
    internal = {key: value and yson.loads(value) for key, value in changes(response.data.internal_states).items()}
    # Deleting a row that is not there changes nothing.
    former = changes(request.external_states)
    external = {
        key: value
        for key, value in changes(response.data.external_states).items()
        if former[key] != (value or row([None] * 3))
    }
    return {"rows": rows, "timers": timers, "internal": internal, "external": external}


def changes(states: Any) -> dict[bytes, bytes | None]:
    """Each of these pipelines has at most one state."""
    return {item.key: None if item.reset else item.state for state in states for item in state.stateItems}


@dataclass
class Companion:
    pid: int
    process_batch: Any

    def __call__(self, request: bytes) -> bytes:
        return bytes(self.process_batch(request, timeout=60))

    def cpu_seconds(self) -> float:
        """The clock is what Linux's `clock_getcpuclockid` gives, which Python does not offer."""
        return time.clock_gettime(~self.pid << 3 | 2)


@contextmanager
def companion(command: list[str], job: Any) -> Iterator[Companion]:
    """Starts a companion and puts the job."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {**os.environ, "YT_FLOW_MODE": "Worker", "YT_FLOW_COMPANION_CONFIG": f"{{port={port}}}"}
    options = [
        ("grpc.max_receive_message_length", -1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.max_reconnect_backoff_ms", 200),
    ]
    process = subprocess.Popen(command, env={**environment, "RUST_LOG": "warn"})
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
            path = "/NYT.NFlow.NProto.NCompanion.CompanionService/"
            channel.unary_unary(path + "PutJob")(job.SerializeToString(), wait_for_ready=True, timeout=60)
            yield Companion(process.pid, channel.unary_unary(path + "ProcessBatch"))
    finally:
        process.kill()
        process.wait()
