"""S3 input against DuckDB's: totals by key over the same objects on the same SeaweedFS server."""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import TARGET, WORK, Contender, race, run, table
from shapes import SPECS, check, quoted, sql, totals

SCRIPTS = Path(__file__).resolve().parent.parent.parent / "scripts"
COLUMNS = "'key' || hash(i) % 1000 AS key, i % 100 AS value, md5(i::TEXT) || '/' || i AS payload"
# Without it, DuckDB would try to download the extension that conda-forge's package has installed.
LOAD = "SET autoinstall_known_extensions = false; LOAD httpfs"


def generate(form: str, rows: int, objects: int) -> Path:
    directory = WORK / f"s3-{form}-{rows}-{objects}"
    if not (directory / ".complete").exists():
        directory.mkdir(parents=True, exist_ok=True)
        size = rows // objects
        copy = f"COPY (SELECT {COLUMNS} FROM range({{}}, {{}}) t(i)) TO {{}}"
        files = [(at * size, (at + 1) * size, quoted(directory / f"{at:04}.{form}")) for at in range(objects)]
        for first in range(0, objects, 100):
            run(sql("; ".join(copy.format(*file) for file in files[first : first + 100])))
        (directory / ".complete").touch()
    return directory


def upload(directory: Path, variables: dict[str, str]) -> None:
    script = (
        "import os, sys, pyarrow.fs as fs; e = os.environ\n"
        "s3 = fs.S3FileSystem(access_key=e['AWS_ACCESS_KEY_ID'], secret_key=e['AWS_SECRET_ACCESS_KEY'],"
        " region=e['AWS_REGION'], endpoint_override=e['AWS_ENDPOINT_URL'])\n"
        "fs.copy_files(*sys.argv[1:], destination_filesystem=s3, use_threads=False)"
    )
    run([sys.executable, "-c", script, directory, f"flow/{directory.name}"], variables)


def login(variables: dict[str, str]) -> str:
    return (
        f"CREATE SECRET (TYPE s3, KEY_ID '{variables['AWS_ACCESS_KEY_ID']}', "
        f"SECRET '{variables['AWS_SECRET_ACCESS_KEY']}', REGION '{variables['AWS_REGION']}', "
        f"ENDPOINT '{variables['AWS_ENDPOINT_URL'].removeprefix('http://')}', URL_STYLE 'path', USE_SSL false)"
    )


def compare(arguments: argparse.Namespace, variables: dict[str, str]) -> None:
    lines, result = [], WORK / "totals.parquet"
    for form in ("csv", "parquet"):
        for objects in arguments.objects:
            directory = generate(form, arguments.rows, objects)
            upload(directory, variables)
            local, prefix = directory / f"*.{form}", f"s3://flow/{directory.name}/"
            query = totals(local).replace(quoted(local), f"'{prefix}*.{form}'")
            statements = f"{LOAD}; {login(variables)}; COPY ({query}) TO {quoted(result)}"
            flow = [arguments.program, "run", f"--config={SPECS}/text.yson", f"--input=text={prefix}"]
            contenders = [
                Contender("Flow", [*flow, f"--output=total={result}"], [], variables),
                Contender("DuckDB", [arguments.duckdb, "-bail", "-no-init", "-c", statements], [], variables),
            ]
            costs = race(contenders, arguments.rounds, partial(check, local, result))
            megabytes = sum(path.stat().st_size for path in directory.iterdir()) / 1e6
            cells = [f"{megabytes / it.seconds:.0f} MB/s, {it.megabytes:.0f} MB" for it in costs.values()]
            ratio = costs["DuckDB"].seconds / costs["Flow"].seconds
            lines.append([form, str(objects), f"{megabytes:.0f} MB", *cells, f"{ratio:.2f}"])
    table(["Format", "Objects", "Size", "Flow: rate, memory", "DuckDB: rate, memory", "Ratio of rates"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--objects", type=int, nargs="+", default=[1, 20, 1000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", type=Path, default=TARGET / "release/flow-shapes")
    parser.add_argument("--duckdb", default=shutil.which("duckdb"), help="a DuckDB program that has httpfs")
    arguments = parser.parse_args()
    if not arguments.duckdb:
        parser.error("there is no `duckdb` on the PATH")
    # The server's script has a process of its own, since it imports pyarrow, which would count as a contender's memory.
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, str(SCRIPTS / "s3_server.py"), directory]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                exports = next(line for line in server.stdout if line.startswith("export")).split()[1:]
                variables = dict(it.split("=", 1) for it in exports)
                compare(arguments, variables | {"AWS_EC2_METADATA_DISABLED": "true"})
            finally:
                server.send_signal(signal.SIGTERM)


if __name__ == "__main__":
    main()
