"""Threads for what stands between a program and its server."""

import contextlib
import threading
from collections.abc import Callable


def spawn(work: Callable[..., None], *arguments: object) -> threading.Thread:
    """The thread ends quietly when a socket of its work is closed."""

    def run() -> None:
        with contextlib.suppress(OSError):
            work(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
