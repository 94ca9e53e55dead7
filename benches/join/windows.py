"""A sliding window of 100 panes against tumbling ones of its length and of its pane's. DuckDB checks each result."""

import argparse
from functools import partial
from pathlib import Path

from measure import TARGET, WORK, Command, Contender, clear, median, race, run, table
from shapes import quoted, sql

ROWS, RATE = 20_000_000, 20_000
WINDOWS = {"tumbling 100s": (100, 100), "tumbling 1s": (1, 1), "sliding 100s": (100, 1)}
"""Each window's length and step, in seconds."""


def check(source: Path, result: Path, length: int, step: int) -> None:
    panes = f"SELECT key, time // {step} * {step} AS start, count(*) AS n, sum(value) AS s FROM {quoted(source)}"
    expected = (
        f"SELECT key, start + later AS stop, sum(n), sum(s) FROM ({panes} GROUP BY ALL), "
        f"range({step}, {length + 1}, {step}) t(later) GROUP BY ALL"
    )
    found = f"SELECT key, stop, rows, sum FROM {quoted(result)}"
    differences = f"(({expected}) EXCEPT ALL {found}) UNION ALL ({found} EXCEPT ALL ({expected}))"
    run(sql(f"SELECT error('the totals differ at ' || key) FROM ({differences})"))
    result.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    rows, result = [], WORK / "windows.parquet"
    for keys in (100, 1000):
        source = WORK / f"windows-{keys}.parquet"
        if not source.exists():
            columns = f"(1700000000 + i // {RATE})::UBIGINT AS time, hash(i) % {keys} AS key, i % 100 AS value"
            run(sql(f"COPY (SELECT {columns} FROM range({ROWS}) t(i)) TO {quoted(source)}"))
        flow: Command = [TARGET / "release/flow-windows", "run", f"--input=event={source}", f"--output=total={result}"]
        turns = [
            race([Contender(name, flow, [source], {"WINDOW": name})], 1, partial(check, source, result, *shape))
            for _ in range(rounds)
            for name, shape in WINDOWS.items()
        ]
        seconds = [median([turn[name] for turn in turns if name in turn]).seconds for name in WINDOWS]
        rows.append([f"{keys:,}", *(f"{it:.2f} s" for it in seconds), f"{seconds[2] / seconds[0]:.2f}"])
    table(["Keys", *WINDOWS, "Sliding against tumbling 100s"], rows)
    clear()


if __name__ == "__main__":
    main()
