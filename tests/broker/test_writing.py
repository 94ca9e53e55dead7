"""What can happen to a transaction, and to the topics that it writes."""

import json
import socket
import time

from clients import Kafka, hits
from kafka_cluster import HOST
from program import DURABLE, Program, copy
from relay import Api, Hold, Relay


def test_rows_with_an_empty_key_keep_to_one_partition(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits(range(200), payload="")), kafka.topic(partitions=4)
    query = "key_column=hit_payload&sticky.partitioning.linger.ms=0"
    program.succeeds(*copy(kafka.url(source), kafka.url(sink, query)))
    assert [rows for rows in kafka.read(sink) if rows] == [hits(range(200), payload="")]


def test_a_compacted_topic_needs_keys_before_anything_is_stored(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.url(kafka.topic(hits(range(5)))), kafka.topic(cleanup_policy="compact")
    assert "`key_column`" in program.fails(*copy(source, kafka.url(sink)), *DURABLE)
    program.succeeds(*copy(source, kafka.url(sink, "key_column=hit_id")), *DURABLE)
    assert kafka.numbers(sink) == list(range(5))


def test_a_stream_goes_to_one_topic_twice_only_under_two_transactional_ids(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.url(kafka.topic(hits(range(5)))), kafka.topic()
    once = [*copy(source, kafka.url(sink)), *DURABLE]
    assert "twice; remove one" in program.fails(*once, f"--output=hit={kafka.url(sink, 'key_column=hit_id')}")
    program.succeeds(*once, f"--output=hit={kafka.url(sink, 'transactional_id_prefix=other')}")
    assert sorted(kafka.numbers(sink)) == sorted([*range(5)] * 2)


def test_records_and_batches_keep_to_the_size_that_the_topic_takes(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits(range(500)) + hits([500], "x" * 3000)), kafka.topic(max_message_bytes=2000)
    assert "max.message.bytes" in program.fails(*copy(kafka.url(source), kafka.url(sink)), *DURABLE)
    # The large row is in no checkpoint, so a change to how it is written takes effect.
    program.succeeds(*copy(kafka.url(source), kafka.url(sink, "payload_column=hit_id")), *DURABLE)
    assert len(kafka.read(sink)[0]) == 501


def test_a_timestamp_that_the_topic_refuses_stays_out_of_the_checkpoint(kafka: Kafka, program: Program) -> None:
    # Brokers take a timestamp that is up to an hour ahead.
    numbers = [int(time.time()) + hours * 3600 for hours in (0, 2)]
    source, sink = kafka.url(kafka.topic(hits(numbers))), kafka.topic()
    log = program.fails(*copy(source, kafka.url(sink, "timestamp_column=hit_time")), *DURABLE)
    assert "raise the topic's `message.timestamp.after.max.ms`" in log
    program.succeeds(*copy(source, kafka.url(sink)), *DURABLE)
    assert kafka.numbers(sink) == numbers


def test_a_limit_for_fetches_does_not_disturb_an_output(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()
    # This is just under a topic's default `max.message.bytes`.
    (program.directory / "properties").write_text("fetch.max.bytes=1048576")
    program.succeeds(*copy(kafka.url(source), kafka.url(sink)), *DURABLE, "--kafka-config=properties")
    assert kafka.numbers(sink) == [0]


def test_pending_rows_that_the_brokers_refuse_can_be_set_aside(kafka: Kafka, relay: Relay, program: Program) -> None:
    large = hits([1], "x" * 3000)
    source, sink = kafka.topic(hits([0]) + large + hits([2])), kafka.topic()

    def arguments(query: str = "") -> list[str]:
        return [*copy(kafka.url(source), kafka.url(sink, query, "RELAY")), "--state=state", "--keep-open"]

    write = relay.hold(Hold(Api.ADD_PARTITIONS_TO_TXN, naming=f"\0{chr(len(sink))}{sink}"))
    program.start(*arguments())
    program.runs_until(write.is_reached)
    program.kill()
    write.release(deliver=False)
    kafka.configure(sink, "max.message.bytes", 2000)
    assert "`set_aside=DIRECTORY`" in program.fails(*arguments())

    kafka.send(source, hits([3]))
    assert "set aside 1 of" in program.succeeds(*arguments("set_aside=refused"))
    assert kafka.numbers(sink) == [0, 2, 3]
    (file,) = (program.directory / "refused").iterdir()
    assert [json.loads(json.loads(line)["data"]) for line in file.read_text().splitlines()] == large


def test_giving_up_exactly_once_warns_only_of_pending_rows(kafka: Kafka, relay: Relay, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()

    def arguments(guarantee: str) -> list[str]:
        output = kafka.url(sink, f"delivery_guarantee={guarantee}", "RELAY")
        return [*copy(kafka.url(source), output), "--state=state", "--keep-open"]

    program.succeeds(*arguments("exactly_once"))
    assert "left pending" not in program.succeeds(*arguments("at_least_once"))

    kafka.send(source, hits([1]))
    write = relay.hold(Hold(Api.ADD_PARTITIONS_TO_TXN, naming=f"\0{chr(len(sink))}{sink}"))
    program.start(*arguments("exactly_once"))
    program.runs_until(write.is_reached)
    program.kill()
    write.release(deliver=False)
    assert "left pending" in program.succeeds(*arguments("at_least_once"))
    assert kafka.numbers(sink) == [0, 1]


def test_a_large_checkpoint_outlasts_a_kill_inside_its_transaction(
    kafka: Kafka, relay: Relay, program: Program
) -> None:
    source, sink = kafka.topic(hits(range(3000), "x" * 3000)), kafka.topic(partitions=3)
    arguments = copy(kafka.url(source), kafka.url(sink, "key_column=hit_id", "RELAY"))
    arguments += ["--state=state", "--checkpoint-interval=1h"]
    write = relay.hold(Hold(Api.PRODUCE, skip=4))
    program.start(*arguments)
    program.runs_until(write.is_reached)
    program.kill()
    write.release(deliver=False)
    outputs = program.directory / "state/outputs"
    assert len(list(outputs.iterdir())) == 1
    program.succeeds(*arguments)
    assert sorted(kafka.numbers(sink)) == list(range(3000))
    assert not list(outputs.iterdir())


def test_transactions_come_to_use_an_added_partition(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()
    query = "key_column=hit_id&topic.metadata.refresh.interval.ms=100"
    program.start(*copy(kafka.url(source), kafka.url(sink, query)), *DURABLE, "--follow")
    program.runs_until(lambda: kafka.numbers(sink) == [0])
    kafka.grow(sink, 2)
    sent = [0]

    def is_used() -> bool:
        sent.append(len(sent))
        kafka.send(source, hits(sent[-1:]))
        return bool(kafka.read(sink)[1])

    program.runs_until(is_used)
    program.runs_until(lambda: sorted(kafka.numbers(sink)) == sent)


def test_an_outage_during_the_commit_is_in_sight(kafka: Kafka, relay: Relay, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()
    program.start(*copy(kafka.url(source), kafka.url(sink, listener="RELAY")), *DURABLE, "--follow")
    program.runs_until(lambda: kafka.numbers(sink) == [0])
    commit = relay.hold(Hold(Api.END_TXN))
    kafka.send(source, hits([1]))
    program.runs_until(lambda: commit.is_reached() and "do not answer a commit" in program.log)
    commit.release()
    kafka.send(source, hits([2]))
    program.runs_until(lambda: kafka.numbers(sink) == [0, 1, 2])


def test_a_checkpoint_that_outlasts_the_transaction_timeout_says_so(
    kafka: Kafka, relay: Relay, program: Program
) -> None:
    source, sink = kafka.topic(hits(range(300))), kafka.topic()

    def arguments(query: str) -> list[str]:
        return [*copy(kafka.url(source), kafka.url(sink, query, "RELAY")), "--state=state"]

    def throttle(_broker: int, api: int, _request: bytes) -> bool:
        time.sleep(0.05 if api == Api.PRODUCE else 0)
        return True

    relay.admit = throttle
    assert "raise `transaction_timeout`" in program.fails(*arguments("transaction_timeout=3s&batch.num.messages=1"))
    program.succeeds(*arguments(""))
    assert kafka.numbers(sink) == list(range(300))


def test_two_pipelines_share_a_marker_topic(
    kafka: Kafka, relay: Relay, program: Program, other_program: Program
) -> None:
    source, markers = kafka.topic(hits([0])), kafka.name("markers")
    first, second, third = kafka.topic(), kafka.topic(), kafka.topic()
    flags = [*DURABLE, f"--kafka-marker-topic={markers}"]
    # No transaction of this test ends by timing out.
    two_outputs = copy(
        kafka.url(source), *(kafka.url(it, "transaction_timeout=15m", "RELAY") for it in (first, second))
    )
    one_output = copy(kafka.url(source), kafka.url(third))
    program.start(*two_outputs, *flags, "--follow")
    other_program.start(*one_output, *flags, "--follow")
    program.runs_until(lambda: kafka.numbers(second) == kafka.numbers(third) == [0])
    other_program.kill()

    def crash_in_second_output(number: int) -> None:
        commit = relay.hold(Hold(Api.END_TXN, naming=second))
        kafka.send(source, hits([number]))
        program.runs_until(commit.is_reached)
        program.kill()
        commit.release(deliver=False)

    # An open transaction holds up nobody whose last marker came before it, such as its own first output.
    crash_in_second_output(1)
    other_program.succeeds(*one_output, *flags, "--keep-open")
    program.start(*two_outputs, *flags, "--follow")
    program.runs_until(lambda: kafka.numbers(second) == [0, 1])

    crash_in_second_output(2)
    other_program.succeeds(*one_output, *flags, "--keep-open")
    other_program.start(*one_output, *flags, "--keep-open")
    other_program.runs_until(lambda: "another pipeline's transaction" in other_program.log)
    program.succeeds(*two_outputs, *flags, "--keep-open")
    assert other_program.wait() == 0
    assert [kafka.numbers(it) for it in (first, second, third)] == [[0, 1, 2]] * 3


def test_a_marker_topic_that_expires_its_records_is_warned_of(kafka: Kafka, program: Program) -> None:
    arguments = copy(kafka.url(kafka.topic()), kafka.url(kafka.topic()))
    assert "cleanup.policy=compact" in program.succeeds(*arguments, *DURABLE, f"--kafka-marker-topic={kafka.topic()}")


def test_an_address_that_is_down_does_not_disturb_recovery(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.url(kafka.topic()), kafka.url(kafka.topic())
    program.succeeds(*copy(source, sink), *DURABLE, "--keep-open")
    # A port that is bound but not listened on refuses every connection.
    with socket.socket() as down:
        down.bind((HOST, 0))
        sink = sink.replace("//", f"//{HOST}:{down.getsockname()[1]},")
        for _ in range(5):
            assert "cannot read the markers" not in program.succeeds(*copy(source, sink), *DURABLE, "--keep-open")
