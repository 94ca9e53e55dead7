"""Rows sent from code, singly and in bulk, against the same rows in an Arrow file. DuckDB checks each result."""

import argparse
from functools import partial
from pathlib import Path

from measure import TARGET, WORK, Contender, race, run, table
from shapes import quoted, sql

WAYS = ("file", "singly", "bulk")


def check(rows: int, pages: int, result: Path) -> None:
    page = f"'/page/' || (i * 2654435761 % 4294967296 * {pages} // 4294967296)"
    expected = f"SELECT {page}, (1700000000 + i // 20000) // 60 * 60, sum(i % 100) FROM range({rows}) t(i) GROUP BY ALL"
    found = f"SELECT page, minute, bytes FROM {quoted(result)}"
    run(
        sql(
            f"WITH expected AS MATERIALIZED ({expected}) SELECT error('the totals differ') "
            f"FROM ((FROM expected EXCEPT ALL {found}) UNION ALL ({found} EXCEPT ALL FROM expected))"
        )
    )
    result.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--program", type=Path, default=TARGET / "release/flow-library")
    options = parser.parse_args()
    source, result, lines = WORK / "library.arrow", WORK / "library.parquet", []
    for pages in (1000, 100_000):
        arguments: list[str | Path] = [str(options.rows), str(pages), source, result]
        run([options.program, "write", *arguments])
        contenders = [Contender(way, [options.program, way, *arguments], [source]) for way in WAYS]
        costs = race(contenders, options.rounds, partial(check, options.rows, pages, result))
        rates = [options.rows / costs[way].seconds / 1e6 for way in WAYS]
        lines.append([f"{pages:,}", *(f"{rate:.1f} ({rate / rates[0]:.0%})" for rate in rates)])
        source.unlink()
    table(["Pages", "Arrow file, million rows/s", "Sent singly", "Sent in bulk"], lines)


if __name__ == "__main__":
    main()
