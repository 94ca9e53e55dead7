"""Runs a program in a directory of its own."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from waiting import PATIENCE, wait_until

DURABLE = ("--state=state", "--checkpoint-interval=100ms")


def copy(source: str, *sinks: str) -> list[str]:
    """The arguments with which the join writes the stream `hit` as it is read, with nothing to join it to."""
    return [f"--input=hit={source}", "--input=action=nothing.jsonl", *(f"--output=hit={it}" for it in sinks)]


class Program:
    def __init__(self, binary: Path, directory: Path) -> None:
        self.binary, self.directory = binary.resolve(), directory
        self.environment = {name: value for name, value in os.environ.items() if name != "RUST_LOG"}
        self.process: subprocess.Popen[bytes] | None = None
        directory.mkdir()
        (directory / "nothing.jsonl").touch()
        (directory / "log").touch()

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        # pytest shows this if the test has failed.
        print(self.log)

    @property
    def log(self) -> str:
        """What the last run has written to its standard error."""
        return (self.directory / "log").read_text()

    def start(self, *arguments: str) -> None:
        self.kill()
        command = [str(self.binary), "run", *arguments]
        with open(self.directory / "log", "w") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, env=self.environment, stderr=log)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def wait(self) -> int:
        assert self.process
        return self.process.wait(PATIENCE)

    def succeeds(self, *arguments: str) -> str:
        self.start(*arguments)
        status = self.wait()
        assert status == 0, f"the status is {status}"
        return self.log

    def fails(self, *arguments: str) -> str:
        self.start(*arguments)
        status = self.wait()
        assert status in (1, 2), f"the status is {status}"
        return self.log

    def runs_until(self, is_so: Callable[[], object]) -> None:
        def check() -> object:
            assert self.process and self.process.poll() is None, "the program has ended"
            return is_so()

        wait_until(check)
