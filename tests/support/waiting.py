"""Tests wait for conditions and never for a fixed time, so that a busy machine only makes them slower."""

import time
from collections.abc import Callable

PATIENCE = 180.0


def wait_until(is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
