#!/usr/bin/env python3
"""Runs a PostgreSQL server on 127.0.0.1, in a temporary directory that goes when it stops."""

import argparse
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from kafka_cluster import HOST, free_ports

ADMIN, PASSWORD = "admin", "correct horse"


def tool(name: str) -> str:
    """Debian keeps the server's programs off the path."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else name


class Server:
    """Its certificate, in `certificate`, is for the name `localhost`."""

    def __init__(self, *settings: str) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="flow-postgres-server-"))
        self.certificate = self.directory / "server.crt"
        # The server refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        [self.port] = free_ports(1)
        if self._user:
            shutil.chown(self.directory, self._user)
        (self.directory / "password").write_text(PASSWORD)
        self._run(
            tool("initdb"), "-Ddata", f"-U{ADMIN}", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--locale=C", "-N"
        )
        self._run(
            *"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out server.crt".split()
        )
        own = [f"listen_addresses='{HOST}'", f"port={self.port}", "unix_socket_directories=''", "timezone=UTC"]
        tls = ["ssl=on", "ssl_cert_file='../server.crt'", "ssl_key_file='../server.key'"]
        with open(self.directory / "data/postgresql.conf", "a") as config:
            config.write("\n".join([*own, *tls, *settings, ""]))

    def __enter__(self) -> "Server":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if (self.directory / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.directory)

    def _run(self, *command: str) -> None:
        subprocess.run(command, cwd=self.directory, user=self._user, check=True, capture_output=True)

    def start(self) -> None:
        self._run(tool("pg_ctl"), "start", "-Ddata", "--log=log", "--timeout=180")

    def stop(self, mode: str = "immediate") -> None:
        """An immediate stop is a crash: the next start recovers from the log."""
        self._run(tool("pg_ctl"), "stop", "-Ddata", f"--mode={mode}", "--timeout=180")

    def psql(self, *commands: str, database: str = "postgres") -> str:
        """What the commands print: a line for each row, with `|` between its values."""
        connection = f"host={HOST} port={self.port} user={ADMIN} dbname={database} sslmode=disable"
        arguments = [tool("psql"), "-XAtq", "-vON_ERROR_STOP=1", connection, *(f"-c{it}" for it in commands)]
        environment = {"PATH": os.environ["PATH"], "PGPASSWORD": PASSWORD, "PGCLIENTENCODING": "UTF8"}
        return subprocess.run(arguments, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Server() as server:
        print(f"# A table is postgres://{ADMIN}@{HOST}:{server.port}/postgres?table=NAME. Ctrl-C stops the server.")
        print(f"export PGPASSWORD={shlex.quote(PASSWORD)}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
