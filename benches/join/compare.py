"""Runs the join and its peers in turn, checks every output, and prints the tables of docs/performance.md."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import chart
import latency
from measure import (
    HERE,
    JOIN,
    OUT,
    STATE,
    TARGET,
    WORK,
    Command,
    Contender,
    Cost,
    clear,
    data,
    files,
    flink_settings,
    join,
    median,
    race,
    run,
    table,
    workload,
)

FLOOR = TARGET / "floor/release/floor"
LARGE_RATE = 500_000


def duckdb(directory: Path, form: str) -> list[Contender]:
    command: Command = [sys.executable, HERE / "peers/duckdb_join.py", directory, OUT, form]
    return [Contender("DuckDB", command, files(directory, form))]


def floor(directory: Path) -> list[Contender]:
    if not FLOOR.exists():
        print("Skipped: the hand-specialised join, which is not built.")
        return []
    return [Contender("hand-specialised", [FLOOR, "join", directory, OUT], files(directory, "parquet"))]


def flink(directory: Path, form: str) -> list[Contender]:
    env = flink_settings()
    command: Command = ["bash", HERE / "peers/flink/run.sh", directory, OUT, form]
    return [Contender("Flink", command, files(directory, form), env)] if env else []


def ours(directory: Path, form: str) -> list[Contender]:
    return [
        Contender("Flow", join(directory, form), files(directory, form)),
        Contender("Flow --state", join(directory, form, "--state", STATE), files(directory, form)),
    ]


def compare(title: str, directory: Path, contenders: list[Contender], rounds: int) -> dict[str, Cost]:
    costs = race(contenders, rounds, lambda: workload("check", "--remember", directory, OUT))
    first = next(iter(costs.values()))
    rows = [
        [name, f"{it.seconds:.2f} s", f"{it.seconds / first.seconds:.2f}", f"{it.megabytes:.0f} MB"]
        for name, it in costs.items()
    ]
    table([title, "Wall time", "Ratio", "Peak memory"], rows)
    return costs


def formats(hits: int, rounds: int) -> None:
    directory = data(hits)
    peers = {
        "Parquet": ("parquet", floor(directory) + duckdb(directory, "parquet")),
        "CSV": ("csv", duckdb(directory, "csv") + flink(directory, "csv")),
        "JSON Lines": ("jsonl", flink(directory, "jsonl")),
    }
    costs = {
        title: compare(title, directory, ours(directory, form) + others, rounds)
        for title, (form, others) in peers.items()
    }
    (WORK / "performance.svg").write_text(chart.bars(costs))


def scaling(hits: int, rounds: int) -> None:
    directory, pieces = data(hits), WORK / f"pieces-{hits}"
    if not pieces.exists():
        workload("split", directory, pieces)
    inputs = [f"--input={name}={pieces}/{name}" for name in ("hit", "action")]
    in_pieces: Command = [JOIN, "run", *inputs, f"--output=joined_action={OUT}/"]
    contenders = [
        Contender("two cores", ["taskset", "-c", "0,1", *join(directory, "parquet")], files(directory, "parquet")),
        Contender("one core", ["taskset", "-c", "0", *join(directory, "parquet")], files(directory, "parquet")),
        Contender("two cores, 5,000 files", ["taskset", "-c", "0,1", *in_pieces], files(pieces, "parquet")),
    ]
    compare("Parquet", directory, contenders, rounds)
    smaller = data(hits // 10)
    compare("A tenth of the input", smaller, ours(smaller, "parquet"), rounds)


def large(hits: int, rounds: int) -> None:
    directory = data(hits, LARGE_RATE, "parquet")
    contenders = ours(directory, "parquet") + floor(directory) + duckdb(directory, "parquet")
    costs = compare("All keys open at once", directory, contenders, rounds)
    print(f"\nPeak memory per hit: {costs['Flow'].megabytes * 1e6 / hits:.0f} bytes.")


def restart(hits: int, rounds: int) -> None:
    directory = data(hits, LARGE_RATE, "parquet")
    command = join(directory, "parquet", "--state", STATE)
    clear()
    run([*command, "--keep-open"])
    run([JOIN, "state", STATE])
    keys = next(line for line in (WORK / "log").read_text().splitlines() if line.startswith("Computation join"))
    restarts, reads = [], []
    for _ in range(rounds):
        restarts.append(run([*command, "--keep-open"]))
        started = time.perf_counter()
        size = sum(len(file.read_bytes()) for file in STATE.iterdir())
        reads.append(Cost(time.perf_counter() - started, 0))
    run(command)
    workload("check", "--remember", directory, OUT)
    row = [
        keys.split(", ")[1],
        f"{size / 1e6:.0f} MB",
        f"{median(reads).seconds:.2f} s",
        f"{median(restarts).seconds:.2f} s",
    ]
    table(["Stored", "Size", "Reading the files", "Restart to exit"], [row])


def start(_hits: int, rounds: int) -> None:
    sample = HERE.parent.parent / "examples/wait-click-join/data"
    inputs = [f"--input={name}={sample}/{name}.csv" for name in ("hit", "action")]
    cost = median([run([JOIN, "run", *inputs, "--output=joined_action=-"]) for _ in range(20 * rounds)])
    print(f"\nStart to exit on the sample data: {cost.seconds * 1000:.1f} ms.")


def follow(_hits: int, _rounds: int) -> None:
    delays = latency.measure()
    cells = [f"{delays[int(share * (len(delays) - 1))] * 1000:.0f} ms" for share in (0.5, 0.99, 1)]
    table(
        ["`--follow` at 100,000 events a second", "Median", "99th percentile", "Worst"],
        [[f"{len(delays):,} rows", *cells]],
    )


# Those that make this process large come last, as it would count in the peak memory of later ones.
PARTS: list[Callable[[int, int], None]] = [formats, scaling, large, start, restart, follow]


def main() -> None:
    names = [part.__name__ for part in PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--hits", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for part in PARTS:
        if part.__name__ in arguments.only:
            part(arguments.hits, arguments.rounds)
    clear()


if __name__ == "__main__":
    main()
