import json
import signal
import subprocess

import pytest
from hits import START, encoded, hits, in_bucket, on_disk, url
from killing import run_through_kills
from program import DURABLE, copy

BY_TIME = "--partition-by=hit=hit_time"


def feed(program, rows, name="a.csv"):
    (program.directory / "in").mkdir(exist_ok=True)
    (program.directory / "in" / name).write_bytes(encoded(rows))
    return sorted(rows)


def is_upload(call):
    return call.method == "PUT"


@pytest.mark.parametrize("count, width", [(0, 8), (300, 8), (10_000, 1000)])
def test_one_object_is_replaced_and_a_prefix_gets_a_part(program, server, top, count, width):
    rows = feed(program, hits(0, count, width))
    server.put(f"{top}/a b.parquet", "old")
    program.succeeds(*copy("in/", url(f"{top}/a b.parquet"), "csv:" + url(f"{top}/out/")), "--parquet-compression=zstd")
    assert server.keys(top) == ["a b.parquet", "out/part-0000000001.csv"]
    assert in_bucket(server, f"{top}/a b.parquet") == in_bucket(server, f"{top}/out", "csv") == rows
    program.succeeds(*copy("csv:" + url(f"{top}/out/"), "jsonl:back/"))
    assert on_disk(program.directory / "back") == rows


def test_a_failed_run_writes_nothing(program, server, top):
    feed(program, hits(0, 50_000))
    with open(program.directory / "in/a.csv", "a") as file:
        file.write("last,never,row\n")
    program.fails(*copy("in/", url(f"{top}/a.csv"), url(f"{top}/out/")))
    assert server.keys(top) == []


def test_without_state_no_partition_stays_if_one_is_refused(program, server, gateway, top):
    feed(program, hits(0, 4000))
    gateway.decide = lambda call: "denied" if is_upload(call) and str(START + 30) in call.path else "passed"
    assert "AccessDenied" in program.fails(*copy("in/", url(f"{top}/")), BY_TIME)
    assert server.keys(top) == []


def test_wrong_outputs_are_refused_before_anything_is_read(program, server, top):
    server.put(f"{top}/used/k=1/theirs.parquet", "rows")
    for source, sink, flags, expected in [
        ("nothing.jsonl", url(f"{top}/used/"), [BY_TIME], "already holds k=1/theirs.parquet"),
        (url(f"{top}/"), url(f"{top}/out/"), [], "would be read as part of"),
        ("nothing.jsonl", url(f"{top}/a.csv"), DURABLE, f"write csv:{url(top)}/a/"),
        ("nothing.jsonl", url(f"{top}/a.csv"), [BY_TIME], "must be a directory"),
        ("nothing.jsonl", url(f"{top}/out"), [], "cannot tell the format"),
        ("nothing.jsonl", url(f"{top}/*.csv"), [], "is a glob"),
        ("nothing.jsonl", url(f"{top}/out/"), ["--partition-by=hit=nope"], "no column `nope`"),
        ("nothing.jsonl", "out/", [f"--summary={url(top)}/summary.json"], "--summary"),
    ]:
        assert expected in program.fails(*copy(source, sink), *flags)
        assert program.process.returncode == 2
    assert "NoSuchBucket" in program.fails(*copy("nothing.jsonl", "s3://no-such-bucket/out/"))
    assert server.keys(top) == ["used/k=1/theirs.parquet"]


def test_an_output_that_may_not_be_written_is_refused_at_the_start(program, gateway, top):
    gateway.decide = lambda call: "passed" if call.method == "GET" else "denied"
    assert f"cannot write {url(top)}/a.csv: the server answers AccessDenied" in program.fails(
        *copy("nothing.jsonl", url(f"{top}/a.csv"))
    )


def test_a_key_that_is_too_long_is_refused_before_its_checkpoint(program, server, top):
    rows = feed(program, [("x" * 200, START, "p")])
    flags = [*DURABLE, "--partition-by=hit=hit_id"]
    assert "at most 960 bytes" in program.fails(*copy("in/", url(f"{top}/" + f"{'d' * 199}/" * 4)), *flags)
    program.succeeds(*copy("in/", url(f"{top}/")), *flags)
    assert in_bucket(server, top) == rows


@pytest.mark.parametrize("width", [8, 1000])
def test_a_part_never_replaces_another_runs_object(program, server, gateway, top, width):
    feed(program, hits(0, 5000, width))
    key = f"{top}/part-0000000001.csv"
    gateway.decide = lambda call: (is_upload(call) and server.put(key, "theirs")) or "passed"
    assert "something else has written" in program.fails(*copy("in/", "csv:" + url(f"{top}/")))
    assert server.get(key) == b"theirs"


@pytest.mark.parametrize("width, conditions", [(8, "etag"), (8, "disabled"), (1000, "etag")])
def test_an_upload_whose_answer_is_lost_is_known_for_its_own(program, server, gateway, top, width, conditions):
    rows, lost = feed(program, hits(0, 5000, width)), []

    def lose_the_last_answer(call):
        is_last = (call.method, "uploadId" in call.path) in [("PUT", False), ("POST", True)]
        return "unanswered" if is_last and not lost and not lost.append(call) else "passed"

    gateway.decide = lose_the_last_answer
    program.environment["AWS_CONDITIONAL_PUT"] = conditions
    program.succeeds(*copy("in/", "csv:" + url(f"{top}/")))
    assert lost and in_bucket(server, top, "csv") == rows


