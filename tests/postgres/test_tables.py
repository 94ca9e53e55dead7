"""Creating, checking, filling and reading tables."""

import json
from urllib.parse import quote

import pytest
from database import PAGES, RESUMABLE, VISITS, Database, add_rows, add_visits, totals
from program import Program

COLUMNS = "id bigint, page text, visits bigint"


def test_a_missing_table_is_created_and_appended_to(db: Database, program: Program) -> None:
    add_visits(program, range(20_000))
    program.succeeds(VISITS, db.output())
    assert db.totals() == totals(20_000)
    program.succeeds(VISITS, db.output())
    assert db.totals() == sorted(totals(20_000) * 2)
    assert db.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == "totals"


def test_no_rows_give_an_empty_table(db: Database, program: Program) -> None:
    program.succeeds("--input=visit=nothing.jsonl", db.output())
    assert db.sql("SELECT count(*) FROM totals") == "0"


@pytest.mark.parametrize("key", ["page", "page,id"])
def test_the_last_row_of_a_key_wins(db: Database, program: Program, key: str) -> None:
    for end in (5000, 10_000):
        add_visits(program, range(end - 5000, end))
        program.succeeds(VISITS, db.output(f"table=totals&key={key}"), *RESUMABLE)
        assert db.totals() == (totals(end)[-PAGES:] if key == "page" else totals(end))


@pytest.mark.parametrize("key", ["", "&key=id"])
def test_columns_are_found_by_name(db: Database, program: Program, key: str) -> None:
    db.sql(
        "CREATE SCHEMA other; CREATE DOMAIN positive AS smallint CHECK (VALUE > 0)",
        "CREATE TABLE other.t (n serial, visits positive, note text DEFAULT 'new', page varchar(2), id int4 UNIQUE)",
    )
    add_visits(program, range(2))
    program.succeeds(VISITS, db.output(f"table=other.t{key}"))
    assert db.sql("SELECT * FROM other.t ORDER BY id").split() == ["1|1|new|/0|0", "2|1|new|/1|1"]


def test_names_stay_names(db: Database, program: Program) -> None:
    name = "T\"; DROP TABLE kept; --'\\"
    db.sql("CREATE TABLE kept ()")
    add_visits(program, range(3))
    program.succeeds(VISITS, db.output(f"table={quote(name)}&key=page"), *RESUMABLE)
    assert db.sql('SELECT count(*) FROM "{}"'.format(name.replace('"', '""')), "TABLE kept") == "3"
    assert db.sql("SELECT table_name FROM flow_checkpoints") == name


