"""Writes the files that the Rust tests read, and checks the one that they write.

interop.py write        remakes theirs.parquet and int96.parquet
interop.py check        reads ours.parquet, which a Rust test keeps equal to what `to_parquet` writes
"""

import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

HERE = Path(__file__).parent
NOON = datetime(2024, 2, 29, 12, 0, 0, tzinfo=UTC)

# Each column has its two values, the type that pyarrow must find in our file, and its type in pyarrow's.
COLUMNS: dict[str, tuple[list[object], pa.DataType, pa.DataType]] = {
    "id": ([1, 2**63 - 1], pa.uint64(), pa.int64()),
    "small": ([-128, 127], pa.int8(), pa.int32()),
    "ratio": ([0.5, None], pa.float64(), pa.float32()),
    "flag": ([True, False], pa.bool_(), pa.bool_()),
    "name": (["é", ""], pa.string(), pa.large_string()),
    "key": (["a", "b"], pa.string(), pa.string_view()),
    "kind": (["click", "show"], pa.string(), pa.dictionary(pa.int8(), pa.string())),
    "body": ([b"\xff\x00", None], pa.binary(), pa.large_binary()),
    "day": ([date(2024, 2, 29), date(1970, 1, 1)], pa.date32(), pa.date64()),
    "second": (
        [NOON, None],
        pa.timestamp("ms", "UTC"),
        pa.timestamp("s", "Asia/Tokyo"),
    ),
    "moment": (
        [NOON + timedelta(microseconds=1), NOON],
        pa.timestamp("us", "UTC"),
        pa.timestamp("ns"),
    ),
    "wait": (
        [timedelta(seconds=90), timedelta()],
        pa.duration("us"),
        pa.duration("ms"),
    ),
    "price": (
        [Decimal("12.50"), Decimal("-0.01")],
        pa.decimal128(9, 2),
        pa.decimal256(50, 4),
    ),
    "token": ([UUID(int=255), UUID(int=0)], pa.uuid(), pa.uuid()),
    "extra": (["[1,2]", "[]"], pa.json_(), pa.string()),
    "tags": ([["x", None], []], pa.list_(pa.string()), pa.large_list(pa.string())),
    "counts": (
        [[("a", 1), ("b", None)], []],
        pa.map_(pa.string(), pa.uint16()),
        pa.map_(pa.string(), pa.int64()),
    ),
    "place": (
        [{"x": 1, "y": -1}, None],
        pa.struct([pa.field("x", pa.int32(), nullable=False), ("y", pa.int32())]),
        pa.struct([("y", pa.int64()), ("z", pa.string()), ("x", pa.int16())]),
    ),
}


def write() -> None:
    arrays = {name: pa.array(values, theirs) for name, (values, _, theirs) in reversed(COLUMNS.items())}
    table = pa.table({"unread": [1, 2], **arrays})
    pq.write_table(table, HERE / "theirs.parquet", compression="zstd", write_statistics=False)

    # As Spark writes times. These two are beyond the range of nanoseconds.
    times = [datetime(1500, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    pq.write_table(
        pa.table({"moment": times}),
        HERE / "int96.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )


def check() -> None:
    table = pq.read_table(HERE / "ours.parquet")
    assert table.column_names == list(COLUMNS), table.column_names
    for name, (values, ours, _) in COLUMNS.items():
        field = table.schema.field(name)
        assert (field.type, field.nullable) == (ours, None in values), field
        assert table[name].to_pylist() == values, table[name]
    assert table.schema.field("id").metadata[b"description"] == b"Unique."
    print(f"pyarrow {pa.__version__} reads all {len(COLUMNS)} columns with the expected types and values")


if __name__ == "__main__":
    if sys.argv[1:] == ["write"]:
        write()
    elif sys.argv[1:] == ["check"]:
        check()
    else:
        sys.exit(__doc__)
