"""Jobs for three of the examples, each with random batches and the memory that a worker keeps between them."""

from abc import ABC, abstractmethod
from random import Random
from typing import Any, ClassVar

from google.protobuf import descriptor_pb2, message_factory
from worker import Value, binary, changes, columns, pb, row

HIT = columns(hit_id="string", hit_time="uint64", hit_payload="string")
HASH = {"name": "hash", "type": "uint64", "required": True}


def hit_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="hit.proto", syntax="proto3")
    fields = file.message_type.add(name="Hit").field
    for number, column in enumerate(HIT, 1):
        fields.add(name=column["name"], number=number, type=f"TYPE_{column['type'].upper()}")
    return message_factory.GetMessages([file])["Hit"]


Hit = hit_class()


class Job(ABC):
    example: str
    computation: str
    kind = "TTransformCompanionComputation"
    spec: ClassVar[dict[str, Any]]
    streams: ClassVar[dict[str, Any]]

    def __init__(self, seed: int) -> None:
        self.rng = Random(seed)
        self.now = 1_700_000_000
        self.serial = 0
        self.store: dict[bytes, bytes | None] = {}

    def put(self) -> Any:
        spec = {"computation_class_name": f"NYT::NFlow::NCompanion::{self.kind}", **self.spec}
        streams = [
            {"stream_id": name, "stream_spec_id": spec_id, "schema": binary(schema)}
            for spec_id, (name, schema) in enumerate(self.streams.items())
        ]
        info = {"spec": binary(spec), "dynamic_spec": binary({}), "streams": streams}
        return pb.TReqPutJob(**self.ids(), job_info=info)

    def batch(self, size: int) -> Any:
        self.now += 1
        request = pb.TReqProcessBatch(**self.ids())
        self.fill(request, size)
        return request

    @abstractmethod
    def fill(self, request: Any, size: int) -> None: ...

    def commit(self, request: Any, raw: bytes) -> None:
        data = pb.TRspProcessBatch.FromString(raw).data
        self.store |= changes([*data.internal_states, *data.external_states])

    def ids(self) -> dict[str, Any]:
        request_id = {"first": self.rng.getrandbits(64), "second": self.rng.getrandbits(64)}
        return {
            "request_id": request_id,
            "job_id": {"first": 1, "second": 2},
            "computation_id": self.computation,
        }

    def header(self, event_time: int) -> dict[str, Any]:
        self.serial += 1
        return {
            "message_id": f"{self.serial:016x}-input:00",
            "system_timestamp": self.now,
            "event_timestamp": event_time,
        }

    def add(self, request: Any, spec_id: int, key: bytes, event_time: int, values: list[Value]) -> None:
        message = {**self.header(event_time), "stream_spec_id": spec_id, "payload": row(values)}
        request.messages.add(key=key, message=message)