@pytest.mark.parametrize(
    ("columns", "key", "expected"),
    [
        ("id bigint, page text, visit bigint", "", "no column `visits`; did you mean `visit`?"),
        ("id bigint, page date, visits bigint", "", "`page` is date, which cannot hold utf8"),
        (COLUMNS, "&key=page", "needs a primary key or a unique index"),
        (COLUMNS, "&key=pages", "the key's `pages` is no column of `total`"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(
    db: Database, program: Program, columns: str, key: str, expected: str
) -> None:
    db.sql(f"CREATE TABLE totals ({columns})")
    assert expected in program.fails("--input=visit=nothing.jsonl", db.output(f"table=totals{key}"), *RESUMABLE)


@pytest.mark.parametrize("key", ["", "&key=id"])
@pytest.mark.parametrize(
    ("rule", "named"),
    [
        ("ADD CONSTRAINT rule CHECK (id <> 9000)", "9000"),
        ("ADD CONSTRAINT rule FOREIGN KEY (id) REFERENCES known DEFERRABLE INITIALLY DEFERRED", "(id)=(9000)"),
        ("ALTER page TYPE varchar(2)", "id = 9000"),
        ("ALTER page TYPE short", "id = 9000"),
    ],
)
def test_a_refused_row_is_named_and_stays_out_of_the_checkpoint(
    db: Database, program: Program, rule: str, named: str, key: str
) -> None:
    db.sql(
        "CREATE TABLE known AS SELECT generate_series(0, 8999)::bigint id; ALTER TABLE known ADD PRIMARY KEY (id)",
        "CREATE DOMAIN short AS text CHECK (length(VALUE) < 3)",
        f"CREATE TABLE totals ({COLUMNS}, UNIQUE (id)); ALTER TABLE totals {rule}",
    )
    add_visits(program, range(9000))
    add_rows(program, "visits", [{"id": 9000, "page": "/long"}])
    arguments = (VISITS, db.output(f"table=totals{key}"))
    assert named in program.fails(*arguments)
    assert db.totals() == []
    assert named in program.fails(*arguments, *RESUMABLE)
    assert "cut short" not in program.fails(VISITS, db.output("table=known"), *RESUMABLE)
    db.sql("ALTER TABLE totals DROP CONSTRAINT IF EXISTS rule, ALTER page TYPE text")
    program.succeeds(*arguments, *RESUMABLE)
    assert db.totals() == [*totals(9000), (9000, "/long", 1)]


def test_a_state_replaces_its_table(db: Database, program: Program) -> None:
    for end in (PAGES, 2 * PAGES):
        add_visits(program, range(end - PAGES, end))
        program.succeeds(VISITS, f"--output=count={db.url('table=counts')}", *RESUMABLE)
        assert db.sql("SELECT * FROM counts ORDER BY page").split() == [f"/{it}|{end // PAGES}" for it in range(PAGES)]


def test_a_state_with_a_key_deletes_nothing(db: Database, program: Program) -> None:
    arguments = (VISITS, f"--output=count={db.url('table=counts&key=page')}", *RESUMABLE)
    add_visits(program, range(PAGES))
    program.succeeds(*arguments)
    db.sql("ALTER TABLE counts ADD note text; INSERT INTO counts VALUES ('/other', 1); UPDATE counts SET note = 'kept'")
    program.succeeds(*arguments)
    assert db.sql("SELECT count(note) FROM counts") == str(PAGES + 1)


def test_a_table_fills_a_joined_table(db: Database, program: Program) -> None:
    db.sql(
        "CREATE TABLE pages (other point, title varchar(9), page text); INSERT INTO pages VALUES (NULL, 'One', '/1')"
    )
    add_visits(program, range(2))
    program.environment["PIPELINE"] = "title"
    arguments = (VISITS, f"--input=/page={db.url('table=pages')}", "--output=titled=csv:titled/", *RESUMABLE)
    program.succeeds(*arguments)
    [written] = (program.directory / "titled").glob("*.csv")
    assert written.read_text().split() == ["id,title", "0,", "1,One"]
    db.sql("INSERT INTO pages VALUES (NULL, 'Again', '/1')")
    assert "table=pages, row 2" in program.fails(*arguments)
    db.sql("ALTER TABLE pages DROP title")
    assert "no column `title`" in program.fails(*arguments)


def test_a_stream_is_one_snapshot_of_its_table(db: Database, program: Program) -> None:
    db.sql(f"CREATE TABLE totals ({COLUMNS}); INSERT INTO totals SELECT generate_series(1, 30000), '/', 0")
    arguments = (f"--input=visit={db.url()}", db.output())
    program.succeeds(*arguments, "--follow")
    assert db.sql("SELECT count(*), max(visits) FROM totals") == "60000|30000"
    assert "no order to resume in" in program.fails(*arguments, *RESUMABLE)


def test_a_bad_row_of_a_table_can_be_set_aside(db: Database, program: Program) -> None:
    db.sql("CREATE TABLE visits (id int, page text); INSERT INTO visits VALUES (0, '/0'), (NULL, '/9'), (1, '/1')")
    arguments = (f"--input=visit={db.url('table=visits')}", db.output())
    assert "table=visits, row 2: column `id`" in program.fails(*arguments)
    program.succeeds(*arguments, "--rejects=rejects.jsonl")
    assert db.totals() == totals(2)
    assert "/9" in json.loads((program.directory / "rejects.jsonl").read_text())["raw"]


def test_a_resumed_run_warns_that_a_new_table_lacks_earlier_rows(db: Database, program: Program) -> None:
    add_visits(program, range(3))
    assert "earlier runs" not in program.succeeds(VISITS, db.output(), *RESUMABLE)
    assert "earlier runs" in program.succeeds(VISITS, db.output("table=other"), *RESUMABLE)
