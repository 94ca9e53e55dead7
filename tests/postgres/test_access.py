"""Passwords, rights and TLS. None of their errors is retried."""

import subprocess

import pytest
from database import RESUMABLE, VISITS, Database, add_visits, totals
from postgres_server import HOST, PASSWORD
from program import Program


def refusal(program: Program, output: str) -> str:
    log = program.fails(VISITS, output)
    assert "retrying" not in log
    return log


@pytest.fixture(autouse=True)
def visits(program: Program) -> None:
    add_visits(program, range(3))


def test_the_password_comes_from_the_environment_or_a_file(db: Database, program: Program) -> None:
    program.environment["PGPASSWORD"] = "hunter2"
    log = refusal(program, db.output())
    assert "password authentication failed" in log and "hunter2" not in log
    del program.environment["PGPASSWORD"]
    assert "set PGPASSWORD" in refusal(program, db.output())

    file = program.directory / ".pgpass"
    file.write_text(f"*:1:*:*:wrong\n{HOST}:*:{db.name}:*:{PASSWORD}\n")
    file.chmod(0o644)
    assert "chmod 600" in refusal(program, db.output())
    file.chmod(0o600)
    program.succeeds(VISITS, db.output())
    file.rename(program.directory / "secrets")
    program.succeeds(VISITS, db.output("table=totals&passfile=secrets"))
    program.environment["PGPASSFILE"] = "secrets"
    program.succeeds(VISITS, db.output())
    assert db.totals() == sorted(totals(3) * 3)


@pytest.mark.parametrize("flag", ["--output=total=", "--output=totl=", "--output=", "--rejects=", "--summary=", ""])
def test_a_password_in_an_address_is_not_printed(db: Database, program: Program, flag: str) -> None:
    for url in (db.url(user="a:hunter2"), "jdbc:" + db.url(user="a:hunter2"), db.url("table=t&password=hunter2")):
        assert "hunter2" not in refusal(program, flag + url)


def test_only_the_rights_to_the_tables_are_needed(db: Database, program: Program) -> None:
    db.sql(f"CREATE USER writer PASSWORD '{PASSWORD}'")
    assert "permission denied for schema" in refusal(program, db.output(user="writer"))
    program.succeeds("--input=visit=nothing.jsonl", db.output(), "--state=other")
    assert "permission denied for table" in refusal(program, db.output(user="writer"))
    db.sql("GRANT INSERT ON totals TO writer; GRANT SELECT, INSERT, UPDATE ON flow_checkpoints TO writer")
    program.succeeds(VISITS, db.output(user="writer"), *RESUMABLE)
    assert db.totals() == totals(3)


@pytest.mark.parametrize(
    ("query", "host", "outcome"),
    [
        ("", HOST, "t"),
        ("sslmode=disable", HOST, "f"),
        ("sslmode=require", HOST, "t"),
        ("sslmode=verify-ca&sslrootcert={own}", HOST, "t"),
        ("sslmode=verify-full&sslrootcert={own}", "localhost", "t"),
        ("sslmode=verify-full&sslrootcert={own}", HOST, "mismatch"),
        ("sslmode=verify-ca&sslrootcert=other.crt", HOST, "certificate verify failed"),
        ("sslmode=require&sslrootcert=other.crt", HOST, "certificate verify failed"),
        ("sslrootcert=system", "localhost", "certificate verify failed"),
        ("sslmode=verify-full", HOST, "needs sslrootcert"),
        ("sslmode=yes", HOST, "but not `yes`"),
    ],
)
def test_tls(db: Database, program: Program, query: str, host: str, outcome: str) -> None:
    other = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout other.key -out other.crt"
    subprocess.run(other.split(), cwd=program.directory, check=True, capture_output=True)
    db.sql(
        "CREATE FUNCTION ssl() RETURNS bool RETURN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())",
        "CREATE TABLE totals (id int, page text, visits int, ssl bool DEFAULT ssl())",
    )
    output = db.output(f"table=totals&{query.format(own=db.server.certificate)}", host=host)
    if outcome in ("t", "f"):
        program.succeeds(VISITS, output)
        assert db.sql("SELECT DISTINCT ssl FROM totals") == outcome
    else:
        assert outcome in refusal(program, output)
