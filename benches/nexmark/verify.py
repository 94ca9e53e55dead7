"""Checks every query of the example against SQL: on dense, disordered and sparse input, and through kills."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nexmark
from inputs import INPUTS, arguments

SHAPES = [(10_000, 0, "parquet"), (200, 3999, "csv"), (1, 0, "csv")]
"""Events in a second, disorder in milliseconds, and the format."""


def run_through_kills(command: list[str], seconds: float, rng: random.Random) -> int:
    """Restarts a run that takes about that long until it ends, and returns how often it was killed."""
    kills = 0
    while True:
        flags = [f"--workers={rng.randint(1, 4)}", "--checkpoint-interval=5ms"]
        try:
            subprocess.run([*command, *flags], check=True, timeout=rng.random() * seconds * 0.7 * 1.3**kills)
            return kills
        except subprocess.TimeoutExpired:
            kills += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=INPUTS, default=list(INPUTS))
    options, rng, failures, kills = parser.parse_args(), random.Random(1), 0, 0
    for rate, disorder, form in SHAPES:
        with tempfile.TemporaryDirectory() as name:
            data = Path(name)
            nexmark.gen(data, options.events, rate, 1, {form}, disorder)
            for query in options.only:
                whole, killed = (
                    [options.program, *arguments(query, data, form, data / query / way, data / f"{query}-{way}")]
                    for way in ("whole", "killed")
                )
                started = time.perf_counter()
                subprocess.run([*whole, "--fail-on-late"], check=True)
                seconds = time.perf_counter() - started
                failures += nexmark.check(data, query, data / query / "whole")
                if disorder:
                    kills += run_through_kills(killed, seconds, rng)
                    failures += nexmark.check(data, query, data / query / "killed")
    print(f"{failures} answers differ; {kills} kills")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
