"""Kills, outages, lost answers, and others who write the same table."""

import shutil
import signal

import pytest
from database import PAGES, RESUMABLE, VISITS, Database, add_visits, totals
from killing import run_through_kills
from program import DURABLE, Program
from proxy import Proxy
from waiting import PATIENCE

PLAIN = "table=totals&sslmode=disable"


@pytest.mark.parametrize("key", ["", "&key=page,visits", "&key=page"])
def test_kills_and_a_restart_change_nothing(
    db: Database, program: Program, request: pytest.FixtureRequest, key: str
) -> None:
    kills, rows = request.config.getoption("--kills"), 3000

    def restart() -> None:
        db.server.stop()
        db.server.start()

    run_through_kills(
        program,
        [VISITS, db.output(f"table=totals{key}")],
        kills,
        feed=lambda number: add_visits(program, range(number * rows, (number + 1) * rows)),
        published=lambda: db.sql("SELECT to_regclass('totals')") and db.sql("SELECT max(id) FROM totals"),
        restart_server=restart,
    )
    found = db.totals()
    db.sql("DROP TABLE totals")
    program.succeeds(VISITS, db.output(f"table=totals{key}"))
    assert found == db.totals() == totals((kills + 1) * rows)[-PAGES if key == "&key=page" else 0 :]


@pytest.mark.parametrize("delivered", [False, True])
@pytest.mark.parametrize("killed", [False, True])
def test_a_commit_without_an_answer(
    db: Database, proxy: Proxy, program: Program, delivered: bool, killed: bool
) -> None:
    arguments = (VISITS, db.output(PLAIN, port=proxy.port), *RESUMABLE)
    add_visits(program, range(100))
    proxy.cut_next_commit(delivered, before=program.kill if killed else lambda: None)
    program.start(*arguments)
    assert proxy.has_cut.wait(PATIENCE)
    if killed:
        assert db.totals() == totals(100 if delivered else 0)
        assert "give that table again" in program.fails(VISITS, db.output("table=other"), *RESUMABLE)
    else:
        assert program.wait() == 0 and "retrying" in program.log
    add_visits(program, range(100, 200))
    program.succeeds(*arguments)
    assert db.totals() == totals(200)
    assert not list(program.directory.glob("state/outputs/*.arrows"))


def test_without_a_state_a_commit_without_an_answer_is_not_repeated(
    db: Database, proxy: Proxy, program: Program
) -> None:
    add_visits(program, range(100))
    proxy.cut_next_commit(delivered=True)
    assert "either all of its rows or none" in program.fails(VISITS, db.output(PLAIN, port=proxy.port))
    assert db.totals() == totals(100)


def test_a_checkpoint_s_rows_outlast_a_change_of_the_table(db: Database, proxy: Proxy, program: Program) -> None:
    arguments = (VISITS, db.output(PLAIN, port=proxy.port), *RESUMABLE)
    add_visits(program, range(100))
    proxy.cut_next_commit(delivered=False, before=program.kill)
    program.start(*arguments)
    assert proxy.has_cut.wait(PATIENCE)
    db.sql("ALTER TABLE totals ALTER id TYPE int2, ADD CONSTRAINT rule CHECK (id <> 50)")
    assert "id = 50" in program.fails(*arguments)
    db.sql("ALTER TABLE totals DROP CONSTRAINT rule")

    [spool] = program.directory.glob("state/outputs/*.arrows")
    whole = spool.read_bytes()
    spool.write_bytes(whole.replace(b"/3", b"/4"))
    assert "is damaged" in program.fails(*arguments)
    spool.write_bytes(whole)
    program.succeeds(*arguments)
    assert db.totals() == totals(100)


@pytest.mark.parametrize("state", [DURABLE, ()])
def test_an_outage_is_shown_and_waited_out(db: Database, program: Program, state: tuple[str, ...]) -> None:
    add_visits(program, range(100))
    program.start(VISITS, db.output(), "--follow", *state)
    program.runs_until(lambda: db.totals() == totals(100))
    db.server.stop("fast")
    try:
        add_visits(program, range(100, 200))
        program.runs_until(lambda: "retrying" in program.log)
    finally:
        db.server.start()
    program.runs_until(lambda: db.totals() == totals(200))


def test_a_run_can_be_stopped_during_an_outage(db: Database, program: Program) -> None:
    add_visits(program, range(100))
    program.start(VISITS, db.output(), "--follow", *DURABLE)
    program.runs_until(db.totals)
    db.server.stop()
    try:
        add_visits(program, range(100, 50_000))
        program.runs_until(lambda: "retrying" in program.log)
        assert program.process
        program.process.send_signal(signal.SIGINT)
        assert program.wait() != 0 and "stopped during an outage" in program.log
    finally:
        db.server.start()
    program.succeeds(VISITS, db.output(), *RESUMABLE)
    assert db.totals() == totals(50_000)


def test_two_pipelines_share_a_table(db: Database, program: Program, other_program: Program) -> None:
    for it in (program, other_program):
        add_visits(it, range(30_000))
    for it in (program, other_program):
        it.start(VISITS, db.output(), "--state=state", "--checkpoint-interval=5ms")
    assert program.wait() == other_program.wait() == 0
    assert db.totals() == sorted(totals(30_000) * 2)


def test_two_outputs_share_a_table_only_by_appending(db: Database, program: Program) -> None:
    db.sql("CREATE TABLE totals (id int, page text, visits int DEFAULT 0)")
    add_visits(program, range(100))
    for other in (db.output(), f"--output=visit={db.url('table=public.totals&key=id')}", f"--output=count={db.url()}"):
        assert "both go to" in program.fails(VISITS, db.output(), other, *RESUMABLE)
    for end in (200, 300):
        add_visits(program, range(end - 100, end))
        program.succeeds(VISITS, db.output(), f"--output=visit={db.url()}", *RESUMABLE)
    assert db.totals() == sorted(totals(300) + [(number, page, 0) for number, page, _ in totals(300)])


def test_namesakes_on_two_servers_are_refused(db: Database, proxy: Proxy, program: Program) -> None:
    add_visits(program, range(3))
    assert "cannot tell apart" in program.fails(VISITS, db.output(), db.output(PLAIN, port=proxy.port), *RESUMABLE)


def test_an_old_copy_of_the_state_directory_is_refused(db: Database, program: Program) -> None:
    add_visits(program, range(100))
    program.succeeds(VISITS, db.output(), *RESUMABLE)
    shutil.copytree(program.directory / "state", program.directory / "copy")
    add_visits(program, range(100, 200))
    program.succeeds(VISITS, db.output(), *RESUMABLE)
    log = program.fails(VISITS, db.output(), "--state=copy")
    assert "copied or restored" in log and db.totals() == totals(200)

    db.sql(log.split("run `")[1].split("`")[0], "DELETE FROM totals WHERE id >= 100")
    program.succeeds(VISITS, db.output(), "--state=copy")
    assert db.totals() == totals(200)


def test_a_restored_database_is_refused(db: Database, program: Program) -> None:
    add_visits(program, range(100))
    program.succeeds(VISITS, db.output(), *RESUMABLE)
    db.sql("CREATE TABLE backup AS TABLE flow_checkpoints")
    add_visits(program, range(100, 200))
    program.succeeds(VISITS, db.output(), *RESUMABLE)
    db.sql("TRUNCATE flow_checkpoints; INSERT INTO flow_checkpoints TABLE backup")
    assert "copied or restored" in program.fails(VISITS, db.output(), *RESUMABLE)
