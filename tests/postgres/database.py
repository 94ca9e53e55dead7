"""A database for one test, and the visits that the program counts."""

import itertools
import json
from collections.abc import Iterable
from typing import Any

from postgres_server import ADMIN, HOST, Server
from program import Program

PAGES = 7
VISITS = "--input=visit=visits"
RESUMABLE = ("--state=state", "--keep-open")
numbers = itertools.count()


class Database:
    def __init__(self, server: Server) -> None:
        self.server, self.name = server, f"test{next(numbers)}"
        server.psql(f"CREATE DATABASE {self.name}")

    def url(self, query: str = "table=totals", user: str = ADMIN, host: str = HOST, port: int = 0) -> str:
        return f"postgres://{user}@{host}:{port or self.server.port}/{self.name}?{query}"

    def output(self, query: str = "table=totals", **others: Any) -> str:
        return f"--output=total={self.url(query, **others)}"

    def sql(self, *commands: str) -> str:
        return self.server.psql(*commands, database=self.name)

    def totals(self) -> list[tuple[int, str, int]]:
        if not self.sql("SELECT to_regclass('totals')"):
            return []
        rows = (line.split("|") for line in self.sql("SELECT id, page, visits FROM totals").splitlines())
        return sorted((int(number), page, int(visits)) for number, page, visits in rows)


def add_rows(program: Program, name: str, rows: Iterable[dict[str, object]]) -> None:
    """Gives the directory `name` one more file, whole."""
    directory, unfinished = program.directory / name, program.directory / "unfinished"
    directory.mkdir(exist_ok=True)
    unfinished.write_text("".join(json.dumps(row) + "\n" for row in rows))
    unfinished.rename(directory / f"{len(list(directory.iterdir())):04}.jsonl")


def add_visits(program: Program, ids: Iterable[int]) -> None:
    add_rows(program, "visits", ({"id": it, "page": f"/{it % PAGES}"} for it in ids))


def totals(count: int) -> list[tuple[int, str, int]]:
    """What so many visits give, if their ids count up from 0."""
    return [(it, f"/{it % PAGES}", it // PAGES + 1) for it in range(count)]
