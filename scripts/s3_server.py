#!/usr/bin/env python3
"""Runs SeaweedFS as an S3 server on this machine, with every listener on 127.0.0.1 and its telemetry off.

It needs `weed` on the PATH or under target/ci/seaweedfs, as from conda-forge's package `seaweedfs`.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.fs
from kafka_cluster import HOST, PATIENCE, TARGET, free_ports

# pyarrow's S3 client may otherwise ask the metadata address for its defaults.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

KEY_ID, SECRET = "test-key-id", "test-secret-4f1c9a"
BUCKET = "flow"
PORT_FLAGS = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


def without_aws() -> dict[str, str]:
    """This process's environment, less all that could lead a client anywhere but to the test server."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.upper().endswith("_PROXY")
    }


class Server:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.ports = free_ports(len(PORT_FLAGS))
        self.port = self.ports[0]
        self.process: subprocess.Popen[bytes] | None = None
        self.files = pyarrow.fs.S3FileSystem(
            access_key=KEY_ID,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://{HOST}:{self.port}",
            allow_bucket_creation=True,
        )

    def __enter__(self) -> "Server":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def variables(self, port: int | None = None) -> dict[str, str]:
        """With static credentials and an endpoint, a client asks no metadata address."""
        return {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{port or self.port}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
        }

    def start(self) -> None:
        """Returns once the bucket takes objects."""
        weed = shutil.which("weed") or TARGET / "ci/seaweedfs/bin/weed"
        (self.directory / "data").mkdir(parents=True, exist_ok=True)
        login = {"accessKey": KEY_ID, "secretKey": SECRET}
        identity = {"name": "test", "credentials": [login], "actions": ["Admin", "Read", "Write", "List"]}
        (self.directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [str(weed), "server", "-s3", "-s3.config=s3.json", "-dir=data", f"-ip={HOST}", f"-ip.bind={HOST}"]
        command += [f"{flag}={port}" for flag, port in zip(PORT_FLAGS, self.ports, strict=True)]
        command += ["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0", "-s3.iam=false"]
        command += ["-volume.max=64", "-master.volumeSizeLimitMB=4096", "-volume.preStopSeconds=0"]
        command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        with open(self.directory / "log", "a") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, env=without_aws(), stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                sys.exit(f"SeaweedFS did not start; see {self.directory / 'log'}")
            time.sleep(0.1)

    def is_ready(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((HOST, self.port)):
            self.files.create_dir(BUCKET)
            self.put("ready", bytes(4096))
            return True
        return False

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def put(self, key: str, content: bytes | str) -> None:
        with self.files.open_output_stream(f"{BUCKET}/{key}", compression=None) as stream:
            stream.write(content.encode() if isinstance(content, str) else content)

    def get(self, key: str) -> bytes:
        with self.files.open_input_stream(f"{BUCKET}/{key}", compression=None) as stream:
            return bytes(stream.read())

    def remove(self, key: str) -> None:
        self.files.delete_file(f"{BUCKET}/{key}")

    def keys(self, prefix: str) -> list[str]:
        """The keys below `prefix`, without it."""
        selector = pyarrow.fs.FileSelector(f"{BUCKET}/{prefix}", recursive=True, allow_not_found=True)
        start = len(f"{BUCKET}/{prefix}/")
        return sorted(it.path[start:] for it in self.files.get_file_info(selector) if it.is_file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where it keeps its data")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Server(parser.parse_args().directory) as server:
        print(f"# The bucket is s3://{BUCKET}. Ctrl-C stops the server.")
        print("export", *(f"{name}={value}" for name, value in server.variables().items()), flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
