"""The join's program against real brokers. docs/contributing.md says how to run these tests."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from clients import Kafka
from kafka_cluster import TARGET, Cluster
from program import Program
from relay import Relay


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--program", type=Path, default=TARGET / "debug/wait-click-join")
    parser.addoption("--kills", type=int, default=10)


def serve(directory: Path, brokers: int, secure: bool) -> Iterator[Kafka]:
    # What brokers do every few seconds or minutes is done sooner, to keep the tests short.
    settings = {
        "log.cleaner.backoff.ms": 500,
        "log.initial.task.delay.ms": 0,
        "log.retention.check.interval.ms": 500,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    }
    cluster = Cluster.create(directory, brokers, secure, settings)
    try:
        cluster.start()
        yield Kafka(cluster)
    finally:
        cluster.stop()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka]:
    yield from serve(tmp_path_factory.mktemp("kafka"), brokers=1, secure=True)


@pytest.fixture(scope="module")
def three_brokers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka]:
    yield from serve(tmp_path_factory.mktemp("kafka"), brokers=3, secure=False)


@pytest.fixture
def relay(kafka: Kafka) -> Iterator[Relay]:
    with Relay(kafka.cluster) as relay:
        yield relay


@pytest.fixture
def program(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Program]:
    with Program(request.config.getoption("--program"), tmp_path / "first") as program:
        yield program


@pytest.fixture
def other_program(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Program]:
    with Program(request.config.getoption("--program"), tmp_path / "second") as program:
        yield program
