from tests.support.store import age, call, insert, sweep

DAY = 86400
TABLES = ("jobs", "chunks", "job_events", "workflows")


def sizes(db):
    return [db.value(f"SELECT count(*) FROM queuety_{table}") for table in TABLES]


def test_finished_work_goes_after_seven_days_and_buried_work_stays(db, sidecar):
    call(db, "start_workflow", {"name": "w", "steps": [{"handler": "h"}], "state": {}})
    sidecar.fail(sidecar.claim()[0], "handoff")
    (step,) = sidecar.claim()
    sidecar.append(step, 0, ["a", "b"])
    sidecar.complete(step)
    call(db, "cancel", insert(db))
    buried = insert(db)
    sidecar.fail(sidecar.claim()[0], bury=True)

    age(db, 6.9 * DAY)
    sweep(db)
    assert sizes(db) == [3, 2, 2, 1]
    age(db, 0.2 * DAY)
    sweep(db)
    assert sizes(db) == [1, 0, 1, 0]
    assert db.job(buried).status == "buried"


def test_retention_works_in_small_batches(db, sidecar):
    insert(db)
    (long_stream,) = sidecar.claim()
    sidecar.append(long_stream, 0, ["x"] * 60_000)
    sidecar.complete(long_stream)
    db.rows(
        """INSERT INTO queuety_jobs (handler, status, finished_at)
        SELECT 'h', 'completed', now() FROM generate_series(1, 2500)"""
    )
    db.rows("UPDATE queuety_settings SET retention = '0'")

    passes = []
    for _ in range(3):
        sweep(db)
        passes.append(sizes(db)[:2])
    assert passes == [[2501, 10_000], [501, 0], [0, 0]]


def test_deleting_a_job_by_hand_takes_its_chunks(db, sidecar):
    insert(db)
    sidecar.append(sidecar.claim()[0], 0, ["a"])
    db.rows("DELETE FROM queuety_jobs")
    assert sizes(db) == [0, 0, 0, 0]


def test_a_job_that_a_users_table_refers_to_stays_and_holds_up_no_other(db):
    db.rows(
        """INSERT INTO queuety_jobs (handler, status, finished_at)
        SELECT 'h', 'completed', now() - n * interval '1 ms' FROM generate_series(1, 2100) n"""
    )
    db.rows("CREATE TABLE orders (job bigint PRIMARY KEY REFERENCES queuety_jobs)")
    db.rows("INSERT INTO orders SELECT id FROM queuety_jobs WHERE id > 50 AND id <> 1000")
    db.rows("UPDATE queuety_settings SET retention = '0'")
    assert [sweep(db)["retention_error"] for _ in range(2)] == [None, None]
    assert sizes(db)[0] == db.value("SELECT count(*) FROM orders")
