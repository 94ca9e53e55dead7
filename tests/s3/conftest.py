"""Real programs against SeaweedFS. docs/contributing.md says how to run these tests."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from gateway import Gateway
from kafka_cluster import TARGET
from program import Program
from s3_server import Server, without_aws


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--programs", type=Path, default=TARGET / "debug", help="the directory of the examples' binaries")
    parser.addoption("--kills", type=int, default=6)


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def top() -> str:
    """A prefix of the test's own."""
    return uuid.uuid4().hex[:8]


def started(request: pytest.FixtureRequest, server: Server, name: str, directory: Path) -> Iterator[Program]:
    with Program(request.config.getoption("--programs") / name, directory) as program:
        program.environment = without_aws() | server.variables()
        program.environment.pop("RUST_LOG", None)
        yield program


@pytest.fixture
def program(request: pytest.FixtureRequest, server: Server, tmp_path: Path) -> Iterator[Program]:
    yield from started(request, server, "wait-click-join", tmp_path / "join")


@pytest.fixture
def enrich(request: pytest.FixtureRequest, server: Server, tmp_path: Path) -> Iterator[Program]:
    yield from started(request, server, "enrich", tmp_path / "enrich")


@pytest.fixture
def gateway(server: Server, program: Program) -> Iterator[Gateway]:
    """Puts itself between `program` and the server."""
    with Gateway(server.port) as gateway:
        program.environment |= server.variables(gateway.server_port)
        yield gateway
