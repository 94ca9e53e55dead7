"""What can happen to a topic that is read."""

import json
from pathlib import Path

from clients import Kafka, hits, wait_for
from confluent_kafka import TopicPartition
from program import DURABLE, Program, copy
from relay import Api, Hold, Relay
from waiting import PATIENCE, wait_until


def test_a_compacted_topic_is_read_across_its_gaps(kafka: Kafka, program: Program) -> None:
    source = kafka.topic(hits(range(100), "old"), cleanup_policy="compact", min_cleanable_dirty_ratio=0, segment_ms=1)
    kafka.send(source, hits(range(0, 100, 2), "new"))
    # Only closed segments are compacted, and it takes a later record to close one.
    kafka.send(source, hits([100]))
    wait_until(lambda: len(kafka.read(source)[0]) == 101)
    sink = kafka.topic(cleanup_policy="compact")
    program.succeeds(*copy(kafka.url(source), kafka.url(sink, "key_column=hit_id")), *DURABLE)
    assert kafka.read(sink) == [hits(range(1, 100, 2), "old") + hits(range(0, 100, 2), "new") + hits([100])]


def test_aborted_records_are_not_read(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()
    kafka.open_transaction(source, hits([1, 2])).abort_transaction(PATIENCE)
    kafka.open_transaction(source, hits([3])).commit_transaction(PATIENCE)
    kafka.open_transaction(source, hits([4])).abort_transaction(PATIENCE)
    wait_until(lambda: kafka.offsets(source, committed=True) == [8])
    program.succeeds(*copy(kafka.url(source), kafka.url(sink)))
    assert kafka.numbers(sink) == [0, 3]
    assert "`isolation.level`" in program.fails(*copy(kafka.url(source, "isolation.level=read_uncommitted")))


def test_a_run_says_when_an_open_transaction_cuts_it_short(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()
    upstream = kafka.open_transaction(source, hits([1]))
    kafka.send(source, hits([2]))
    arguments = [*copy(kafka.url(source), kafka.url(sink)), *DURABLE, "--keep-open"]
    assert "open transaction" in program.succeeds(*arguments)
    assert kafka.numbers(sink) == [0]

    upstream.commit_transaction(PATIENCE)
    wait_until(lambda: kafka.offsets(source, committed=True) == [4])
    assert "open transaction" not in program.succeeds(*arguments)
    assert kafka.numbers(sink) == [0, 1, 2]


def test_an_added_partition_is_taken_in(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()
    arguments = [*copy(kafka.url(source, "update_partition_count_period=200ms"), kafka.url(sink)), *DURABLE]
    program.start(*arguments, "--follow")
    program.runs_until(lambda: kafka.numbers(sink) == [0])
    kafka.grow(source, 2)
    kafka.send(source, hits([1]), partition=1)
    program.runs_until(lambda: kafka.numbers(sink) == [0, 1])
    program.kill()

    kafka.grow(source, 3)
    kafka.send(source, hits([2]), partition=2)
    program.succeeds(*arguments, "--keep-open")
    assert kafka.numbers(sink) == [0, 1, 2]


def test_retention_that_passes_the_stored_offset_needs_a_reset(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()
    arguments = [*copy(kafka.url(source), kafka.url(sink)), *DURABLE, "--keep-open"]
    program.succeeds(*arguments)
    kafka.send(source, hits([1, 2]))
    kafka.configure(source, "retention.ms", 1)
    wait_until(lambda: kafka.offsets(source, earliest=True) == [3])
    kafka.configure(source, "retention.ms", -1)
    kafka.send(source, hits([3]))
    assert "offsets 1 to 2 were deleted before they were read; add --kafka-reset" in program.fails(*arguments)
    assert "offsets 1 to 2 were deleted" in program.succeeds(*arguments, "--kafka-reset")
    assert kafka.numbers(sink) == [0, 3]


def test_a_reset_also_holds_for_records_deleted_during_the_run(kafka: Kafka, relay: Relay, program: Program) -> None:
    source, sink = kafka.topic(hits(range(5))), kafka.topic()
    for earliest, flags, status in [(1, [], 1), (3, ["--kafka-reset"], 0)]:
        fetch = relay.hold(Hold(Api.FETCH))
        program.start(*copy(kafka.url(source, listener="RELAY"), kafka.url(sink)), *flags)
        program.runs_until(fetch.is_reached)
        wait_for(kafka.admin.delete_records([TopicPartition(source, 0, earliest)]))
        fetch.release()
        assert program.wait() == status and "deleted before" in program.log
    assert kafka.numbers(sink) == [3, 4]


def test_a_remade_topic_needs_a_reset(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits(range(3))), kafka.topic()
    arguments = [*copy(kafka.url(source), kafka.url(sink)), *DURABLE, "--keep-open"]
    program.succeeds(*arguments)
    kafka.delete(source)
    kafka.topic(hits(range(3, 10)), name=source)
    assert "made anew; add --kafka-reset" in program.fails(*arguments)
    program.succeeds(*arguments, "--kafka-reset")
    program.succeeds(*arguments)
    assert kafka.numbers(sink) == list(range(10))


def test_an_end_of_the_log_before_the_known_end_is_no_success(kafka: Kafka, relay: Relay, program: Program) -> None:
    source, fetch = kafka.topic(hits(range(10))), relay.hold(Hold(Api.FETCH))
    program.start(*copy(kafka.url(source, "watermark_update_period=5s", "RELAY")))
    program.runs_until(fetch.is_reached)
    kafka.delete(source)
    kafka.topic(hits(range(3)), name=source)
    fetch.release()
    assert program.wait() == 1 and "made anew" in program.log


def test_a_deleted_topic_ends_the_run(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits([0])), kafka.topic()
    program.start(*copy(kafka.url(source), kafka.url(sink)), "--follow")
    program.runs_until(lambda: kafka.numbers(sink) == [0])
    kafka.delete(source)
    assert program.wait() == 1 and "was deleted" in program.log


def test_a_damaged_record_ends_the_run(kafka: Kafka, program: Program) -> None:
    source = kafka.topic(hits([0], "hello"))
    (segment,) = kafka.cluster.directory.glob(f"*.data/{source}-0/*.log")
    with open(segment, "r+b") as file:
        file.seek(file.read().index(b"hello"))
        file.write(b"j")
    assert "cannot read from offset 0" in program.fails(*copy(kafka.url(source)))
    program.succeeds(*copy(kafka.url(source, "check.crcs=false"), "out.jsonl"))
    assert [json.loads((program.directory / "out.jsonl").read_text())] == hits([0], "jello")


def test_a_partition_behind_an_open_transaction_is_not_idle(
    kafka: Kafka, program: Program, other_program: Program
) -> None:
    spec = (Path(__file__).parents[2] / "examples/wait-click-join/pipeline.yson").read_text()
    idle = 'idle_partitions = {duration = "3s"; max_ratio = 1.0}; out_of_orderness_bound'
    action = {"hit_id": "0", "hit_time": 1000, "action_time": 1001}
    source, shown = kafka.topic(hits([0])), [action | {"is_click": False}]
    blocked, quiet, sink, other_sink = kafka.topic(shown), kafka.topic(shown), kafka.topic(), kafka.topic()
    click = kafka.open_transaction(blocked, [action | {"is_click": True}])

    def follow(program: Program, actions: str, joined: str) -> None:
        (program.directory / "idle.yson").write_text(spec.replace("out_of_orderness_bound", idle))
        inputs = [f"--input=hit={kafka.url(source)}", f"--input=action={kafka.url(actions)}"]
        program.start(*inputs, f"--output=joined_action={kafka.url(joined)}", "--config=idle.yson", "--follow")

    # The second run, which nothing blocks, shows when the time to become idle has passed.
    follow(program, blocked, sink)
    follow(other_program, quiet, other_sink)
    other_program.runs_until(lambda: kafka.numbers(other_sink))
    click.commit_transaction(PATIENCE)
    program.runs_until(lambda: kafka.numbers(sink))
    assert [row["is_click"] for row in kafka.read(sink)[0]] == [True]