def cut_short(program, server, gateway, top):
    """Kills a run after a checkpoint of three partitions, of which the last is not uploaded."""
    rows, arguments = feed(program, hits(0, 300)), [*copy("in/", url(f"{top}/")), "--state=state", BY_TIME]
    gateway.decide = lambda call: "unavailable" if is_upload(call) and str(START + 2) in call.path else "passed"
    program.start(*arguments, "--checkpoint-interval=1h")
    program.runs_until(lambda: "retrying" in program.log)
    program.kill()
    # The gateway goes on refusing, since the dead run's last attempt may not have reached it yet.
    program.environment |= server.variables()
    assert in_bucket(server, top) == sorted(hits(0, 300)[:200])
    return rows, arguments


def test_recovery_finishes_a_commit_and_repeats_no_part_that_a_consumer_took(program, server, gateway, top):
    rows, arguments = cut_short(program, server, gateway, top)
    taken = in_bucket(server, top)
    for key in server.keys(top):
        server.remove(f"{top}/{key}")
    program.succeeds(*arguments)
    assert sorted(taken + in_bucket(server, top)) == rows
    assert not list(program.directory.glob("state/outputs/*.rows"))


def test_a_lost_spool_is_refused_until_it_is_restored_or_given_up(program, server, gateway, top):
    rows, arguments = cut_short(program, server, gateway, top)
    [spool] = program.directory.glob("state/outputs/*.rows")
    spool.write_bytes(spool.read_bytes()[:-1])
    assert spool.name in program.fails(*arguments)
    spool.unlink()
    assert "make it an empty file" in program.fails(*arguments)
    spool.touch()
    assert f"without the rows of {url(top)}/hit_time={START + 2}/" in program.succeeds(*arguments)
    assert len(in_bucket(server, top)) == 200


def test_a_multipart_upload_that_is_left_or_aborted_loses_nothing(program, server, gateway, top):
    rows = feed(program, hits(0, 5000, width=1000))
    arguments = [*copy("in/", "csv:" + url(f"{top}/")), "--state=state", "--checkpoint-interval=1h"]
    gateway.decide = lambda call: "unavailable" if call.method == "POST" and "uploadId" in call.path else "passed"
    program.start(*arguments)
    program.runs_until(lambda: "retrying" in program.log)
    program.kill()
    aborts = [call for call in gateway.calls if call.method == "DELETE" and "uploadId" in call.path]
    assert len(aborts) > 1 and server.keys(top) == []
    gateway.decide = lambda _: "passed"
    program.succeeds(*arguments)
    assert in_bucket(server, top, "csv") == rows


def test_nothing_shows_before_its_checkpoint(program, server, gateway, top):
    rows = feed(program, hits(0, 20_000))
    (program.directory / "in/b.csv").write_text("hit_id,hit_time,hit_payload\nbad,never,row\n")
    outputs = ["--rejects=jsonl:" + url(f"{top}/bad/"), "--output=/join-state=csv:" + url(f"{top}/state/")]
    arguments = [*copy("in/", "csv:" + url(f"{top}/out/")), *outputs, "--state=state", "--follow"]
    program.start(*arguments, "--checkpoint-interval=1h")
    program.runs_until(lambda: any(it.stat().st_size for it in program.directory.glob("state/outputs/*.rows")))
    assert server.keys(top) == []
    program.process.send_signal(signal.SIGINT)
    assert program.wait() == 0
    program.succeeds(*arguments[:-1], "--keep-open")
    assert in_bucket(server, f"{top}/out", "csv") == rows
    [rejects] = server.keys(f"{top}/bad")
    assert json.loads(server.get(f"{top}/bad/{rejects}"))["raw"] == "bad,never,row"
    assert server.get(f"{top}/state/join-state.csv").count(b"\nh199") > 100

    command = [program.binary, "state", "state", f"--output=/join-state={url(top)}/export.csv"]
    subprocess.run(command, cwd=program.directory, env=program.environment, check=True)
    assert server.get(f"{top}/export.csv") == server.get(f"{top}/state/join-state.csv")


def test_kills_and_a_restart_of_the_server_end_with_the_rows_of_an_undisturbed_run(request, program, server, top):
    extensions, size = ["csv", "parquet", "jsonl.gz"], 3000

    def add(number):
        rows, extension = hits(number * size, size), extensions[number % 3]
        server.put(f"{top}/hit/{number:03}.{extension}", encoded(rows, extension))
        shows = "".join(f"{hit_id},{time},false,{time + 1}\n" for hit_id, time, _ in rows[::2])
        server.put(f"{top}/action/{number:03}.csv", "hit_id,hit_time,is_click,action_time\n" + shows)

    def restart():
        server.kill()
        server.start()

    def arguments(out):
        inputs = [f"--input={name}={url(top)}/{name}/" for name in ("hit", "action")]
        outputs = [f"--output=joined_action={url(top)}/{out}/joined/", f"--output=hit=csv:{url(top)}/{out}/hit/"]
        return [*inputs, *outputs, "--partition-by=joined_action=hit_time"]

    kills = request.config.getoption("--kills")
    run_through_kills(program, arguments("killed"), kills, add, lambda: server.keys(f"{top}/killed"), restart)
    program.succeeds(*arguments("calm"))
    for output, form, count in [("joined", "parquet", size // 2), ("hit", "csv", size)]:
        rows = in_bucket(server, f"{top}/killed/{output}", form)
        assert len(rows) == (kills + 1) * count and rows == in_bucket(server, f"{top}/calm/{output}", form)
