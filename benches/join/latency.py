"""How long after the line that closes a window its rows are on standard output.

Event time runs at the speed of the clock, so each second closes the windows of 50,000 hits at once.
"""

import os
import shutil
import subprocess
import sys
import threading
import time

from measure import JOIN, WORK

START = 1_700_000_000
HITS_A_SECOND, APPENDS_A_SECOND = 50_000, 100
LAG = 20  # The wait for actions plus the watermark's bound, in seconds.
WARM_UP, SECONDS = 2, 30


def lines(second: int, append: int) -> tuple[bytes, bytes]:
    """Some hits, and a show for each."""
    count, now = HITS_A_SECOND // APPENDS_A_SECOND, START + second
    ids = [f"{second:08x}{number:08x}" for number in range(append * count, (append + 1) * count)]
    hits = "".join(f"{it},{now},/a/payload/of/about/forty/bytes/{it[8:]}\n" for it in ids)
    return hits.encode(), "".join(f"{it},{now},false,{now}\n" for it in ids).encode()


def measure() -> list[float]:
    """The delay of every row, sorted."""
    directory = WORK / "live"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    seconds = range(LAG + WARM_UP + SECONDS)
    appends = [[lines(second, append) for append in range(APPENDS_A_SECOND)] for second in seconds]
    arrivals: list[tuple[float, int]] = []
    closings: list[float] = []
    with open(directory / "hit.csv", "wb", 0) as hits, open(directory / "action.csv", "wb", 0) as actions:
        hits.write(b"hit_id,hit_time,hit_payload\n")
        actions.write(b"hit_id,hit_time,is_click,action_time\n")
        inputs = [f"--input={name}={directory}/{name}.csv" for name in ("hit", "action")]
        command = [str(JOIN), "run", *inputs, "--output=joined_action=-", "--follow", "--quiet"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            assert child.stdout is not None
            reader = threading.Thread(target=receive, args=(child.stdout.fileno(), arrivals))
            reader.start()
            due = time.perf_counter()
            for second, of_second in enumerate(appends):
                for number, (hit_lines, action_lines) in enumerate(of_second):
                    # The seconds before the first window closes are a backlog, to save the wait.
                    due += (0.1 if second < LAG else 1) / APPENDS_A_SECOND
                    time.sleep(max(0, due - time.perf_counter()))
                    hits.write(hit_lines)
                    if number == 0 and second >= LAG:
                        closings.append(time.perf_counter())
                    actions.write(action_lines)
            child.terminate()
            reader.join()
    shutil.rmtree(directory)
    times = [at for at, rows in arrivals for _ in range(rows)]
    if len(times) != len(closings) * HITS_A_SECOND:
        sys.exit(f"expected {len(closings) * HITS_A_SECOND} rows from --follow, found {len(times)}")
    delays = [at - closings[row // HITS_A_SECOND] for row, at in enumerate(times)]
    return sorted(delays[WARM_UP * HITS_A_SECOND :])


def receive(pipe: int, arrivals: list[tuple[float, int]]) -> None:
    while chunk := os.read(pipe, 1 << 20):
        arrivals.append((time.perf_counter(), chunk.count(b"\n")))
