"""Kills a run at random moments, for as long as it is given more input."""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial

from program import Program


def run_through_kills(
    program: Program,
    arguments: Sequence[str],
    kills: int,
    feed: Callable[[int], None],
    published: Callable[[], object],
    restart_server: Callable[[], None],
) -> None:
    """Ends with a run that finishes, once `feed` has been called with each number up to and including `kills`.

    `feed` adds input that leads to output, and `published` gives a value that changes when output becomes visible.
    The server is restarted once, under a run that has to outlive that.
    """
    chance, typical = random.Random(kills), 0.0
    durable = [*arguments, "--state=state", "--checkpoint-interval=10ms"]
    for number in range(kills):
        before, started = published(), time.monotonic()
        feed(number)
        program.start(*durable, "--follow", f"--workers={chance.randint(1, 4)}")
        if number == kills // 2:
            time.sleep(chance.uniform(0, typical / 2))
            restart_server()
        if number in (0, kills // 2) or chance.random() < 0.4:
            # Some runs get as far as a commit, however busy the machine is.
            program.runs_until(partial(differs, published, before))
            typical = typical or time.monotonic() - started
        time.sleep(chance.uniform(0, typical))
        program.runs_until(lambda: True)
        program.kill()
    feed(kills)
    program.succeeds(*durable)


def differs(value: Callable[[], object], before: object) -> bool:
    return value() != before
