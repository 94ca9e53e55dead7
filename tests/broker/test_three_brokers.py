"""The join from Kafka to Kafka on three brokers, through kills of the program and of brokers."""

import json
import random
import time
from collections import Counter

import pytest
from clients import Kafka, Row, hits, wait_for
from confluent_kafka import Producer
from confluent_kafka.cimpl import NewTopic
from program import DURABLE, Program, copy
from relay import Api, Hold, Relay
from waiting import wait_until

PARTITIONS = 3


def test_markers_have_as_many_replicas_as_the_output(three_brokers: Kafka, program: Program) -> None:
    kafka = three_brokers
    wait_for(kafka.admin.create_topics([NewTopic("single", 1, 1, config={"cleanup.policy": "compact"})]))
    # Each broker leads a partition, so all of them know these topics and the one before.
    source, sink = kafka.topic(hits([0]), PARTITIONS), kafka.topic(partitions=PARTITIONS)
    arguments = [*copy(kafka.url(source), kafka.url(sink)), *DURABLE]
    program.succeeds(*arguments, "--kafka-marker-topic=created")
    assert len(kafka.partitions("created")[0].replicas) == 3
    assert [kafka.setting("created", it) for it in ("min.insync.replicas", "cleanup.policy")] == ["2", "compact"]

    assert "fewer replicas" in program.succeeds(*arguments, "--kafka-marker-topic=single")


class Join:
    """The join's topics, and the rows that it must give."""

    def __init__(self, kafka: Kafka) -> None:
        self.kafka, self.now = kafka, 1000
        self.hits, self.actions, self.joined = (
            kafka.topic(partitions=PARTITIONS, min_insync_replicas=2) for _ in range(3)
        )
        self.producer = Producer(kafka.config | {"enable.idempotence": True})
        self.expected: list[Row] = []
        self.arguments = [
            f"--input=hit={kafka.url(self.hits)}",
            f"--input=action={kafka.url(self.actions)}",
            f"--output=joined_action={kafka.url(self.joined, 'key_column=hit_id&batch.num.messages=50', 'RELAY')}",
            *DURABLE,
        ]

    def send_wave(self) -> None:
        """A minute of hits, most of them shown and some clicked. The last ones stay pending until the next wave."""
        served, actions = [], []
        for number in range(1200):
            key = {"hit_id": f"{self.now}-{number}", "hit_time": (time := self.now + number // 20)}
            served.append(key | {"hit_payload": f"/{number}"})
            is_shown, is_click = number % 5 != 0, number % 7 == 0
            if is_click:
                actions.append(key | {"is_click": True, "action_time": time + 4})
            if is_shown:
                actions.append(key | {"is_click": False, "action_time": time + 1})
                times = {"show_time": time + 1, "click_time": time + 4 if is_click else 0}
                self.expected.append(served[-1] | {"is_click": is_click} | times)
        self.now += 60
        for topic, rows in (self.hits, served), (self.actions, actions):
            for partition in range(PARTITIONS):
                self.kafka.send(topic, rows[partition::PARTITIONS], partition, self.producer)


def test_each_row_is_seen_once_through_kills_and_lost_brokers(
    three_brokers: Kafka, program: Program, request: pytest.FixtureRequest
) -> None:
    kafka, join, chance = three_brokers, Join(three_brokers), random.Random(1)
    kills, left_open = request.config.getoption("--kills"), 0

    def run_until(hold: Hold) -> None:
        """Feeds the running program until it makes that request."""
        relay.hold(hold)
        fed = 0.0

        def is_reached() -> bool:
            nonlocal fed
            if time.monotonic() > fed + 3:
                join.send_wave()
                fed = time.monotonic()
            return hold.is_reached()

        program.runs_until(is_reached)

    def lose_broker(hold: Hold) -> None:
        """Kills the broker that a request of an open transaction is on its way to, and goes on without it."""
        run_until(hold)
        assert hold.broker is not None
        kafka.cluster.stop([hold.broker])
        hold.release(deliver=False)
        run_until(later := Hold(Api.END_TXN, skip=2))
        later.release()
        kafka.cluster.start()
        topics = (join.hits, join.actions, join.joined, "flow-commits", "__transaction_state")
        wait_until(lambda: all(len(it.isrs) == 3 for topic in topics for it in kafka.partitions(topic).values()))

    def coordinator() -> int:
        return kafka.partitions("__transaction_state")[0].leader

    with Relay(kafka.cluster) as relay:
        for kill in range(kills):
            program.start(*join.arguments, "--follow")
            if kill == kills // 3:
                spared = coordinator()
                lose_broker(Hold(Api.PRODUCE, skip=2, brokers=spared.__ne__))
            if kill == kills * 2 // 3:
                lose_broker(Hold(Api.END_TXN, skip=1))

            # The request may be one of recovery's, and may reach the brokers after the program has died.
            moment, hold, deliver = [
                ("amid the rows", Hold(Api.PRODUCE, chance.randrange(4, 40)), chance.random() < 0.5),
                ("before the commit", Hold(Api.END_TXN, chance.randrange(2)), False),
                ("during the commit", Hold(Api.END_TXN, chance.randrange(2)), True),
                ("before the rows or the marker", Hold(Api.ADD_PARTITIONS_TO_TXN, chance.randrange(4)), False),
                ("at any time", Hold(Api.END_TXN), True),
            ][kill % 5]
            run_until(hold)
            if moment == "at any time":
                hold.release()
                join.send_wave()
                time.sleep(chance.random() / 3)
            program.kill()
            left_open += kafka.has_open_transaction(join.joined)
            hold.release(deliver)
        program.succeeds(*join.arguments)

    found, expected = (
        Counter(json.dumps(row, sort_keys=True) for row in rows)
        for rows in (kafka.read_with_java(join.joined), join.expected)
    )
    assert ((found - expected).total(), (expected - found).total()) == (0, 0)
    aborted = sum(map(len, kafka.read(join.joined, "read_uncommitted"))) - found.total()
    print(f"{kills} kills left {left_open} open transactions")
    print(f"{found.total()} rows were seen once, and {aborted} aborted records were not seen")
    assert aborted > 0
