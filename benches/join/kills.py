"""Kills the join at random moments, restarts it with other numbers of workers, and checks the rows it ends with."""

import argparse
import random
import subprocess
import sys

from measure import OUT, STATE, clear, data, join, run, workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=210, help="each goes on until a run finishes")
    parser.add_argument("--hits", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rng, forms = random.Random(arguments.seed), ("parquet", "csv", "jsonl")
    directory = data(arguments.hits, rate=5_000)
    durations = {}
    for form in forms:
        clear()
        durations[form] = run(join(directory, form, "--state", STATE, "--checkpoint-interval=20ms")).seconds
    kills = 0
    for trial in range(arguments.trials):
        form, patience = forms[trial % len(forms)], 0.5
        clear()
        while True:
            flags = [f"--workers={rng.randint(1, 5)}", f"--checkpoint-interval={rng.choice([1, 20, 60])}ms"]
            try:
                command = join(directory, form, "--state", STATE, "--quiet", *flags)
                subprocess.run(command, check=True, timeout=rng.random() * patience * durations[form])
                break
            except subprocess.TimeoutExpired:
                kills, patience = kills + 1, patience * 1.1
        workload("check", directory, OUT)
        if any(OUT.glob(".*")):
            sys.exit(f"trial {trial} left unfinished files in {OUT}")
    clear()
    print(f"{arguments.trials} trials, {kills} kills: no row missing, none twice.")


if __name__ == "__main__":
    main()
