"""The join from Kafka to Kafka, exactly once, beside Flink and Kafka Streams on the same broker.

A backlog gives the CPU time, and a live feed the latency. A read_committed consumer takes the output, which is checked.
"""

import argparse
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import measure
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from kafka_cluster import FLINK_CONNECTOR, Cluster, classpath

CONTENDERS = ("Flow for Rust", "Flink", "Kafka Streams")
HERE = Path(__file__).resolve().parent
FLINK_JOB = measure.HERE / "peers/flink"
PARTITIONS = 2
FLINK_THREADS = 1  # As Kafka Streams has. With two, it takes more CPU time.
PATIENCE = 300.0
START = 1_700_000_000
LAG = 20  # The wait for actions plus the watermark's bound, in seconds.
HITS_A_SECOND, SENDS_A_SECOND, WARM_UP = 2000, 20, 5


def hit(key: str, at: int) -> bytes:
    return f'{{"hit_id":"{key}","hit_time":{at},"hit_payload":"/a/payload/of/about/forty/bytes/{at}"}}'.encode()


def show(key: str, at: int) -> bytes:
    return f'{{"hit_id":"{key}","hit_time":{at},"is_click":false,"action_time":{at}}}'.encode()


def cpu_seconds(process_id: int) -> float:
    user, system = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def flink_jars() -> str:
    flink = measure.flink_settings() or sys.exit("This benchmark cannot do without Flink.")
    return f"{flink['FLINK_LIB']}/*:{classpath(FLINK_CONNECTOR)}"


