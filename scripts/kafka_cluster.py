#!/usr/bin/env python3
"""Starts and stops Apache Kafka on this machine, in KRaft mode, with every listener on 127.0.0.1.

It needs Java 17 or later, and Maven, which fetches the broker into target/kafka on first use.
"""

import argparse
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

VERSION = "4.4.0"
ARTIFACTS = [
    ("org.apache.kafka", "kafka_2.13", VERSION),
    ("org.apache.kafka", "kafka-streams", VERSION),
    ("org.slf4j", "slf4j-simple", "1.7.36"),
]
FLINK_CONNECTOR = [("org.apache.flink", "flink-connector-kafka", "5.0.0-2.2")]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parent.parent / "target"))
HOST = "127.0.0.1"
# These flags favour a quick start and little memory over throughput.
SMALL_JVM = ["-Xmx400m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"]
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
PATIENCE = 300.0
PROTOCOLS = {"CONTROLLER": "PLAINTEXT", "PLAINTEXT": "PLAINTEXT", "RELAYED": "PLAINTEXT"}
SECURE_PROTOCOLS = {"SSL": "SSL", "SASL_SSL": "SASL_SSL"}


def classpath(artifacts: list[tuple[str, str, str]] = ARTIFACTS) -> str:
    """Fetches the jars unless they are there. Maven's own settings say from where."""
    jars = TARGET / "kafka" / artifacts[0][2]
    if not jars.exists():
        jars.parent.mkdir(parents=True, exist_ok=True)
        coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
        dependencies = "".join(f"<dependency>{coordinates.format(*it)}</dependency>" for it in artifacts)
        with tempfile.TemporaryDirectory(dir=jars.parent) as work:
            Path(work, "pom.xml").write_text(
                f"<project><modelVersion>4.0.0</modelVersion>{coordinates.format('flow', 'kafka', 0)}"
                f"<dependencies>{dependencies}</dependencies></project>"
            )
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            subprocess.run(["mvn", "-B", "-q", goal, "-DoutputDirectory=jars"], cwd=work, check=True, stdout=sys.stderr)
            Path(work, "jars").rename(jars)
    return f"{jars.resolve()}/*"


def java(*arguments: str | Path) -> list[str]:
    return ["java", *SMALL_JVM, QUIET, "-cp", classpath(), *map(str, arguments)]


def free_ports(count: int) -> list[int]:
    """They are below the range of outgoing connections, one of which could take a stopped broker's port."""
    ports: list[int] = []
    for port in random.SystemRandom().sample(range(20_000, 32_000), 1000):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise OSError("there are no free ports")


