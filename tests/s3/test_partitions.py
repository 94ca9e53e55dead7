"""Partitioned output, as other tools read it."""

import resource
import subprocess

import duckdb
import pyarrow.dataset
import pytest
from hits import SCHEMA, START, encoded, in_bucket, on_disk, tuples, url
from program import copy

VALUES = ["../../up", "/", "%2F", "a=b", "", "NULL", "..", "a b+c", "é\n\\", "*?[", "_hidden", "x" * 240]
ROWS = sorted((value, START + n % 2, f"p{n}") for n, value in enumerate(VALUES * 3))
BY_ID_AND_TIME = "--partition-by=hit=hit_id,hit_time"


@pytest.mark.parametrize("form", ["parquet", "csv", "csv.gz", "jsonl", "arrow"])
def test_duckdb_and_pyarrow_read_a_directory_back(program, form):
    (program.directory / "in.csv").write_bytes(encoded(ROWS))
    program.succeeds(*copy("in.csv", f"{form}:out/"), BY_ID_AND_TIME)
    out, kind = program.directory / "out", form.split(".")[0].removesuffix("l")
    partitions = pyarrow.dataset.partitioning(SCHEMA, flavor="hive")
    assert tuples(pyarrow.dataset.dataset(out, SCHEMA, kind, partitioning=partitions).to_table().to_pylist()) == ROWS
    if kind != "arrow":
        source = f"read_{kind}('{out}/**/*.{form}', hive_partitioning=true)"
        assert sorted(duckdb.sql(f"SELECT hit_id, hit_time, hit_payload::VARCHAR FROM {source}").fetchall()) == ROWS


def test_pyarrow_and_the_program_read_a_prefix_back(program, server, top):
    (program.directory / "in.csv").write_bytes(encoded(ROWS))
    program.succeeds(*copy("in.csv", url(f"{top}/")), BY_ID_AND_TIME)
    assert in_bucket(server, top) == ROWS
    program.succeeds(*copy(url(f"{top}/"), "jsonl:back/"))
    assert on_disk(program.directory / "back") == ROWS


def test_a_thousand_partitions_need_few_descriptors(program):
    rows = sorted((f"h{n % 1000}", START, f"p{n}") for n in range(5000))
    (program.directory / "in.csv").write_bytes(encoded(rows))
    subprocess.run(
        [program.binary, "run", *copy("in.csv", "out/"), "--partition-by=hit=hit_id", "--state=state"],
        cwd=program.directory,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)),
    )
    source = f"read_parquet('{program.directory}/out/*/*', hive_partitioning=true)"
    assert sorted(duckdb.sql(f"SELECT hit_id, hit_time, hit_payload::VARCHAR FROM {source}").fetchall()) == rows
