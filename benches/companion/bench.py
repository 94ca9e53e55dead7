"""Messages per second of the examples as companions, against the same logic on upstream's Python SDK.

Both get the same encoded requests over loopback, one call at a time, in alternating rounds. The time includes the
gRPC client's. Every timed answer is checked afterwards. Messages per second of the companion's own CPU time
are shown too, since they depend less on what else the machine is doing.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from traffic import JOBS, Job
from worker import REFERENCE, companion, effects

# Enough batches for the join's windows to close as fast as they open.
WARM_UP = 15


def measure(job: Job, program: Path, batches: int, size: int, rounds: int) -> list[list[float]]:
    """By clock, then by SDK: the median rate."""
    put = job.put()
    with companion(REFERENCE, put) as python, companion([str(program)], put) as rust:
        work = []
        for _ in range(WARM_UP + batches):
            request = job.batch(size)
            encoded = request.SerializeToString()
            rust(encoded)
            answer = python(encoded)
            job.commit(request, answer)
            work.append((request, encoded, effects(request, answer)))
        del work[:WARM_UP]

        rates: list[list[list[float]]] = [[[], []], [[], []]]
        for _ in range(rounds):
            for side, call in enumerate((python, rust)):
                clocks = time.perf_counter, call.cpu_seconds
                started = [clock() for clock in clocks]
                answers = [call(encoded) for _, encoded, _ in work]
                for by_side, clock, start in zip(rates, clocks, started, strict=True):
                    by_side[side].append(batches * size / (clock() - start))
                for (request, _, expected), answer in zip(work, answers, strict=True):
                    if effects(request, answer) != expected:
                        sys.exit(f"{job.example}: a timed answer is wrong")
    return [[statistics.median(rate) for rate in by_side] for by_side in rates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the examples' binaries are, such as target/release")
    parser.add_argument("--batches", type=int, default=30)
    parser.add_argument("--size", type=int, default=1000, help="messages in a batch; a worker's default is 1000")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{'example':16}{'clock':6}{'Python msg/s':>14}{'Rust msg/s':>14}{'ratio':>8}")
    for kind in JOBS:
        program = arguments.directory / kind.example
        rates = measure(kind(0), program, arguments.batches, arguments.size, arguments.rounds)
        for clock, (python, rust) in zip(("wall", "CPU"), rates, strict=True):
            print(f"{kind.example:16}{clock:6}{python:14,.0f}{rust:14,.0f}{rust / python:8.0f}")


if __name__ == "__main__":
    main()
