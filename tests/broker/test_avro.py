"""Avro, framed JSON, headers and timestamps, with confluent-kafka's serializers and fastavro at the other end."""

import base64
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import fastavro
import pytest
from clients import Kafka, Row, hits
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from program import DURABLE, Program, copy
from schema_registry import Registry
from waiting import PATIENCE, wait_until

JOIN_SPEC = Path(__file__).parents[2] / "examples/wait-click-join/pipeline.yson"
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def record(name: str, **fields: object) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": it} for key, it in fields.items()]}


def logical(base: str, name: str, **more: int) -> dict[str, Any]:
    return {"type": base, "logicalType": name, **more}


HIT = record("Hit", hit_id="string", hit_time="long", hit_payload="string")


@pytest.fixture
def registry() -> Iterator[Registry]:
    with Registry() as registry:
        yield registry
        registry.shutdown()


def produce(kafka: Kafka, topic: str, rows: Iterable[tuple[Any, Row]]) -> None:
    """Each row comes with its serializer."""
    producer, context = Producer(kafka.config), SerializationContext(topic, MessageField.VALUE)
    for serializer, row in rows:
        producer.produce(topic, serializer(row, context))
    assert producer.flush(PATIENCE) == 0


def consume(kafka: Kafka, topic: str) -> list[Message]:
    """Brokers answer a commit a moment before they show its records."""
    wait_until(lambda: not kafka.has_open_transaction(topic))
    consumer = Consumer(kafka.config | {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    records = []
    while (found := consumer.poll(PATIENCE)) is not None and not found.error():
        records.append(found)
    consumer.close()
    return records


def avro_rows(kafka: Kafka, topic: str, client: SchemaRegistryClient) -> list[Any]:
    deserializer, context = AvroDeserializer(client, conf=BY_TOPIC), SerializationContext(topic, MessageField.VALUE)
    return [deserializer(found.value(), context) for found in consume(kafka, topic)]


def write_file(program: Program, schema: dict[str, Any], rows: list[Row], codec: str) -> None:
    with open(program.directory / "in.avro", "wb") as file:
        fastavro.writer(file, schema, rows, codec)


def copy_all(program: Program, source: str, sink: str, columns: str = "") -> list[str]:
    """The arguments that copy any columns, through a computation that is added to the join's spec."""
    computation = """copy = {
        computation_class_name = "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";
        source_streams = {any = {source_class_name = "NYT::NFlow::TQueueSource"}};
        output_stream_ids = [rows];
    };"""
    spec = JOIN_SPEC.read_text().replace("computations = {", "computations = {" + computation, 1)
    if columns:
        spec = spec.replace("computations = {", f"streams = {{rows = {{schema = [{columns}]}}}}; computations = {{", 1)
    (program.directory / "spec.yson").write_text(spec)
    return [*copy("nothing.jsonl"), "--config=spec.yson", f"--input=any={source}", f"--output=rows={sink}"]


def test_versions_are_read_by_name_through_an_outage(kafka: Kafka, registry: Registry, program: Program) -> None:
    registry.start()
    client, source, sink = SchemaRegistryClient({"url": registry.url}), kafka.topic(), kafka.topic()
    client.register_schema("geo", Schema(json.dumps(record("geo.Place", city="string")), "AVRO"))
    newer = record("web.Hit", place="geo.Place", hit_payload=["null", "string"], hit_time="int", hit_id="string")
    schemas = [
        Schema(json.dumps(HIT), "AVRO"),
        Schema(json.dumps(newer), "AVRO", [SchemaReference("geo.Place", "geo", 1)]),
    ]
    versions, rows = [AvroSerializer(client, it, conf=BY_TOPIC) for it in schemas], hits(range(1000), "/café")
    produce(kafka, source, ((versions[at % 2], row | {"place": {"city": "Oslo"}}) for at, row in enumerate(rows)))

    registry.is_down = True
    query = f"schema_registry={registry.url}"
    program.start(*copy(kafka.url(source, query), kafka.url(sink, query)), *DURABLE, "--rejects=rejects/")
    program.runs_until(lambda: "the schema registry at" in program.log)
    registry.is_down = False
    assert program.wait() == 0
    assert avro_rows(kafka, sink, client) == rows
    assert len(registry.subjects[f"{sink}-value"]) == 1


def test_a_registry_with_tls_and_a_login(kafka: Kafka, registry: Registry, program: Program) -> None:
    certificate, registry.login = registry.use_tls(program.directory), "me:hunter2"
    registry.start()
    source, sink = kafka.url(kafka.topic(hits(range(3)))), kafka.topic()
    query = f"schema_registry={registry.url}&schema_registry_username=me&subject=a/b%20c"
    trusting = copy(source, kafka.url(sink, f"{query}&schema_registry_ca_location={certificate}"))
    program.environment |= {"SCHEMA_REGISTRY_PASSWORD": "hunter3", "RUST_LOG": "trace"}
    assert "status 401" in program.fails(*trusting) and "hunter3" not in program.log
    program.environment["SCHEMA_REGISTRY_PASSWORD"] = "hunter2"
    assert "`schema_registry_ca_location`" in program.fails(*copy(source, kafka.url(sink, query)))
    log = program.succeeds(*trusting)
    assert "hunter2" not in log and base64.b64encode(b"me:hunter2").decode() not in log
    assert list(registry.subjects) == ["a/b c"]
    settings = {"url": registry.url, "ssl.ca.location": str(certificate), "basic.auth.user.info": registry.login}
    assert avro_rows(kafka, sink, SchemaRegistryClient(settings)) == hits(range(3))


def test_framed_json_goes_out_with_its_event_time(kafka: Kafka, registry: Registry, program: Program) -> None:
    registry.start()
    client, source, sink = SchemaRegistryClient({"url": registry.url}), kafka.topic(), kafka.topic()
    serializer = JSONSerializer(json.dumps({"title": "Hit", "type": "object"}), client, conf=BY_TOPIC)
    now = int(datetime.now(UTC).timestamp())
    rows = [row | {"hit_time": now - 100 + at} for at, row in enumerate(hits(range(3)))]
    produce(kafka, source, ((serializer, row) for row in rows))
    program.succeeds(*copy(kafka.url(source), kafka.url(sink, "use_event_time=true")), *DURABLE)
    found = [(json.loads(it.value() or b""), it.timestamp()[1]) for it in consume(kafka, sink)]
    assert found == [(row, row["hit_time"] * 1000) for row in rows]


def test_a_row_that_a_handler_emits_has_its_event_time_too(kafka: Kafka, program: Program) -> None:
    now, sink = int(datetime.now(UTC).timestamp()), kafka.topic()
    hit = {"hit_id": "a", "hit_time": now - 100, "hit_payload": "/"}
    (program.directory / "hit.jsonl").write_text(json.dumps(hit))
    (program.directory / "action.jsonl").write_text(json.dumps(hit | {"is_click": False, "action_time": now - 99}))
    output = f"--output=joined_action={kafka.url(sink, 'use_event_time=true')}"
    program.succeeds("--input=hit=hit.jsonl", "--input=action=action.jsonl", output, "--workers=1")
    assert [it.timestamp()[1] for it in consume(kafka, sink)] == [(now - 100) * 1000]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_container_files(program: Program, codec: str) -> None:
    columns = {
        "at": (logical("long", "timestamp-micros"), datetime(2024, 2, 29, 1, 2, 3, 4, UTC)),
        "day": (logical("int", "date"), date(1969, 12, 31)),
        "price": (logical("bytes", "decimal", precision=9, scale=2), Decimal("-0.05")),
        "kind": ({"type": "enum", "name": "Kind", "symbols": ["SHOW", "CLICK"]}, "CLICK"),
        "digest": ({"type": "fixed", "name": "Digest", "size": 2}, b"\xff\0"),
        "tags": ({"type": "map", "values": {"type": "array", "items": ["null", "double"]}}, {"é": [None, 0.5]}),
        "place": (["null", record("Place", city="string")], {"city": "Oslo"}),
        "before": (["Place", "null"], None),
    }
    schema = record("All", n="long", **{name: it[0] for name, it in columns.items()})
    rows = [{"n": n} | {name: it[1] for name, it in columns.items()} for n in range(3000)]
    write_file(program, schema, rows, codec)
    program.succeeds(*copy_all(program, "in.avro", "out.avro"))
    with open(program.directory / "out.avro", "rb") as file:
        assert list(fastavro.reader(file)) == rows


def test_headers_and_exact_times_go_out_and_come_in(kafka: Kafka, program: Program) -> None:
    at, topic = datetime.now(UTC).replace(microsecond=123_000), kafka.topic()
    tags, milliseconds = {"trace": "é", "none": None}, round(at.timestamp() * 1000)
    schema = record("R", at=logical("long", "timestamp-millis"), tags={"type": "map", "values": ["null", "string"]})
    write_file(program, schema, [{"at": at, "tags": tags}], "null")
    program.succeeds(*copy_all(program, "in.avro", kafka.url(topic, "headers_column=tags&timestamp_column=at")))
    [found] = consume(kafka, topic)
    assert (found.headers(), found.timestamp()[1]) == ([("trace", "é".encode()), ("none", None)], milliseconds)

    headers = "{type_name = dict; key = utf8; value = {type_name = optional; item = utf8}}"
    columns = f"{{name = headers; type_v3 = {headers}}}; {{name = timestamp; type_v3 = timestamp}}"
    program.succeeds(*copy_all(program, kafka.url(topic, "format=raw"), "out.avro", columns))
    with open(program.directory / "out.avro", "rb") as file:
        assert list(fastavro.reader(file)) == [{"headers": tags, "timestamp": at}]
