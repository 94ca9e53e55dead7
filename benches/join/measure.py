"""Running programs in turn, and what they cost.

Nothing heavy is imported here: a child's peak memory starts at that of the process that spawns it.
"""

import importlib.util
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent.parent / "target"))
JOIN = TARGET / "release/wait-click-join"
WORK = Path(os.environ.get("BENCH_DIR", TARGET / "bench"))
OUT, STATE = WORK / "out", WORK / "state"

Command = Sequence[str | Path]


@dataclass
class Cost:
    seconds: float
    megabytes: float
    main_thread: float = 0
    """The share of the CPU time that the main thread took. In Flow, that is the planning thread."""


@dataclass
class Contender:
    name: str
    command: Command
    inputs: Sequence[Path]
    env: dict[str, str] = field(default_factory=dict)


def clear() -> None:
    for path in (OUT, STATE):
        shutil.rmtree(path, ignore_errors=True)


def run(command: Command, env: dict[str, str] | None = None) -> Cost:
    """The cost of the whole process. If it prints `job_ms=N`, that stands for its wall time."""
    WORK.mkdir(parents=True, exist_ok=True)
    with open(WORK / "log", "w+") as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.perf_counter() - started
        ticks = Path(f"/proc/{child.pid}/task/{child.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        if child.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()}")
        job = re.search(r"^job_ms=(\d+)", log.read(), re.M)
    main_thread = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") / (usage.ru_utime + usage.ru_stime)
    return Cost(int(job[1]) / 1000 if job else seconds, usage.ru_maxrss * 1024 / 1e6, main_thread)


def cache(files: Sequence[Path]) -> None:
    """Reads files into the page cache, from which a virtual machine may drop them within minutes."""
    room = bytearray(1 << 20)
    for path in files:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(room):
                pass


def race(contenders: Sequence[Contender], rounds: int, check: Callable[[], object]) -> dict[str, Cost]:
    """Median costs over alternating runs, each of whose output is checked."""
    costs: dict[str, list[Cost]] = {contender.name: [] for contender in contenders}
    for _ in range(rounds):
        for contender in contenders:
            clear()
            os.sync()
            cache(contender.inputs)
            cost = run(contender.command, contender.env)
            check()
            print(f"  {contender.name}: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB", file=sys.stderr)
            costs[contender.name].append(cost)
    return {name: median(runs) for name, runs in costs.items()}


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))


def flink_settings() -> dict[str, str] | None:
    """The environment of a script that runs Flink, if Flink is there."""
    package = importlib.util.find_spec("pyflink")
    if package is None or not package.submodule_search_locations or shutil.which("javac") is None:
        print("Skipped: Flink, which needs a JDK and `apache-flink-libraries` in the Python environment.")
        return None
    return {"FLINK_LIB": f"{next(iter(package.submodule_search_locations))}/lib", "FLINK_CLASSES": f"{WORK}/classes"}


def workload(*arguments: str | Path) -> None:
    run([sys.executable, HERE / "workload.py", *arguments])


def data(hits: int, rate: int = 20_000, formats: str = "parquet,csv,jsonl") -> Path:
    """The directory of a generated input, which is made once."""
    directory = WORK / f"data-{hits}-{rate}"
    if not (directory / ".complete").exists():
        workload("gen", directory, f"--hits={hits}", f"--rate={rate}", f"--formats={formats}")
        (directory / ".complete").touch()
    return directory


def files(directory: Path, form: str) -> list[Path]:
    return sorted(directory.rglob(f"*.{form}"))


def join(directory: Path, form: str, *flags: str | Path) -> Command:
    inputs = [f"--input={name}={directory}/{name}.{form}" for name in ("hit", "action")]
    return [JOIN, "run", *inputs, f"--output=joined_action={form}:{OUT}/", *flags]


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    sys.stdout.flush()
