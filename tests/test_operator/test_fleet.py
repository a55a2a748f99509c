"""The operator's SQL, on real PostgreSQL."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from queuety.store import fleet
from queuety.store.fleet import Counts, Fleet, OomKill
from queuety.store.session import run
from tests.support.store import Sidecar, age, insert

OURS = Fleet("r1", ("default", "other"), most=100)


def survey(db, *fleets):
    return run(db.dsn, partial(fleet.survey, cluster="here", fleets=fleets))


def census(db, *fleets):
    return run(db.dsn, partial(fleet.census, fleets=fleets))


def announce(db, handlers):
    db.rows("INSERT INTO queuety_revisions VALUES ('r1', '{default,other}', %s)", handlers)


def from_now(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def test_due_jobs_are_those_that_the_revision_could_claim_now(db):
    insert(db, "known")
    insert(db, "known", queue="other")
    insert(db, "known", queue="elsewhere")
    insert(db, "known", available_at=from_now(60))
    insert(db, "unknown")
    assert survey(db, OURS).due == [3]

    announce(db, ["known"])
    assert survey(db, OURS, Fleet("r2", ("default",), 100), Fleet("r1", OURS.queues, 1)).due == [
        2,
        2,
        1,
    ]
    db.rows("INSERT INTO queuety_paused_queues VALUES ('other')")
    assert survey(db, OURS).due == [1]
    age(db, 61)
    assert survey(db, OURS).due == [2]


def test_a_survey_does_not_read_the_backlog(db):
    announce(db, ["known"])
    db.rows(
        "INSERT INTO queuety_jobs (handler, available_at) SELECT h, now() + d::interval "
        "FROM unnest('{known,unknown}'::text[]) h, unnest('{0 s,1 h}'::text[]) d, "
        "generate_series(1, 10000)"
    )
    request = '{"fleets": [{"revision": "r1", "queues": ["default"], "most": 20}]}'
    with db.connect() as conn:
        assert conn.execute("SELECT queuety_survey(%s)", [request]).fetchone()[0]["due"] == [20]
        read = conn.execute(
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
            "WHERE relname LIKE 'queuety_jobs%'"
        ).fetchone()[0]
    assert 20 <= read < 100


def test_activity_covers_this_clusters_pods_that_run_or_have_just_run_a_job(db):
    long, brief, foreign = Sidecar(db, "long"), Sidecar(db, "brief"), Sidecar(db, "far", "there")
    Sidecar(db, "idle")
    for _ in range(4):
        insert(db)
    long.claim()
    age(db, 30)
    long.claim()
    foreign.claim()
    brief.complete(*brief.claim())
    db.rows("UPDATE queuety_jobs SET finished_at = now() + '1 min' WHERE status = 'completed'")

    pods = survey(db).pods
    assert {uid: each.running for uid, each in pods.items()} == {"uid-long": 2, "uid-brief": 0}
    assert 30 <= pods["uid-long"].longest < 60
    age(db, 62)
    assert survey(db).pods.keys() == {"uid-long"}


def test_the_census_counts_what_nobody_can_claim(db):
    sidecar = Sidecar(db)
    for _ in range(3):
        insert(db, "known")
    _, done, doomed = sidecar.claim(3)
    sidecar.complete(done)
    sidecar.fail(doomed, bury=True)
    insert(db, "known")
    insert(db, "unknown", available_at=from_now(60))
    insert(db, "known", queue="elsewhere")
    (counts,) = census(db, OURS).values()
    assert counts == Counts(2, processing=1, buried=1, due=1, oldest_wait=counts.oldest_wait)

    announce(db, ["known"])
    assert census(db, OURS)["default"].unclaimable == 1
    assert census(db, OURS, Fleet("new", ("default",)))["default"].unclaimable == 0
    workers = '[{"queues": ["default"], "handlers": ["unknown"]}]'
    db.rows("UPDATE queuety_sidecars SET workers = %s", workers)
    assert census(db, OURS)["default"].unclaimable == 0


def test_the_oldest_wait_is_that_of_a_job_that_should_be_running(db):
    announce(db, ["known"])
    insert(db, "known", available_at=from_now(-100))
    insert(db, "unknown", available_at=from_now(-900))
    insert(db, "known", available_at=from_now(900))
    assert 100 <= census(db, OURS)["default"].oldest_wait < 200
    db.rows("INSERT INTO queuety_paused_queues VALUES ('default')")
    assert census(db, OURS)["default"].oldest_wait == 0


def test_each_ended_attempt_of_this_cluster_is_reported_once(db):
    ours, theirs = Sidecar(db), Sidecar(db, "far", "there")
    db.rows("UPDATE queuety_sidecars SET revision = 'r1'")

    def end(sidecar, cause, seconds_ago, **fields):
        job = insert(db, priority=db.value("SELECT count(*) FROM queuety_jobs"))
        sidecar.fail(*sidecar.claim(), cause, **fields)
        when = from_now(-seconds_ago)
        db.rows("UPDATE queuety_job_events SET ended_at = %s WHERE job_id = %s", when, job)
        return job

    def read(after):
        until, groups = run(db.dsn, partial(fleet.requeues, cluster="here", after=after))
        return until, {g.cause: (g.count, [(r.job_id, r.buried) for r in g.first]) for g in groups}

    end(ours, "crashed", 90)
    errors = [end(ours, "error", 10) for _ in range(12)]
    end(ours, "retry_later", 10, delay=5)
    end(theirs, "crashed", 10)
    newest = end(ours, "crashed", -60, bury=True)
    cursor, found = read(None)
    assert found == {"error": (12, [(job, False) for job in errors[:10]])}
    assert read(cursor) == (cursor, {})

    db.rows("UPDATE queuety_job_events SET ended_at = now() - interval '4 s'")
    assert read(cursor)[1] == {"crashed": (1, [(newest, True)])}


def test_the_census_keeps_a_revision_with_no_pods_from_expiring(db):
    announce(db, ["known"])
    db.rows("UPDATE queuety_revisions SET seen_at = now() - interval '6 days'")
    census(db, OURS)
    assert db.value("SELECT seen_at > now() - interval '1 min' FROM queuety_revisions")


@pytest.mark.parametrize(
    ("pod", "seconds_from_now", "cause"),
    [
        ("uid-pod-1", -300, "oom_killed"),
        ("uid-pod-1", -240, "crashed"),
        ("uid-pod-1", -360, "crashed"),
        ("uid-other", -300, "crashed"),
    ],
)
def test_a_kill_explains_only_the_attempts_that_ran_at_the_time(db, pod, seconds_from_now, cause):
    sidecar, job = Sidecar(db), insert(db)
    (attempt,) = sidecar.claim()
    age(db, 20)
    kill = OomKill(pod, from_now(seconds_from_now))
    sidecar.fail(attempt, "crashed")
    db.rows("UPDATE queuety_sidecars SET clock_offset = '300 s'")  # the node's clock is behind
    run(db.dsn, partial(fleet.refine_crashes, kills=[kill]))
    assert db.causes(job) == [cause]
