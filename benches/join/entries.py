"""What a checkpoint writes for a few entries among many, and peak memory under a `ttl`. DuckDB checks each result."""

import argparse
from pathlib import Path

from measure import OUT, STATE, TARGET, WORK, Cost, clear, run, table
from shapes import quoted, sql

RATE, MORE = 20_000, 1000


def events(first: int, end: int, key: str) -> Path:
    """Rows whose ids are all different, and come in no order."""
    source = WORK / f"entries-{first}-{end}-{key.replace('%', 'mod').replace(' ', '')}.parquet"
    if not source.exists():
        columns = f"(1700000000 + i // {RATE})::UBIGINT AS time, ({key})::UBIGINT AS key, hash(i) AS id"
        run(sql(f"COPY (SELECT {columns} FROM range({first}, {end}) t(i)) TO {quoted(source)}"))
    return source


def flow(program: Path, state: str, sources: list[Path], *flags: str) -> Cost:
    inputs = [f"--input=event={source}" for source in sources]
    return run([program, "run", *inputs, f"--output=new=parquet:{OUT}/", *flags], {"STATE": state})


def check(rows: int) -> None:
    found = f"SELECT count(*) AS n, count(DISTINCT id) AS ids FROM {quoted(OUT / '*.parquet')}"
    run(sql(f"SELECT error('there are ' || n || ' new ids') FROM ({found}) WHERE n != {rows} OR ids != {rows}"))


def segments() -> dict[Path, int]:
    return {path: path.stat().st_size for path in STATE.glob("segment-*")}


def checkpoints(program: Path, entries: int) -> None:
    many, more = events(0, entries, "i % 4"), events(entries, entries + MORE, "i % 4")
    rows = []
    for state in ("State", "MapState", "ListState", "Distinct"):
        clear()
        first = flow(program, state, [many], f"--state={STATE}", "--keep-open")
        before = segments()
        second = flow(program, state, [many, more], f"--state={STATE}", "--keep-open")
        written = sum(size - before.get(path, 0) for path, size in segments().items())
        check(entries + MORE)
        rows.append([f"`{state}`", f"{first.seconds:.2f} s", f"{written / 1e3:,.0f} kB", f"{second.seconds:.2f} s"])
    table(["Kept in", f"{entries:,} entries", f"Written for {MORE:,} more", "That run, with loading"], rows)


def memory(program: Path, entries: int) -> None:
    rows = []
    for keys, key in (("Four", "i % 4"), ("One for each row", "i")):
        costs = []
        for count in (entries, 10 * entries):
            clear()
            costs.append(flow(program, "MapState with ttl", [events(0, count, key)], f"--state={STATE}"))
            check(count)
        cells = [f"{cost.megabytes:.0f} MB in {cost.seconds:.2f} s" for cost in costs]
        rows.append([keys, *cells, f"{costs[1].megabytes / costs[0].megabytes:.2f}"])
    table(["Keys", f"{entries:,} rows", f"{10 * entries:,} rows", "Ratio of memory"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=4_000_000)
    parser.add_argument("--program", type=Path, default=TARGET / "release/flow-entries")
    arguments = parser.parse_args()
    checkpoints(arguments.program, arguments.entries)
    memory(arguments.program, arguments.entries)
    clear()


if __name__ == "__main__":
    main()
