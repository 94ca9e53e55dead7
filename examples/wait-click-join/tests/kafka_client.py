"""Runs the join between a producer and a consumer of Python's confluent-kafka, and kills it along the way.

    python kafka_client.py PROGRAM [BROKERS]

PROGRAM is this example, built with the feature `kafka`. Without BROKERS, the client hosts a mock cluster and the output
is exactly once. With them, the topics are created there and the output is at least once.
"""

import json
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

PARTITIONS = 4
HITS = 2000
PATIENCE = 60.0

Row = dict[str, Any]


def send_wave(producer: Producer, hits: str, actions: str, start: int) -> list[Row]:
    """Returns the rows that the join must give."""
    expected = []
    for number in range(HITS):
        key, at, is_click = f"{start}-{number}", start + number // 10, number % 3 == 0
        hit = {"hit_id": key, "hit_time": at, "hit_payload": f'/café?q="{number}"'}
        producer.produce(hits, json.dumps(hit), key)
        for click in {False, is_click}:
            action = {"action_time": at + 1 + click, "is_click": click, "hit_id": key, "hit_time": at}
            producer.produce(actions, json.dumps(action), key)
        expected.append(hit | {"is_click": is_click, "show_time": at + 1, "click_time": at + 2 if is_click else 0})
    assert producer.flush(PATIENCE) == 0
    return expected


def consume(brokers: str, topic: str) -> list[Row]:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "check", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(PARTITIONS)])
    rows, ended = [], set[int | None]()
    while len(ended) < PARTITIONS:
        record = consumer.poll(PATIENCE)
        assert record is not None, "no answer"
        if error := record.error():
            assert error.code() == KafkaError._PARTITION_EOF, error
            ended.add(record.partition())
        else:
            rows.append(json.loads(record.value() or b""))
            assert record.key() == rows[-1]["hit_id"].encode()
    consumer.close()
    return rows


def main(program: str, brokers: str = "") -> None:
    hits, actions, joined = (f"{name}-{uuid.uuid4().hex[:8]}" for name in ("hits", "actions", "joined"))
    is_mock = not brokers
    if is_mock:
        host = Producer({"test.mock.num.brokers": 3, "log_level": 4})
        for topic in (hits, actions, joined, "flow-commits"):
            cluster = host.list_topics(topic, PATIENCE)
        brokers = ",".join(f"{broker.host}:{broker.port}" for broker in cluster.brokers.values())
    else:
        admin = AdminClient({"bootstrap.servers": brokers})
        for created in admin.create_topics([NewTopic(it, PARTITIONS, 1) for it in (hits, actions, joined)]).values():
            created.result(PATIENCE)
    producer = Producer({"bootstrap.servers": brokers, "compression.codec": "snappy"})
    guarantee = "exactly_once" if is_mock else "at_least_once"

    with tempfile.TemporaryDirectory() as state:
        command = [program, "run", "--state", state, "--checkpoint-interval", "200ms"]
        command += ["--input", f"hit=kafka://{brokers}/{hits}", "--input", f"action=kafka://{brokers}/{actions}"]
        command += [
            "--output",
            f"joined_action=kafka://{brokers}/{joined}?key_column=hit_id&delivery_guarantee={guarantee}",
        ]
        expected = send_wave(producer, hits, actions, 1000)
        process = subprocess.Popen([*command, "--follow"])
        try:
            # The mock shows aborted records, so the kill waits until the output has stopped growing.
            counts = [0]
            while counts[-1] == 0 or len(set(counts[-3:])) > 1:
                assert process.poll() is None and len(counts) < PATIENCE
                time.sleep(1)
                counts.append(len(consume(brokers, joined)))
        finally:
            process.kill()
            process.wait()
        expected += send_wave(producer, hits, actions, 2000)
        subprocess.run(command, check=True)

    found = Counter(json.dumps(row, sort_keys=True) for row in consume(brokers, joined))
    assert set(found) == {json.dumps(row, sort_keys=True) for row in expected}
    repeated = found.total() - len(found)
    assert repeated == 0 or not is_mock
    print(f"{len(found)} rows as expected, {counts[-1]} of them before the kill; {repeated} repeated")


if __name__ == "__main__":
    main(*sys.argv[1:])
