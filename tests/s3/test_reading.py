import io
import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet
import pytest
from gateway import Gateway
from hits import encoded, hits, on_disk, table, url
from program import DURABLE, copy
from s3_server import SECRET

OUT = "jsonl:out/"


def written(program):
    return on_disk(program.directory / "out")


def test_a_prefix_is_read_in_every_format(program, server, top):
    extensions = ["csv", "csv.gz", "jsonl", "jsonl.zst", "parquet", "arrow", "arrows"]
    parts = [hits(at * 8000, 8000) for at in range(len(extensions))]
    for extension, rows in zip(extensions, parts, strict=True):
        server.put(f"{top}/in/a b+%41é/part.{extension}", encoded(rows, extension))
    for key in ("in/_SUCCESS", "in/.hidden.csv", "in/_temporary/a.csv", "in/notes.md", "in-too/a.csv"):
        server.put(f"{top}/{key}", "no rows")
    log = program.succeeds(*copy(url(f"{top}/in"), OUT))
    assert written(program) == sorted(sum(parts, []))
    assert f"skipping {url(top)}/in/notes.md," in log


@pytest.mark.parametrize("place, first, count", [("csv:{}/a.txt", 0, 5), ("{}/**/b*.csv", 5, 10), ("{}/b.csv", 5, 5)])
def test_a_place_may_be_one_object_or_a_glob(program, server, top, place, first, count):
    for at, key in enumerate(["a.txt", "b.csv", "deep/b2.csv", "deep/c.csv"]):
        server.put(f"{top}/{key}", encoded(hits(at * 5, 5)))
    program.succeeds(*copy(place.format(url(top)), OUT))
    assert [row[0] for row in written(program)] == sorted(f"h{n}" for n in range(first, first + count))


def test_bad_rows_and_text_options_are_as_for_a_file(program, server, top):
    lines = [f"h{n};{'never' if n % 9001 == 7 else 1_700_000_000};café\n" for n in range(60_000)]
    content = ("Hit ID;hit_time;hit_payload\n\n" + "".join(lines)).encode("windows-1252")
    server.put(f"{top}/a.csv", content)
    (program.directory / "a.csv").write_bytes(content)
    results = []
    for place in ("a.csv", url(f"{top}/a.csv")):
        arguments = [*copy(place, "out.csv"), "--encoding=windows-1252"]
        error = program.fails(*arguments)
        program.succeeds(*arguments, "--rejects=bad.jsonl", "--summary=summary.json")
        texts = [error, *((program.directory / name).read_text() for name in ("out.csv", "bad.jsonl"))]
        inputs = json.loads((program.directory / "summary.json").read_text())["inputs"]
        results.append([text.replace(url(f"{top}/"), "") for text in texts] + [inputs])
    assert results[0] == results[1]
    assert "a.csv, line 10:" in results[1][0] and results[1][2].count("\n") == 7


def test_a_listing_has_several_pages(program, server, top):
    parts = [hits(at * 3, 3) for at in range(1100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: server.put(f"{top}/{at:04}.csv", encoded(parts[at])), range(len(parts))))
    program.succeeds(*copy(url(f"{top}/"), OUT))
    assert written(program) == sorted(sum(parts, []))


def test_many_objects_with_no_event_time_are_downloaded_once_and_in_order(enrich, server, top):
    parts = [range(at * 30_000, at * 30_000 + (0 if at == 3 else 30_000)) for at in range(20)]
    contents = ["".join(f"{line}\n" for line in ["key", *part]) for part in parts]
    for at, content in enumerate(contents):
        server.put(f"{top}/{at:02}.csv", content)
    (enrich.directory / "names.csv").write_text("key,name\n")
    arguments = [f"--input=event={url(top)}/", "--input=/reference=names.csv", "--output=event=csv:out/", *DURABLE]
    with Gateway(server.port) as gateway:
        enrich.environment |= server.variables(gateway.server_port)
        for _ in range(2):
            enrich.succeeds(*arguments)
        starts = [call.path for call in gateway.calls if call.path.endswith(".csv") and call.offset == 0]
    assert len(starts) == len(set(starts)) == len(parts)
    lines = [line for path in sorted(enrich.directory.glob("out/*")) for line in path.read_text().splitlines()[1:]]
    assert lines == [str(key) for part in parts for key in part]


def test_only_the_wanted_columns_of_parquet_are_downloaded(program, server, gateway, top):
    rows, out, chance = hits(0, 30_000), io.BytesIO(), random.Random(1)
    wide = table(rows).append_column("unused", pa.array([chance.randbytes(600) for _ in rows]))
    pyarrow.parquet.write_table(wide, out, row_group_size=10_000)
    server.put(f"{top}/a.parquet", out.getvalue())
    program.succeeds(*copy(url(f"{top}/a.parquet"), OUT))
    assert written(program) == sorted(rows)
    assert sum(call.answer_bytes for call in gateway.calls) < len(out.getvalue()) / 10


def test_new_objects_are_read_wherever_they_sort(program, server, top):
    arguments, rows = [*copy(url(f"{top}/"), OUT), *DURABLE], []

    def add(key):
        rows.extend(more := hits(len(rows), 10))
        server.put(f"{top}/{key}", encoded(more))

    assert "no object to read" in program.succeeds(*arguments, "--keep-open")
    for key in ("m.csv", "c.csv"):
        add(key)
        program.succeeds(*arguments, "--keep-open")
        assert written(program) == sorted(rows)
    program.start(*arguments, "--follow")
    server.remove(f"{top}/m.csv")
    for key in ("a.csv", "z.csv", "m.csv"):
        add(key)
        program.runs_until(lambda: written(program) == sorted(rows))
    program.process.send_signal(signal.SIGINT)
    assert program.wait() == 0


