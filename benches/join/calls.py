"""Handlers that wait 20 ms for each row, against the time that the waits alone would take; and how soon they stop."""

import argparse
import os
import random
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

from measure import OUT, STATE, TARGET, WORK, Command, Contender, clear, race, table

MILLIS, CONCURRENCY = 20, 200
SOURCE, RESULT = WORK / "calls.csv", WORK / "answers.csv"


def write_requests(delays: list[int]) -> None:
    SOURCE.write_text("id,millis\n" + "".join(f"{number},{delay}\n" for number, delay in enumerate(delays)))


def check(calls: int) -> None:
    assert RESULT.read_text().split()[1:] == [str(number) for number in range(calls)], "the rows or their order differ"
    RESULT.unlink()


def seconds_to_stop(command: Command, handler: str) -> float:
    """From a SIGTERM, at a random moment of a long run, to the end of the process."""
    clear()
    arguments = [*command, f"--output=answer=csv:{OUT}/", f"--state={STATE}"]
    child = subprocess.Popen(arguments, env=os.environ | {"HANDLER": handler}, stderr=subprocess.DEVNULL)
    time.sleep(1 + random.random())
    signalled = time.perf_counter()
    child.terminate()
    assert child.wait() == 0, "the stop failed"
    return time.perf_counter() - signalled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--program", type=Path, default=TARGET / "release/flow-calls")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    command: Command = [options.program, "run", f"--input=request={SOURCE}", f"--workers={options.workers}"]
    draw = random.Random(1)
    varying = [round(draw.expovariate(1 / MILLIS)) for _ in range(10_000)]
    cases = [
        ("async", "", [MILLIS] * 10_000, CONCURRENCY),
        ("async", ", exponential waits", varying, CONCURRENCY),
        ("async-source", "", [MILLIS] * 10_000, CONCURRENCY),
        *((name, "", [MILLIS] * 500, options.workers) for name in ("blocking", "blocking-keyed", "blocking-source")),
    ]
    rows = []
    for handler, remark, delays, at_once in cases:
        write_requests(delays)
        flow = Contender(handler, [*command, f"--output=answer={RESULT}"], [SOURCE], {"HANDLER": handler})
        seconds = race([flow], options.rounds, partial(check, len(delays)))[handler].seconds
        write_requests(delays * 20)
        stop = statistics.median(seconds_to_stop(command, handler) for _ in range(options.rounds))
        times = (f"{it:.2f} s" for it in (seconds, sum(delays) / 1000 / at_once, stop))
        rows.append([handler + remark, f"{len(delays):,}", str(at_once), *times])
    table(["Handler", "Calls", "At once", "Time", "The waits alone", "Time to stop"], rows)
    clear()


if __name__ == "__main__":
    main()
