"""Jobs unlike the join, each at two sizes and against DuckDB, which also checks the result."""

import argparse
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from measure import HERE, TARGET, WORK, Command, Contender, clear, race, run, table

SHAPES = TARGET / "release/flow-shapes"
SPECS = HERE.parent / "shapes"


@dataclass
class Shape:
    name: str
    rows: int
    spec: str
    columns: str
    """SQL over the row number `i`, for `key`, `value`, `payload` and any others."""


SKEWED = "'word' || floor(pow(1e6, hash(i) % 1000000 / 1e6))::INT"
SMALL = "i % 100 AS value, '' AS payload"
WIDE = ", ".join(f"hash(i + {column}) % 1000 AS other{column}" for column in range(197))
ALL = [
    Shape("skewed words", 20_000_000, "text", f"{SKEWED} AS key, {SMALL}"),
    Shape("one hot key", 20_000_000, "text", f"'hot' AS key, {SMALL}"),
    Shape("integer keys", 20_000_000, "integer", f"hash(i) % 1000000 AS key, {SMALL}"),
    Shape("1 KB keys", 1_000_000, "text", f"repeat(md5((hash(i) % 50000)::TEXT), 32) AS key, {SMALL}"),
    Shape(
        "100 KB payloads", 20_000, "text", "'k' || i % 1000 AS key, 1 AS value, repeat(md5(i::TEXT), 3200) AS payload"
    ),
    Shape("3 of 200 columns", 2_000_000, "text", f"{SKEWED} AS key, {SMALL}, {WIDE}"),
    Shape("five-stage chain", 10_000_000, "chain", f"hash(i) % 100000 AS key, {SMALL}"),
]


def sql(statement: str) -> list[str | Path]:
    return [sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1]).fetchall()", statement]


def quoted(path: Path | str) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def totals(source: Path | str) -> str:
    columns = "key, count(*)::UBIGINT AS rows, sum(value + strlen(payload))::UBIGINT AS sum"
    return f"SELECT {columns} FROM {quoted(source)} GROUP BY key"


def check(source: Path, result: Path) -> None:
    found = f"SELECT key, rows, sum FROM {quoted(result)}"
    differences = f"(({totals(source)}) EXCEPT ALL {found}) UNION ALL ({found} EXCEPT ALL ({totals(source)}))"
    run(sql(f"SELECT error('the totals differ at ' || key) FROM ({differences})"))
    result.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    rows, result = [], WORK / "totals.parquet"
    for number, shape in enumerate(ALL):
        seconds = []
        for size in (shape.rows // 10, shape.rows):
            source = WORK / f"shape-{number}-{size}.parquet"
            group = max(1, min(122_880, shape.rows // 100))
            if not source.exists():
                query = f"SELECT {shape.columns} FROM range({size}) t(i)"
                run(sql(f"COPY ({query}) TO {quoted(source)} (ROW_GROUP_SIZE {group})"))
            flow: Command = [
                SHAPES,
                "run",
                "--config",
                SPECS / f"{shape.spec}.yson",
                f"--input=reader={source}",
                f"--output=total={result}",
            ]
            contenders = [
                Contender("Flow", flow, [source]),
                Contender("DuckDB", sql(f"COPY ({totals(source)}) TO {quoted(result)}"), [source]),
            ]
            costs = race(contenders, rounds, partial(check, source, result))
            seconds.append(costs["Flow"].seconds)
        ours, peer = costs["Flow"], costs["DuckDB"]
        figures = [
            f"{ours.seconds:.2f} s",
            f"{ours.seconds / peer.seconds:.1f}",
            f"{seconds[1] / seconds[0]:.1f}",
            f"{ours.megabytes:.0f} MB",
        ]
        rows.append([shape.name, f"{shape.rows:,}", *figures])
    table(["Shape", "Rows", "Wall time", "Against DuckDB", "Against a tenth of the rows", "Peak memory"], rows)
    clear()


if __name__ == "__main__":
    main()
