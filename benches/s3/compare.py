"""S3 input from SeaweedFS, against DuckDB, a plain download of the same objects, and the same job on local files."""

import argparse
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import TARGET, WORK, Contender, files, race, run, table
from shapes import SPECS, check, quoted, sql, totals

SCRIPTS = Path(__file__).resolve().parent.parent.parent / "scripts"
COLUMNS = "'key' || hash(i) % 1000 AS key, i % 100 AS value, md5(i::TEXT) || '/' || i AS payload"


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


def download(directory: Path, form: str, variables: dict[str, str]) -> Contender:
    """curl, with eight objects at once, throwing their bytes away."""
    command = ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--parallel", "--parallel-max", "8"]
    command += ["--aws-sigv4", f"aws:amz:{variables['AWS_REGION']}:s3"]
    command += ["--user", f"{variables['AWS_ACCESS_KEY_ID']}:{variables['AWS_SECRET_ACCESS_KEY']}"]
    command += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    for path in files(directory, form):
        command += ["--output", "/dev/null", f"{variables['AWS_ENDPOINT_URL']}/flow/{directory.name}/{path.name}"]
    return Contender("download", command, [])


def duckdb(directory: Path, form: str, result: Path, variables: dict[str, str]) -> Contender:
    """conda-forge's build, whose extension for S3 has no signature of DuckDB's makers."""
    names = {"KEY_ID": "AWS_ACCESS_KEY_ID", "SECRET": "AWS_SECRET_ACCESS_KEY", "REGION": "AWS_REGION"}
    settings = [f"{setting} getenv('{name}')" for setting, name in names.items()]
    settings.append(f"ENDPOINT {quoted(variables['AWS_ENDPOINT_URL'].removeprefix('http://'))}")
    secret = f"CREATE SECRET (TYPE s3, URL_STYLE 'path', USE_SSL false, {', '.join(settings)})"
    query = f"COPY ({totals(f's3://flow/{directory.name}/*.{form}')}) TO {quoted(result)}"
    script = f"SET autoinstall_known_extensions = false; LOAD httpfs; {secret}; {query}"
    return Contender("DuckDB", [WORK / "duckdb/bin/duckdb", "-unsigned", "-c", script], [], variables)


def compare(arguments: argparse.Namespace, variables: dict[str, str]) -> None:
    lines, result = [], WORK / "totals.parquet"
    flow = [arguments.program, "run", f"--config={SPECS}/text.yson", f"--output=total={result}"]
    for form in arguments.formats:
        for objects in arguments.objects:
            directory = generate(form, arguments.rows, objects)
            upload(directory, variables)
            contenders = [
                Contender("from S3", [*flow, f"--input=text=s3://flow/{directory.name}/"], [], variables),
                Contender("from files", [*flow, f"--input=text={directory}/"], files(directory, form)),
                duckdb(directory, form, result, variables),
            ]
            costs = race(contenders, arguments.rounds, partial(check, directory / f"*.{form}", result))
            costs |= race([download(directory, form, variables)], arguments.rounds, lambda: None)
            megabytes = sum(path.stat().st_size for path in files(directory, form)) / 1e6
            rates = [f"{megabytes / cost.seconds:.0f}" for cost in costs.values()]
            ratio, memory = costs["DuckDB"].seconds / costs["from S3"].seconds, costs["from S3"].megabytes
            lines.append([form, str(objects), f"{megabytes:.0f}", *rates, f"{ratio:.2f}", f"{memory:.0f}"])
    rates = ["From S3, MB/s", "From files, MB/s", "DuckDB, MB/s", "Download, MB/s"]
    table(["Format", "Objects", "MB", *rates, "S3 against DuckDB", "Memory from S3, MB"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--objects", type=int, nargs="+", default=[1, 20, 1000])
    parser.add_argument("--formats", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", type=Path, default=TARGET / "release/flow-shapes")
    arguments = parser.parse_args()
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
