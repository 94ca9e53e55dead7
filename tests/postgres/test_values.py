"""Every value is kept exactly, or refused with its row and column."""

import pytest
from database import Database, add_rows
from program import Program

TEXT = 'te"xt; --'
# A value as a JSON file has it, the type of the column that is created for it, and the value as the server prints it.
VALUES: dict[str, tuple[object, str, str]] = {
    "tiny": (-128, "smallint", "-128"),
    "small": (65535, "integer", "65535"),
    "medium": (2**32 - 1, "bigint", "4294967295"),
    "large": (2**64 - 1, "numeric(20,0)", "18446744073709551615"),
    "single": (0.1, "real", "0.1"),
    "double": (0.1 + 0.2, "double precision", "0.30000000000000004"),
    "flag": (True, "boolean", "t"),
    TEXT: ("é\t\\N'", "text", "é\t\\N'"),
    "bytes": ({"$hex": "00ff"}, "bytea", "\\x00ff"),
    "seconds": (1700000000, "bigint", "1700000000"),
    "time": ("1999-12-31T23:59:59.999999Z", "timestamp with time zone", "1999-12-31 23:59:59.999999+00"),
    "second": ("1901-02-03T04:05:06Z", "timestamp with time zone", "1901-02-03 04:05:06+00"),
    "day": ("1969-12-31", "date", "1969-12-31"),
    "duration": (90_000_000_001, "interval", "25:00:00.000001"),
    "uuid": ("00112233-4455-6677-8899-aabbccddeeff", "uuid", "00112233-4455-6677-8899-aabbccddeeff"),
    "price": (f"-{'9' * 33}.00001", "numeric(38,5)", f"-{'9' * 33}.00001"),
    "json": ([1, 2], "jsonb", "[1, 2]"),
    "yson": ({"a": -1}, "jsonb", '{"a": -1}'),
    "words": (["a,b", None, ""], "text[]", '{"a,b",NULL,""}'),
    "numbers": ([0, 10_000, 2**63], "numeric(20,0)[]", "{0,10000,9223372036854775808}"),
    "blobs": ([{"$hex": "ff"}, ""], "bytea[]", '{"\\\\xff","\\\\x"}'),
    "grid": ([[1], [], [2, 3]], "jsonb", "[[1], [], [2, 3]]"),
    "map": ({"k": 1.5}, "jsonb", '{"k": 1.5}'),
    "point": ({"x": 1, "label": None}, "jsonb", '{"x": 1, "label": null}'),
    "pair": ([1, "b"], "jsonb", '[1, "b"]'),
    "nothing": (None, "text", ""),
}
NULLS = dict.fromkeys(VALUES)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(autouse=True)
def pipeline(program: Program) -> None:
    program.environment["PIPELINE"] = "values"


def test_every_type_is_written_and_read_back(db: Database, program: Program) -> None:
    prices = ["0.00000", "0.00001", "0.00010", "-0.12345", "1.00000", "10000.00000", "12345678.90000"]
    add_rows(program, "values", [{"id": 0} | {name: it[0] for name, it in VALUES.items()}, {"id": 1} | NULLS])
    add_rows(program, "values", [NULLS | {"id": 2, "words": [], "blobs": [], "double": "NaN", "single": "-Infinity"}])
    add_rows(program, "values", [NULLS | {"id": 3 + at, "price": price} for at, price in enumerate(prices)])
    program.succeeds("--input=value=values", f"--output=value={db.url('table=v')}", "--output=value=written.jsonl")

    types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'v'::regclass AND attnum > 1"
    assert db.sql(f"{types} ORDER BY attnum").splitlines() == [it[1] for it in VALUES.values()]
    assert db.sql("SELECT * FROM v WHERE id = 0").split("|")[1:] == [it[2] for it in VALUES.values()]
    assert db.sql(f"SELECT num_nonnulls({', '.join(map(quoted, VALUES))}) FROM v WHERE id = 1") == "0"
    assert db.sql("SELECT words = '{}', double, single FROM v WHERE id = 2") == "t|NaN|-Infinity"
    assert db.sql("SELECT price FROM v WHERE id > 2 ORDER BY id").split() == prices

    program.succeeds(f"--input=value={db.url('table=v')}", "--output=value=read.jsonl")
    read, written = (sorted((program.directory / f"{it}.jsonl").read_text().splitlines()) for it in ("read", "written"))
    assert read == written


