"""The program `tables` against a real PostgreSQL server. docs/contributing.md says how to run these tests."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from database import Database
from postgres_server import PASSWORD, Server
from program import Program
from proxy import Proxy


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--program", type=Path, default=Path(__file__).parents[2] / "target/debug/tables")
    parser.addoption("--kills", type=int, default=10)


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    # A crash of the server's processes loses nothing that the operating system holds.
    with Server("fsync=off") as server:
        yield server


@pytest.fixture
def db(server: Server) -> Database:
    return Database(server)


@pytest.fixture
def proxy(server: Server) -> Iterator[Proxy]:
    with Proxy(server.port) as proxy:
        yield proxy


def run_in(request: pytest.FixtureRequest, directory: Path) -> Iterator[Program]:
    with Program(request.config.getoption("--program"), directory) as program:
        program.environment = {"HOME": str(directory), "PGPASSWORD": PASSWORD}
        yield program
        assert PASSWORD not in program.log


@pytest.fixture
def program(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Program]:
    yield from run_in(request, tmp_path / "first")


@pytest.fixture
def other_program(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Program]:
    yield from run_in(request, tmp_path / "second")
