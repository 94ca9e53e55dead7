"""Rows of the join's stream `hit`, as files and as they come back."""

import io
import json
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet
from s3_server import BUCKET, Server

Hit = tuple[str, int, str]
SCHEMA = pa.schema([("hit_id", pa.string()), ("hit_time", pa.int64()), ("hit_payload", pa.string())])
START = 1_700_000_000


def url(key: str) -> str:
    return f"s3://{BUCKET}/{key}"


def hits(first: int, count: int, width: int = 8) -> list[Hit]:
    """Each payload has `width` random bytes."""
    chance = random.Random(first)
    return [(f"h{n}", START + n // 100, "p" + chance.randbytes(width).hex()) for n in range(first, first + count)]


def table(rows: Sequence[Hit]) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


def encoded(rows: Sequence[Hit], extension: str = "csv") -> bytes:
    form, _, codec = extension.partition(".")
    out = io.BytesIO()
    if form == "csv":
        pyarrow.csv.write_csv(table(rows), out)
    elif form == "parquet":
        pyarrow.parquet.write_table(table(rows), out, row_group_size=7000)
    elif form == "jsonl":
        out.write("".join(json.dumps(row) + "\n" for row in table(rows).to_pylist()).encode())
    else:
        with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(out, SCHEMA) as writer:
            writer.write_table(table(rows), max_chunksize=7000)
    return pa.compress(out.getvalue(), {"gz": "gzip", "zst": "zstd"}[codec], asbytes=True) if codec else out.getvalue()


def tuples(rows: Iterable[dict]) -> list[Hit]:
    return sorted((row["hit_id"], row["hit_time"], row["hit_payload"]) for row in rows)


def on_disk(directory: Path) -> list[Hit]:
    """The rows of a directory of JSON Lines."""
    return tuples(json.loads(line) for path in directory.glob("part-*") for line in path.read_text().splitlines())


def in_bucket(server: Server, key: str, form: str = "parquet") -> list[Hit]:
    """The rows of an object or a prefix, as pyarrow reads them."""
    partitions = pyarrow.dataset.partitioning(SCHEMA, flavor="hive")
    dataset = pyarrow.dataset.dataset(f"{BUCKET}/{key}", SCHEMA, form, server.files, partitions)
    return tuples(dataset.to_table().to_pylist())