class Bench:
    def __init__(self, brokers: str, program: Path, work: Path) -> None:
        self.brokers, self.program, self.work = brokers, program, work
        self.admin = AdminClient({"bootstrap.servers": brokers})
        self.producer = Producer({"bootstrap.servers": brokers, "linger.ms": 2, "max.in.flight": 1})
        self.numbers = itertools.count()
        javac: list[str | Path] = ["javac", "-proc:none", "-d", work, "-cp"]
        subprocess.run([*javac, classpath(), HERE / "StreamsJoin.java"], check=True)
        subprocess.run([*javac, flink_jars(), HERE / "FlinkJoin.java", FLINK_JOB / "WaitClickJoin.java"], check=True)

    def topic(self) -> str:
        name = f"topic-{next(self.numbers)}"
        self.admin.create_topics([NewTopic(name, PARTITIONS, 1)])[name].result()
        return name

    def send(self, topic: str, values: Iterable[bytes]) -> None:
        """Each value starts with its hit_id, which becomes the record's key."""
        for count, value in enumerate(values, 1):
            self.producer.produce(topic, value, value.split(b'"', 4)[3])
            if count % 50_000 == 0:
                self.producer.flush()

    @contextlib.contextmanager
    def running(self, contender: str, inputs: list[str], interval: int) -> Iterator[tuple[int, Consumer]]:
        """Gives the id of a process that commits every `interval` milliseconds, and a consumer of its output."""
        output, url = self.topic(), f"kafka://{self.brokers}"
        if contender == "Kafka Streams":
            quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
            command = ["java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", quiet, "-cp", f"{classpath()}:{self.work}"]
            command += ["StreamsJoin", *inputs, output, f"bootstrap.servers={self.brokers}"]
            command += [f"application.id=join-{output}", f"state.dir={self.work / output}"]
            command += [f"commit.interval.ms={interval}", "transaction.timeout.ms=60000", "producer.batch.size=262144"]
        elif contender == "Flink":
            command = ["java", "-Xms4g", "-Xmx4g", "-Xmn1500m", "-XX:+UseParallelGC", "-XX:+UseTransparentHugePages"]
            command += [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "util")]
            command += [f"-Djava.io.tmpdir={self.work}", "-cp", f"{flink_jars()}:{self.work}", "FlinkJoin"]
            command += [*inputs, output, self.brokers, *(FLINK_JOB / "options").read_text().split()]
            command += [f"execution.checkpointing.dir={(self.work / output).resolve().as_uri()}"]
            command += [f"execution.checkpointing.interval={interval}ms", f"parallelism.default={FLINK_THREADS}"]
        else:
            command = [str(self.program), "run", "--follow", "--quiet", f"--state={self.work / output}"]
            command += [f"--input=hit={url}/{inputs[0]}", f"--input=action={url}/{inputs[1]}"]
            command += [f"--output=joined_action={url}/{output}?key_column=hit_id"]
            command += [f"--checkpoint-interval={interval}ms"]
        settings = {"group.id": "bench", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        consumer = Consumer({"bootstrap.servers": self.brokers, "isolation.level": "read_committed"} | settings)
        consumer.assign([TopicPartition(output, partition, 0) for partition in range(PARTITIONS)])
        with subprocess.Popen(command) as process, contextlib.closing(consumer):
            try:
                yield process.pid, consumer
            finally:
                process.kill()

    def backlog(self, hits: int, rounds: int) -> list[list[str]]:
        """The median CPU time that each contender takes for all of its output."""
        directory, inputs = measure.data(hits), [self.topic(), self.topic()]
        for topic, name, closing in zip(inputs, ("hit", "action"), (hit, show), strict=True):
            with open(directory / f"{name}.jsonl", "rb") as lines:
                self.send(topic, map(bytes.rstrip, lines))
            for partition in range(PARTITIONS):
                self.producer.produce(topic, closing(f"last {name}", START + 1_000_000), b"last", partition)
        self.producer.flush()
        found = self.work / "found.jsonl"
        measure.run([self.program, *measure.join(directory, "jsonl")[1:4], f"--output=joined_action={found}"])
        expected, totals = found.read_bytes().count(b"\n"), {name: list[float]() for name in CONTENDERS}
        for contender in CONTENDERS * rounds:
            with self.running(contender, inputs, 1000) as (process_id, consumer):
                values = receive(consumer, expected)
                totals[contender].append(cpu_seconds(process_id))
                # Whatever else comes is a repeated row, which the check will find.
                values += [record.value() or b"" for record in consumer.consume(1000, 1.5)]
            found.write_bytes(b"\n".join(values))
            measure.workload("check", directory, found)
            print(f"  {contender}: {totals[contender][-1]:.1f} s", file=sys.stderr)
        medians = {name: statistics.median(seconds) for name, seconds in totals.items()}
        return [[name, f"{it:.1f} s", f"{it / medians[CONTENDERS[0]]:.1f}"] for name, it in medians.items()]

    def live(self, contender: str, seconds: int) -> list[str]:
        """How long after the rows that close its window a row is seen. Event time runs at the speed of the clock."""
        inputs, closed_at = [self.topic(), self.topic()], dict[int, float]()

        def keys(second: int, parts: range) -> list[str]:
            return [f"{second}-{part}-{it}" for part in parts for it in range(HITS_A_SECOND // SENDS_A_SECOND)]

        def feed(span: range, pause: float) -> None:
            due = time.perf_counter()
            for second, part in itertools.product(span, range(SENDS_A_SECOND)):
                due += pause
                time.sleep(max(0, due - time.perf_counter()))
                closed_at.setdefault(second - LAG, time.perf_counter())
                for topic, row in zip(inputs, (hit, show), strict=True):
                    self.send(topic, (row(key, START + second) for key in keys(second, range(part, part + 1))))
            self.producer.flush()

        feed(range(LAG + 1), 0)
        last, seen = WARM_UP + seconds, list[tuple[bytes, float]]()
        with self.running(contender, inputs, 100) as (_, consumer):
            receive(consumer, HITS_A_SECOND)
            feeder = threading.Thread(target=feed, args=(range(LAG + 1, LAG + last + 1), 1 / SENDS_A_SECOND))
            feeder.start()
            while len(seen) < last * HITS_A_SECOND:
                values, now = receive(consumer, 100), time.perf_counter()
                seen += [(value, now) for value in values]
            feeder.join()
        rows = [(json.loads(value), now) for value, now in seen]
        wanted = [key for second in range(1, last + 1) for key in keys(second, range(SENDS_A_SECOND))]
        if sorted(row["hit_id"] for row, _ in rows) != sorted(wanted):
            sys.exit(f"{contender} gave other rows than expected")
        delays = [now - closed_at[row["hit_time"] - START] for row, now in rows if row["hit_time"] > START + WARM_UP]
        percentiles = statistics.quantiles(delays, n=100)
        return [contender, f"{percentiles[49] * 1000:.0f} ms", f"{percentiles[98] * 1000:.0f} ms"]


def receive(consumer: Consumer, count: int) -> list[bytes]:
    values: list[bytes] = []
    while len(values) < count:
        records = consumer.consume(min(count - len(values), 10_000), PATIENCE)
        if not records or any(record.error() for record in records):
            sys.exit(f"the output stopped {count - len(values)} rows short")
        values += [record.value() or b"" for record in records]
    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hits", type=int, default=2_000_000, help="the size of the backlog")
    parser.add_argument("--rounds", type=int, default=3, help="how often each contender takes the backlog")
    parser.add_argument("--seconds", type=int, default=15, help="how long latency is measured")
    parser.add_argument("--program", type=Path, default=measure.JOIN)
    arguments = parser.parse_args()
    measure.WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=measure.WORK) as work:
        cluster = Cluster.create(Path(work, "broker"))
        try:
            cluster.start()
            bench = Bench(cluster.address(), arguments.program, Path(work))
            header = [f"{arguments.hits:,} hits", "CPU time", "Ratio"]
            measure.table(header, bench.backlog(arguments.hits, arguments.rounds))
            latencies = [bench.live(contender, arguments.seconds) for contender in CONTENDERS]
            measure.table(["From the closing row", "Median", "99th percentile"], latencies)
        finally:
            cluster.stop()


if __name__ == "__main__":
    main()
