"""An as-of join with `ordered` against the same handlers without it. DuckDB checks each result."""

import argparse
from functools import partial
from pathlib import Path

from measure import TARGET, WORK, Command, Contender, clear, median, race, run, table
from shapes import quoted, sql

ROWS_IN_A_MILLISECOND = 10
CASES = [(100_000, 0), (100_000, 3000), (100, 0)]
"""Each case's number of keys, and by how many milliseconds at most a row is out of order."""


def make(stream: str, rows: int, keys: int, disorder: int) -> Path:
    path = WORK / f"ordered-{stream}-{rows}-{keys}-{disorder}.parquet"
    if not path.exists():
        time = f"1700000000000 + i // {ROWS_IN_A_MILLISECOND} - hash(i, '{stream}', 0) % {disorder + 1}"
        columns = f"({time})::UBIGINT AS time, hash(i, '{stream}') % {keys} AS key, i::UBIGINT AS value"
        run(sql(f"COPY (SELECT {columns} FROM range({rows}) t(i)) TO {quoted(path)}"))
    return path


def check(quote: Path, trade: Path, result: Path, is_ordered: bool) -> None:
    """Without order, which quote a trade meets is left open, so only the trades are compared."""
    quotes = f"SELECT key, time, max(value) AS quote FROM {quoted(quote)} GROUP BY ALL"
    joined = f"{quoted(trade)} ASOF LEFT JOIN ({quotes}) USING (key, time)"
    columns = "time, key, value, quote" if is_ordered else "time, key, value"
    expected, found = f"SELECT {columns} FROM {joined}", f"SELECT {columns} FROM {quoted(result)}"
    differences = f"({expected} EXCEPT ALL {found}) UNION ALL ({found} EXCEPT ALL {expected})"
    run(sql(f"SELECT error('the rows differ at ' || key) FROM ({differences})"))
    result.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of each of the two inputs")
    arguments = parser.parse_args()
    rows, result = [], WORK / "ordered.parquet"
    for keys, disorder in CASES:
        quote, trade = (make(stream, arguments.rows, keys, disorder) for stream in ("quote", "trade"))
        places = [f"--input=quote={quote}", f"--input=trade={trade}", f"--output=priced={result}"]
        flow: Command = [TARGET / "release/flow-ordered", "run", *places]
        verify = partial(check, quote, trade, result)
        turns = [
            race([Contender(it, flow, [quote, trade], {"ORDERED": it})], 1, partial(verify, it == "1"))
            for _ in range(arguments.rounds)
            for it in "01"
        ]
        plain, ordered = (median([turn[it] for turn in turns if it in turn]).seconds for it in "01")
        rows.append([f"{keys:,}", f"{disorder} ms", f"{plain:.2f} s", f"{ordered:.2f} s", f"{ordered / plain:.2f}"])
    table(["Keys", "Out of order by", "Unordered", "Ordered", "Ratio"], rows)
    clear()


if __name__ == "__main__":
    main()
