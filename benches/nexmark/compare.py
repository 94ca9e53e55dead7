"""Runs the Nexmark queries and their peers in turn, checks our outputs, and prints the tables of the docs."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import chart
from inputs import INPUTS, arguments, files
from measure import OUT, STATE, TARGET, WORK, Command, Contender, Cost, clear, flink_settings, median, race, run, table

HERE = Path(__file__).resolve().parent
TOOL: Command = [sys.executable, HERE / "nexmark.py"]
SEVEN = sorted(path.stem for path in (HERE / "by-hand/specs").iterdir())
"""The queries that are also written by hand, and that Flink runs."""


def generated(events: int) -> Path:
    directory = WORK / f"nexmark-{events}"
    if not (directory / ".complete").exists():
        run([*TOOL, "gen", directory, f"--events={events}"])
        (directory / ".complete").touch()
    return directory


def contenders(query: str, data: Path, form: str, peers: list[str]) -> list[Contender]:
    ours, inputs = arguments(query, data, form, OUT, STATE), list(files(query, data, form).values())
    found = [Contender("Flow", [TARGET / "release/nexmark", *ours], inputs)]
    if "duckdb" in peers:
        found.append(Contender("DuckDB", [*TOOL, "duckdb", data, query, OUT, f"--format={form}"], inputs))
    if "by-hand" in peers and query in SEVEN:
        flags = [flag.replace("=bid=", "=bids=").replace("=auction=", "=auctions=") for flag in ours[1:]]
        config = f"--config={HERE}/by-hand/specs/{query}.yson"
        found.append(Contender("by hand", [TARGET / "release/nexmark-by-hand", config, *flags], inputs))
    if "flink" in peers and query in SEVEN and form == "csv" and (settings := flink_settings()):
        found.append(Contender("Flink", ["bash", HERE / "flink/run.sh", data, query], inputs, settings))
    return found


def measure(query: str, data: Path, form: str, peers: list[str], rounds: int) -> dict[str, Cost]:
    print(f"{query}, {form}", file=sys.stderr)
    costs = defaultdict(list)
    for contender in contenders(query, data, form, peers) * rounds:
        costs[contender.name].append(race([contender], 1, lambda: None)[contender.name])
        if contender.name in ("Flow", "by hand"):
            run([*TOOL, "check", "--quick", data, query, OUT])
    return {name: median(runs) for name, runs in costs.items()}


def report(form: str, costs: dict[str, dict[str, Cost]]) -> None:
    peers = list(dict.fromkeys(name for of_query in costs.values() for name in of_query))[1:]
    ratios = {
        peer: {query: it[peer].seconds / it["Flow"].seconds for query, it in costs.items() if peer in it}
        for peer in peers
    }

    def row(query: str, of_query: dict[str, Cost]) -> list[str]:
        ours = of_query["Flow"]
        times = [f"{ratios[peer][query]:.2f}" if peer in of_query else "" for peer in peers]
        memory = [f"{of_query[name].megabytes:,.0f}" if name in of_query else "" for name in ("Flow", "DuckDB")]
        return [query, f"{ours.seconds:.2f} s", *times, *memory, f"{ours.main_thread:.0%}"]

    means = [f"{geometric_mean(ratios[peer].values()):.2f}" for peer in peers]
    table(
        [form, "Flow", *(f"{peer}, times" for peer in peers), "Flow, MB", "DuckDB, MB", "Planning thread"],
        [*(row(*it) for it in costs.items()), ["geometric mean", "", *means, "", "", ""]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--formats", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    peers = ["duckdb", "by-hand", "flink"]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    options = parser.parse_args()
    data = generated(options.events)
    for form in options.formats:
        costs = {query: measure(query, data, form, options.peers, options.rounds) for query in options.only}
        report(form, costs)
        shown = {query: {name: it[name] for name in it if name in ("Flow", "DuckDB")} for query, it in costs.items()}
        (WORK / f"nexmark-{form}.svg").write_text(chart.bars(shown))
    clear()


if __name__ == "__main__":
    main()
