"""Rows from a CSV file into a PostgreSQL table, beside psql's \\copy of the same rows as CSV and as binary.

The server has its default settings, but for room in its log. Every run starts with an empty table, and is checked.
"""

import argparse
import sys
from pathlib import Path

import measure
from postgres_server import ADMIN, HOST, PASSWORD, Server, tool

COLUMNS = "id bigint, time timestamptz, customer text, item text, quantity integer, price double precision"
ROWS = """SELECT n, to_char(timestamp '2024-01-01' + n * interval '7 ms', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'),
    'customer-' || n % 100003, '/items/' || md5(n::text), n % 9, n % 10000 / 100.0 FROM generate_series(1, {}) n"""
DIGEST = "SELECT count(*), sum(hashtext(orders::text)) FROM orders"
CSV, BINARY = "`\\copy`, CSV", "`\\copy`, binary"


def contenders(server: Server, program: Path, csv: Path, binary: Path) -> list[measure.Contender]:
    address = f"postgres://{ADMIN}@{HOST}:{server.port}/postgres?sslmode=disable"
    psql = [tool("psql"), "-Xq", "-vON_ERROR_STOP=1", address, "-c"]
    flow: measure.Command = [program, "run", f"--input=order={csv}", f"--output=order={address}&table=orders"]
    env = {"PGPASSWORD": PASSWORD, "PIPELINE": "orders"}
    return [
        measure.Contender(CSV, [*psql, f"\\copy orders FROM '{csv}' (FORMAT csv, HEADER)"], [csv], env),
        measure.Contender(BINARY, [*psql, f"\\copy orders FROM '{binary}' (FORMAT binary)"], [binary], env),
        measure.Contender("Flow", flow, [csv], env),
        measure.Contender("Flow, `--state`", [*flow, "--state", measure.STATE], [csv], env),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", type=Path, default=measure.TARGET / "release/tables")
    arguments = parser.parse_args()
    measure.WORK.mkdir(parents=True, exist_ok=True)
    csv, binary = (measure.WORK.resolve() / f"orders.{ending}" for ending in ("csv", "binary"))
    with Server("max_wal_size=4GB") as server:
        rows = " ".join(ROWS.format(arguments.rows).split())
        named = f"SELECT * FROM ({rows}) rows (id, time, customer, item, quantity, price)"
        server.psql(
            f"CREATE TABLE orders ({COLUMNS}) WITH (autovacuum_enabled = off)",
            f"\\copy ({named}) TO '{csv}' (FORMAT csv, HEADER)",
            f"\\copy orders FROM '{csv}' (FORMAT csv, HEADER)",
            f"\\copy orders TO '{binary}' (FORMAT binary)",
        )
        expected = server.psql(DIGEST, "TRUNCATE orders", "CHECKPOINT")

        def check() -> None:
            if server.psql(DIGEST, "TRUNCATE orders", "CHECKPOINT") != expected:
                sys.exit("the table has other rows than the file")

        costs = measure.race(contenders(server, arguments.program, csv, binary), arguments.rounds, check)
    csv.unlink()
    binary.unlink()
    lines = [
        [name, f"{arguments.rows / cost.seconds:,.0f}"]
        + [f"{costs[peer].seconds / cost.seconds:.0%}" for peer in (CSV, BINARY)]
        for name, cost in costs.items()
    ]
    measure.table([f"{arguments.rows:,} rows", "Rows a second", "Of CSV's rate", "Of binary's"], lines)


if __name__ == "__main__":
    main()