def write_into(db: Database, program: Program, name: str, ty: str, value: object) -> list[str]:
    """The arguments that write the value to a column of this type."""
    columns = ", ".join(f"{quoted(other)} {ty if other == name else it[1]}" for other, it in VALUES.items())
    db.sql("CREATE TYPE mood AS ENUM ('glad')", f"CREATE TABLE v (id int, {columns})")
    add_rows(program, "values", [NULLS | {"id": 7, name: value}])
    return ["--input=value=values", f"--output=value={db.url('table=v')}"]


@pytest.mark.parametrize(
    ("name", "ty", "value", "printed"),
    [
        ("large", "bigint", 2**63 - 1, "9223372036854775807"),
        ("tiny", "numeric(6, 2)", -5, "-5.00"),
        ("medium", "double precision", 3, "3"),
        ("double", "real", 0.5, "0.5"),
        ("seconds", "timestamp(0)", 1700000000, "2023-11-14 22:13:20"),
        ("numbers", "jsonb", [1], "[1]"),
        (TEXT, "mood", "glad", "glad"),
        (TEXT, "bytea", "a\0", "\\x6100"),
        (TEXT, "varchar(2)", "éé", "éé"),
        (TEXT, "uuid", VALUES["uuid"][0], VALUES["uuid"][2]),
    ],
)
def test_another_type_that_holds_the_value_is_taken(
    db: Database, program: Program, name: str, ty: str, value: object, printed: str
) -> None:
    program.succeeds(*write_into(db, program, name, ty, value))
    assert db.sql(f"SELECT {quoted(name)} FROM v") == printed


@pytest.mark.parametrize(
    ("name", "ty", "value", "expected"),
    [
        ("large", "bigint", 2**63, "column `large`: int8 cannot hold 9223372036854775808"),
        ("small", "smallint", 32768, "int2 cannot hold 32768"),
        ("large", "double precision", 2**53 + 1, "float8 cannot hold"),
        ("small", "numeric(3)", 1000, "numeric field overflow"),
        ("double", "real", 0.1, "would round"),
        ("time", "timestamptz(3)", "2020-01-01T00:00:00.0001Z", "would round"),
        ("day", "date", "-9000-01-01", "out of range"),
        (TEXT, "text", "a\0b", "NUL"),
        (TEXT, "varchar(2)", "ab ", "too long"),
        (TEXT, "mood", "sad", "invalid input value"),
        ("pair", "jsonb", [1, "\0"], "cannot be converted to text"),
        ("bytes", "text", {"$hex": "ff"}, "invalid byte sequence"),
    ],
)
def test_a_value_that_would_change_is_refused(
    db: Database, program: Program, name: str, ty: str, value: object, expected: str
) -> None:
    log = program.fails(*write_into(db, program, name, ty, value))
    assert expected in log and "id = 7" in log


@pytest.mark.parametrize(("name", "ty"), [("price", "numeric(38, 4)"), ("double", "numeric"), ("time", "date")])
def test_a_type_that_rounds_is_refused(db: Database, program: Program, name: str, ty: str) -> None:
    assert f"the column `{name}` is" in program.fails(*write_into(db, program, name, ty, None))


def test_a_key_cannot_be_null(db: Database, program: Program) -> None:
    arguments = write_into(db, program, "tiny", "smallint UNIQUE", None)
    assert "column `tiny`: a key cannot be null" in program.fails(arguments[0], arguments[1] + "&key=tiny")