class Join(Job):
    """A third of the messages are hits. Some are late, and some come after their window."""

    example, computation = "wait-click-join", "join"
    spec: ClassVar[dict[str, Any]] = {
        "group_by_schema": [{**HASH, "expression": "farm_hash(hit_id)"}, *HIT[:2]],
        "input_stream_ids": ["hit", "action"],
        "output_stream_ids": ["joined_action"],
        "parameters": {"wait_for_actions": "10s"},
        "timer_streams": {"timer": {}},
        "external_state_managers": {"/join-state": {"parameters": {"path": "//state"}}},
    }
    streams: ClassVar[dict[str, Any]] = {
        "hit": HIT,
        "action": HIT[:2] + columns(is_click="boolean", action_time="uint64"),
        "joined_action": HIT + columns(is_click="boolean", show_time="uint64", click_time="uint64"),
    }

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.hits: list[tuple[bytes, bytes, int]] = []
        self.timers: dict[bytes, int] = {}

    def fill(self, request: Any, size: int) -> None:
        rng, watermark = self.rng, self.now - 3
        self.hits = [hit for hit in self.hits if hit[2] > self.now - 12]
        for _ in range(size):
            when = self.now - rng.choices(range(5), [60, 20, 10, 7, 3])[0]
            if rng.random() < 1 / 3 or not self.hits:
                hit_id = f"hit-{self.serial}".encode()
                key = row([rng.getrandbits(64), hit_id, when])
                self.hits.append((key, hit_id, when))
                self.add(request, 0, key, when, [hit_id, when, rng.randbytes(rng.randrange(40)).hex().encode()])
            else:
                key, hit_id, hit_time = rng.choice(self.hits)
                self.add(request, 1, key, when, [hit_id, hit_time, rng.random() < 0.3, when])
        for key in [key for key, trigger in self.timers.items() if trigger <= watermark]:
            trigger = self.timers.pop(key)
            request.timers.add(**self.header(trigger - 10), stream_id=b"timer", key=key, trigger_timestamp=trigger)
        for stream, lead in (("hit", 0), ("action", 1), ("timer", -9)):
            request.watermarks.add(stream_id=stream, watermark=watermark + lead)
        schema = binary(columns(click_time="uint64", hit_payload="string", show_time="uint64"))
        items = request.external_states.add(name="/join-state", schema=schema).stateItems
        for key in dict.fromkeys(it.key for it in [*request.messages, *request.timers]):
            items.add(key=key, reset=False, state=self.store.get(key) or row([None] * 3))

    def commit(self, request: Any, raw: bytes) -> None:
        super().commit(request, raw)
        keys = {it.message.message_id.encode(): it.key for it in request.messages}
        for group in pb.TRspProcessBatch.FromString(raw).data.output:
            for timer in group.timers:
                self.timers[keys[group.parent_ids[0]]] = timer.trigger_timestamp


class Filter(Job):
    """A source: each batch brings its own streams, numbered anew."""

    example, computation, kind = "hit-filter", "hit_reader", "TSwiftOrderedSourceCompanionComputation"
    spec: ClassVar[dict[str, Any]] = {"source_streams": {"hit_queue": {}}, "output_stream_ids": ["hit"]}
    streams: ClassVar[dict[str, Any]] = {"hit": HIT}

    def fill(self, request: Any, size: int) -> None:
        rng = self.rng
        source = rng.randrange(2)
        request.streams.add(stream_id="hit_queue", stream_spec_id=source, schema=binary(columns(data="string")))
        request.streams.add(stream_id="hit", stream_spec_id=1 - source, schema=binary(HIT))
        for _ in range(size):
            payload = rng.choice(["duplicate_payload", "", "/shoes", "/шляпы"])
            hit = Hit(hit_id=f"hit-{self.serial}", hit_time=self.now - rng.randrange(9), hit_payload=payload)
            self.add(request, source, row([b"partition"]), self.now, [hit.SerializeToString()])


class Count(Job):
    """Internal state, which the caller may commit from either SDK's response."""

    example, computation = "word-count", "mapper"
    spec: ClassVar[dict[str, Any]] = {
        "group_by_schema": [{**HASH, "expression": "farm_hash(word)"}, *columns(word="string")],
        "input_stream_ids": ["words"],
        "parameters": {"internal_states": ["word-state"]},
    }
    streams: ClassVar[dict[str, Any]] = {"words": columns(word="string")}

    def fill(self, request: Any, size: int) -> None:
        for _ in range(size):
            number = int(self.rng.paretovariate(0.3)) % 10_000
            word = f"word-{number}".encode()
            self.add(request, 0, row([number, word]), self.now, [word])
        keys = dict.fromkeys(it.key for it in request.messages)
        items = [{"key": key, "reset": False, "state": self.store[key]} for key in keys if key in self.store]
        if items:
            request.internal_states.add(name="word-state", stateItems=items)


JOBS: list[type[Job]] = [Join, Filter, Count]