class Cluster:
    """Brokers whose settings, data, logs and process ids are in one directory.

    The listener RELAYED advertises another port than its own, RELAY, so that a test can stand in between.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.ports: list[dict[str, int]] = json.loads((directory / "ports.json").read_text())
        self.nodes = range(len(self.ports))
        self.certificate = self.directory / "certificate.pem"

    @classmethod
    def create(
        cls, directory: Path, brokers: int = 1, secure: bool = False, settings: Mapping[str, object] | None = None
    ) -> "Cluster":
        protocols = PROTOCOLS | (SECURE_PROTOCOLS if secure else {})
        names = [*protocols, "RELAY"]
        free = iter(free_ports(brokers * len(names)))
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "ports.json").write_text(json.dumps([{it: next(free) for it in names} for _ in range(brokers)]))
        cluster, cluster_id = cls(directory), uuid.uuid4().hex
        security = cluster._security_settings() if secure else {}
        for node in cluster.nodes:
            properties = {**cluster._settings(node, protocols), **security, **(settings or {})}
            path = cluster._file(node, "properties")
            path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
            command = java("kafka.tools.StorageTool", "format", "--cluster-id", cluster_id[:22], "--config", path)
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return cluster

    def _settings(self, node: int, protocols: Mapping[str, str]) -> dict[str, object]:
        ports, replicas = self.ports[node], len(self.nodes)
        advertised = ports | {"RELAYED": ports["RELAY"]}
        voters = (f"{it}@{HOST}:{self.ports[it]['CONTROLLER']}" for it in self.nodes)
        return {
            "process.roles": "broker,controller",
            "node.id": node,
            "log.dirs": self._file(node, "data"),
            "listeners": ",".join(f"{name}://{HOST}:{ports[name]}" for name in protocols),
            "advertised.listeners": ",".join(f"{name}://{HOST}:{advertised[name]}" for name in protocols),
            "listener.security.protocol.map": ",".join(f"{name}:{it}" for name, it in protocols.items()),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": min(replicas, 2),
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "num.network.threads": 1,
            "num.io.threads": 4,
            # A busy machine must not pass for a lost controller or broker.
            "controller.quorum.fetch.timeout.ms": 6000,
            "initial.broker.registration.timeout.ms": int(PATIENCE * 1000),
        }

    def _security_settings(self) -> dict[str, object]:
        """TLS with a new certificate, SCRAM and ACLs. Clients that do not log in may do anything."""
        keys = self.directory / "keys.pem"
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={HOST} -addext subjectAltName=IP:{HOST}".split()
        subprocess.run(
            ["openssl", *request, "-keyout", keys, "-out", self.certificate], check=True, capture_output=True
        )
        keys.write_text(keys.read_text() + self.certificate.read_text())
        login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keys,
            "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": login,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }

    def _file(self, node: int, kind: str) -> Path:
        return self.directory / f"broker-{node}.{kind}"

    def address(self, listener: str = "PLAINTEXT") -> str:
        return ",".join(f"{HOST}:{ports[listener]}" for ports in self.ports)

    def start(self, nodes: Iterable[int] | None = None) -> None:
        """Starts those that are not running, and waits until they serve."""
        stopped = [node for node in (self.nodes if nodes is None else nodes) if self._process_id(node) is None]
        for node in stopped:
            says_started = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"
            command = java(says_started, "kafka.Kafka", self._file(node, "properties"))
            with open(self._file(node, "log"), "w") as log:
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            self._file(node, "pid").write_text(str(process.pid))
        deadline = time.monotonic() + PATIENCE
        for node in stopped:
            while "Kafka Server started" not in (text := self._file(node, "log").read_text()):
                if self._process_id(node) is None or time.monotonic() > deadline:
                    self.stop(stopped)
                    raise RuntimeError(f"broker {node} did not start:\n{text[-4000:]}")
                time.sleep(0.3)

    def stop(self, nodes: Iterable[int] | None = None) -> None:
        """Kills them without warning. A later start recovers their logs."""
        for node in self.nodes if nodes is None else nodes:
            if process_id := self._process_id(node):
                os.kill(process_id, signal.SIGKILL)
            while self._process_id(node):
                time.sleep(0.05)

    def _process_id(self, node: int) -> int | None:
        """The recorded id, unless that process has ended, even if another one now has its id."""
        if not self._file(node, "pid").exists():
            return None
        recorded = self._file(node, "pid").read_text()
        command = subprocess.run(["ps", "-ww", "-o", "args=", "-p", recorded], capture_output=True, text=True).stdout
        return int(recorded) if str(self._file(node, "properties")) in command else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser("start", help="start the cluster in DIRECTORY, or a new one, and print its address")
    start.add_argument("directory", type=Path)
    start.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    start.add_argument("--secure", action="store_true", help="add SSL and SASL_SSL listeners, and ACLs")
    commands.add_parser("stop", help="stop its brokers").add_argument("directory", type=Path)
    jars = commands.add_parser("classpath", help="fetch the jars, and print their class path")
    jars.add_argument("--flink", action="store_true", help="those of Flink's connector instead")
    arguments = parser.parse_args()
    if arguments.command == "classpath":
        print(classpath(FLINK_CONNECTOR if arguments.flink else ARTIFACTS))
    elif arguments.command == "stop":
        Cluster(arguments.directory).stop()
    else:
        if not (arguments.directory / "ports.json").exists():
            Cluster.create(arguments.directory, arguments.brokers, arguments.secure)
        cluster = Cluster(arguments.directory)
        cluster.start()
        print(cluster.address())


if __name__ == "__main__":
    main()
