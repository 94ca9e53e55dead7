"""Setting up a cluster's topics and users, and reading what it holds."""

import contextlib
import itertools
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
    admin,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic
from kafka_cluster import Cluster, java
from waiting import PATIENCE, wait_until

Row = dict[str, Any]

PASSWORD = "correct horse"


def hits(numbers: Iterable[int], payload: str = "/") -> list[Row]:
    return [{"hit_id": str(number), "hit_time": 1000 + number, "hit_payload": payload} for number in numbers]


def wait_for(futures: dict[Any, Any]) -> list[Any]:
    return [future.result(PATIENCE) for future in futures.values()]


class Kafka:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.config: dict[str, Any] = {"bootstrap.servers": cluster.address(), "log_level": 2}
        self.admin = admin.AdminClient(self.config)
        self._numbers = itertools.count(100)

    def url(self, topic: str, query: str = "", listener: str = "PLAINTEXT") -> str:
        return f"kafka://{self.cluster.address(listener)}/{topic}?metadata_timeout=30s&{query}"

    def name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    def topic(self, rows: Iterable[Row] = (), partitions: int = 1, name: str = "", **config: object) -> str:
        """Creates a topic with a replica on each broker. Underscores in `config` stand for dots."""
        name, settings = name or self.name("topic"), {key.replace("_", "."): str(it) for key, it in config.items()}
        wait_for(self.admin.create_topics([NewTopic(name, partitions, len(self.cluster.nodes), config=settings)]))
        wait_until(lambda: len(self.offsets(name)) == partitions)
        self.send(name, rows)
        return name

    def delete(self, topic: str) -> None:
        wait_for(self.admin.delete_topics([topic]))
        wait_until(lambda: not self.partitions(topic))

    def grow(self, topic: str, partitions: int) -> None:
        wait_for(self.admin.create_partitions([NewPartitions(topic, partitions)]))
        wait_until(lambda: len(self.offsets(topic)) == partitions)

    def partitions(self, topic: str) -> dict[int, admin.PartitionMetadata]:
        found = self.admin.list_topics(timeout=PATIENCE).topics.get(topic)
        return dict(sorted(found.partitions.items())) if found else {}

    def offsets(self, topic: str, earliest: bool = False, committed: bool = False) -> list[int]:
        spec = admin.OffsetSpec.earliest() if earliest else admin.OffsetSpec.latest()
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        offsets: list[int] = []

        def ask() -> bool:
            request = {TopicPartition(topic, partition): spec for partition in self.partitions(topic)}
            # This fails while a leader is being elected.
            with contextlib.suppress(KafkaException):
                answers = wait_for(self.admin.list_offsets(request, isolation_level=isolation)) if request else []
                offsets.extend(answer.offset for answer in answers)
            return bool(offsets)

        wait_until(ask)
        return offsets

    def has_open_transaction(self, topic: str) -> bool:
        return self.offsets(topic, committed=True) != self.offsets(topic)

    def setting(self, topic: str, name: str) -> str:
        resource = admin.ConfigResource(admin.ResourceType.TOPIC, topic)
        return wait_for(self.admin.describe_configs([resource]))[0][name].value

    def configure(self, topic: str, name: str, value: object) -> None:
        entry = admin.ConfigEntry(name, str(value), incremental_operation=admin.AlterConfigOpType.SET)
        resource = admin.ConfigResource(admin.ResourceType.TOPIC, topic, incremental_configs=[entry])
        wait_for(self.admin.incremental_alter_configs([resource]))
        self._wait_for_metadata()

    def send(self, topic: str, rows: Iterable[Row], partition: int = 0, producer: Producer | None = None) -> None:
        if producer is None:
            producer = Producer(self.config | {"enable.idempotence": True})
        errors: list[KafkaError | None] = []
        for row in rows:
            value, key = json.dumps(row), row["hit_id"]
            producer.produce(topic, value, key, partition, on_delivery=lambda error, _: errors.append(error))
        assert producer.flush(PATIENCE) == 0 and not any(errors), errors

    def open_transaction(self, topic: str, rows: Iterable[Row]) -> Producer:
        producer = Producer(
            self.config | {"transactional.id": self.name("upstream"), "transaction.timeout.ms": 900_000}
        )
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        self.send(topic, rows, producer=producer)
        return producer

    def read(self, topic: str, isolation: str = "read_committed") -> list[list[Row]]:
        """The rows of each partition. Brokers answer a commit a moment before they show its records."""
        wait_until(lambda: not self.has_open_transaction(topic))
        settings = {"group.id": "test", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer(self.config | settings | {"isolation.level": isolation, "fetch.wait.max.ms": 10})
        rows: dict[int | None, list[Row]] = {partition: [] for partition in self.partitions(topic)}
        consumer.assign([TopicPartition(topic, it, start) for it, start in enumerate(self.offsets(topic, True))])
        unread = set(rows)
        while unread:
            record = consumer.poll(PATIENCE)
            assert record is not None
            if error := record.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                unread.discard(record.partition())
            else:
                rows[record.partition()].append(json.loads(record.value() or b""))
        consumer.close()
        return list(rows.values())

    def numbers(self, topic: str) -> list[int]:
        """The numbers of the committed hits, in ascending order."""
        return sorted(int(row["hit_id"]) for rows in self.read(topic) for row in rows)

    def read_with_java(self, topic: str) -> list[Row]:
        """The committed rows as Apache Kafka's own consumer sees them, which shares no code with librdkafka."""
        wait_until(lambda: not self.has_open_transaction(topic))
        command = java(Path(__file__).with_name("ReadCommitted.java"), self.cluster.address(), topic)
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=PATIENCE).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def user(self, mechanism: admin.ScramMechanism = admin.ScramMechanism.SCRAM_SHA_256) -> str:
        name, credential = self.name("user"), admin.ScramCredentialInfo(mechanism, 4096)
        change = admin.UserScramCredentialUpsertion(name, credential, PASSWORD.encode())
        wait_for(self.admin.alter_user_scram_credentials([change]))
        self._wait_for_metadata()
        return name

    def group_offset(self, group: str, topic: str) -> int:
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0)])
        return wait_for(self.admin.list_consumer_group_offsets([request]))[0].topic_partitions[0].offset

    def allow(self, user: str, *rules: tuple[str, str, str]) -> None:
        """A rule is an operation, a kind of resource, and its name, which is a prefix if it ends in a star."""

        def binding(operation: str, kind: str, name: str) -> admin.AclBinding:
            pattern = "PREFIXED" if name.endswith("*") else "LITERAL"
            return admin.AclBinding(kind, name.rstrip("*"), pattern, f"User:{user}", "*", operation, "ALLOW")

        wait_for(self.admin.create_acls([binding(*rule) for rule in rules]))
        self._wait_for_metadata()

    def _wait_for_metadata(self) -> None:
        """A broker applies changes in order, so it knows all earlier ones once it serves a new topic."""
        self.topic()