def stop_midway(program, gateway, arguments, size):
    """Leaves a checkpoint in the middle of an object, of whose second half only a footer can be downloaded."""
    gateway.decide = lambda call: "unavailable" if size // 2 < call.offset < size - 100_000 else "passed"
    program.start(*arguments, "--workers=1")
    program.runs_until(lambda: "retrying" in program.log and written(program))
    program.process.send_signal(signal.SIGINT)
    assert program.wait() == 0
    gateway.decide = lambda _: "passed"
    gateway.calls.clear()


@pytest.mark.parametrize("extension", ["csv", "csv.gz", "parquet"])
def test_a_run_resumes_in_the_middle_of_an_object(program, server, gateway, top, extension):
    rows = hits(0, 40_000, width=400)
    server.put(f"{top}/a.{extension}", content := encoded(rows, extension))
    arguments = [*copy(url(f"{top}/"), OUT), *DURABLE]
    stop_midway(program, gateway, arguments, len(content))
    assert 0 < len(written(program)) < len(rows)
    program.succeeds(*arguments)
    assert written(program) == sorted(rows)
    assert extension != "parquet" or sum(call.answer_bytes for call in gateway.calls) < len(content)


def test_an_object_that_is_replaced_or_removed_between_runs_is_refused(program, server, gateway, top):
    key, arguments = f"{top}/a.csv", [*copy(url(f"{top}/"), OUT), *DURABLE]
    server.put(key, content := encoded(hits(0, 40_000, width=400)))
    stop_midway(program, gateway, arguments, len(content))
    read = written(program)
    server.put(key, content[:-3] + b'x"\n')
    assert f"{url(key)} was replaced" in program.fails(*arguments)
    assert "no longer an input" in program.fails(*copy("nothing.jsonl", OUT), *DURABLE)
    server.remove(key)
    assert f"--drop {url(key)}" in program.fails(*arguments)
    program.succeeds(*arguments, f"--drop={url(key)}")
    assert written(program) == read


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("fate", ["was replaced", "is gone"])
def test_an_object_that_changes_before_its_download_ends_the_run(program, server, gateway, top, extension, fate):
    key, changes = f"{top}/a.{extension}", []
    server.put(key, encoded(hits(0, 10), extension))

    def change(call):
        if "?" not in call.path and not changes:
            changes.append(
                server.remove(key) if fate == "is gone" else server.put(key, encoded(hits(10, 10), extension))
            )
        return "passed"

    gateway.decide = change
    assert f"{url(key)} {fate}" in program.fails(*copy(url(f"{top}/"), OUT))


def test_an_outage_is_shown_and_waited_out(program, server, gateway, top):
    server.put(f"{top}/a.parquet", encoded(rows := hits(0, 20_000), "parquet"))
    gateway.decide = lambda call: "passed" if "?" in call.path else "unavailable"
    program.start(*copy(url(f"{top}/"), OUT))
    program.runs_until(lambda: "SlowDown: Not now; retrying" in program.log)
    gateway.decide = lambda _: "passed"
    assert program.wait() == 0
    assert written(program) == sorted(rows) and "answers again" in program.log


def test_wrong_places_and_logins_are_named_with_no_secret(program, server, top):
    server.put(f"{top}/table/_delta_log/0.json", "{}")
    server.put(f"{top}/logs/a.log", "text")
    for place, expected in [
        ("s3://no-such-bucket/in/", "NoSuchBucket"),
        ("s3://no-such-bucket/a.csv", "NoSuchBucket"),
        (url(f"{top}/none/"), "there is no object at"),
        (url(f"{top}/none.csv"), "there is no object at"),
        (url(f"{top}/table/"), "Delta Lake"),
        (url(f"{top}/logs/"), f"lines:{url(top)}/logs/"),
    ]:
        assert expected in program.fails(*copy(place, OUT))
    good = dict(program.environment)
    for name, value, expected in [
        ("AWS_SECRET_ACCESS_KEY", "wrong-hunter2", "SignatureDoesNotMatch"),
        ("AWS_ACCESS_KEY_ID", "nobody", "InvalidAccessKeyId"),
        ("AWS_ENDPOINT_URL", f"127.0.0.1:{server.port}", "must start with"),
    ]:
        program.environment = good | {name: value}
        for arguments in (copy(url(f"{top}/logs/"), OUT), copy("nothing.jsonl", url(f"{top}/out/"))):
            log = program.fails(*arguments)
            assert expected in log and "hunter2" not in log and SECRET not in log


def test_a_server_that_never_answers_is_not_waited_for(program, gateway, top):
    gateway.decide = lambda _: "unanswered"
    assert "is the right AWS_ENDPOINT_URL" in program.fails(*copy(url(f"{top}/"), OUT))


def test_a_joined_table_and_an_input_of_both_objects_and_files(enrich, server, top):
    server.put(f"{top}/names/key=1/a.csv", "name\napple\n")
    server.put(f"{top}/names/b.jsonl", '{"key": 2, "name": "pear"}')
    server.put(f"{top}/events.csv", "key\n1\n")
    (enrich.directory / "events.csv").write_text("key\n2\n")
    inputs = [f"--input=event={url(top)}/events.csv", "--input=event=events.csv"]
    arguments = [*inputs, f"--input=/reference={url(top)}/names/", "--output=enriched=csv:out/", *DURABLE]
    for _ in range(2):
        enrich.succeeds(*arguments, "--keep-open")
    lines = [line for path in enrich.directory.glob("out/*") for line in path.read_text().splitlines()[1:]]
    assert sorted(lines) == ["1,apple", "2,pear"]
