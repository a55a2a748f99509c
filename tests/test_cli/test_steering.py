"""`retry`, `cancel`, `delete`, `pause`, `resume` and `retention`."""

from datetime import timedelta

import pytest

from queuety.store import listing, steering
from queuety.store.session import run
from tests.support.store import Sidecar, age, insert, sweep
from tests.test_cli.terminal import on_terminal

EVERY_STATUS = ["completed", "buried", "processing", "cancelled", "pending"]


def statuses(db, queue="default"):
    return db.column("SELECT status FROM queuety_jobs WHERE queue = %s ORDER BY id", queue)


@pytest.fixture
def one_of_each(app, db):
    """Jobs 1 to 5 in `default` have EVERY_STATUS, and so have 6 to 10 in `other`."""
    sidecar = Sidecar(db)
    for queue in ("default", "other"):
        ids = app.dispatch_many("h", [{}] * 5, queue=queue, max_attempts=1)
        done, failed, _ = sorted(sidecar.claim(3, [queue]), key=lambda job: job["id"])
        sidecar.append(done, 0, ["chunk"])
        sidecar.complete(done)
        sidecar.fail(failed)
        app.cancel(ids[3])


@pytest.mark.parametrize(
    ("command", "after"),
    [
        ("retry", ["completed", "pending", "processing", "cancelled", "pending"]),
        ("retry -s cancelled", ["completed", "buried", "processing", "pending", "pending"]),
        ("cancel", ["completed", "buried", "cancelled", "cancelled", "cancelled"]),
        ("delete --yes", ["processing", "pending"]),
        ("delete --yes --older-than=1h", EVERY_STATUS),
        ("cancel --dry-run", EVERY_STATUS),
    ],
)
def test_a_filter_changes_only_what_it_matches(db, cli, one_of_each, command, after):
    cli(*command.split(), "--queue=default")
    assert statuses(db) == after
    assert statuses(db, "other") == EVERY_STATUS


@pytest.mark.parametrize(
    ("command", "changed", "reason"),
    [
        ("retry", [2, 4], "job 1 is completed; only a buried or cancelled job can be retried"),
        ("cancel", [3, 5], "job 1 is completed; only a pending or processing job"),
        ("delete", [1, 2, 4, 5], "job 3 is processing; cancel it before you delete it"),
    ],
)
def test_ids_that_are_refused_hold_up_no_other(cli, one_of_each, command, changed, reason):
    outcome = cli.json(command, 99, 1, 2, 3, 4, 5, code=1)
    assert outcome["changed"] == changed
    assert outcome["refused"][0] == {"id": 99, "reason": "there is no job or workflow 99"}
    assert outcome["refused"][1]["reason"].startswith(reason)


@pytest.mark.parametrize(
    "command", ["cancel", "cancel --queue=", "cancel 5 --queue=other", "delete --all"]
)
def test_a_doubtful_command_changes_nothing(db, cli, one_of_each, command):
    cli(*command.split(), code=2)
    assert statuses(db) == statuses(db, "other") == EVERY_STATUS


def test_delete_asks_first_and_takes_history_and_chunks_along(db, one_of_each):
    code, screen = on_terminal("delete", "--all", typed="n\n", database_url=db.dsn)
    assert (code, statuses(db)) == (1, EVERY_STATUS)
    assert "Delete 6 jobs for good?" in screen

    assert on_terminal("delete", "--all", typed="y\n", database_url=db.dsn)[0] == 0
    assert statuses(db) == ["processing", "pending"]
    assert db.chunks(1) == db.events(2) == []


def test_many_batches_with_a_locked_job_and_a_held_key_among_them(app, db, cli):
    keyed = app.dispatch("h", unique_key="k")
    ids = app.dispatch_many("h", [{}] * 1200)
    assert cli("cancel", "--all").stdout == "Cancelled 1,201 jobs.\n"
    app.dispatch("h", unique_key="k")

    with db.connect() as holder:
        holder.execute("SELECT FROM queuety_jobs WHERE id = %s FOR UPDATE", [ids[600]])
        done = cli("retry", "--status=cancelled", code=1)
    assert done.stdout == "Retried 1,199 jobs.\n"
    assert f"job {keyed} cannot run again while another job holds its unique_key" in done.stderr
    assert f"job {ids[600]} is locked" in done.stderr
    assert db.count("cancelled") == 2


def test_a_job_that_changed_since_the_search_is_left_alone(app, db, one_of_each):
    async def delete_buried(session):
        wanted = listing.Filter(statuses=("buried",))
        found = await listing.find_all(session, wanted)
        await app.aretry(2)
        return [b.changed async for b in steering.steer(session, "delete", found.ids, wanted)]

    assert run(db.dsn, delete_buried) == [[7]]
    assert db.job(2).status == "pending"


def test_a_job_that_a_foreign_key_holds_sinks_no_other(db, cli, one_of_each):
    db.rows("CREATE TABLE invoices (job_id bigint REFERENCES queuety_jobs)")
    db.rows("INSERT INTO invoices VALUES (1)")
    assert "invoices" in cli("delete", 1, 2, code=1).stderr
    assert statuses(db) == ["completed", "processing", "cancelled", "pending"]


def test_deleting_a_step_cancels_its_workflow_which_can_then_be_deleted(app, db, cli):
    bystander = insert(db, queue="other")
    flow = app.workflow("w").then("first").then("second").dispatch()
    sidecar = Sidecar(db)
    sidecar.complete(sidecar.claim()[0])

    cli("delete", app.workflow_run(flow).job_id)
    assert app.workflow_run(flow).status == "cancelled"
    cli("delete", flow)
    assert db.column("SELECT id FROM queuety_jobs UNION SELECT id FROM queuety_workflows") == [
        bystander
    ]


def test_pause_stops_claims_until_resume(db, cli):
    insert(db)
    assert cli("pause", "default").stdout == "Queue default is paused.\n"
    assert Sidecar(db).claim() == []
    assert cli("resume", "default", "other").stdout == (
        "Queue default is resumed.\nQueue other was not paused.\n"
    )
    assert len(Sidecar(db).claim()) == 1


def test_retention_is_shown_set_and_obeyed(db, cli, one_of_each):
    assert cli("retention").stdout == "Completed and cancelled jobs are kept for 7d.\n"
    assert "such as 90s" in cli("retention", "30", code=2).stderr  # days, or seconds?
    assert "over 6m ago for good? Add --yes" in cli("retention", "6m", code=2).stderr
    assert cli.json("retention", "30d") == {"retention_seconds": 30 * 86400}
    assert cli.json("retention", "1h 30m", "--yes") == {"retention_seconds": 5400}
    assert db.value("SELECT retention FROM queuety_settings") == timedelta(minutes=90)
    age(db, 6000)
    sweep(db)
    assert db.count("completed") == 0
