from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from queuety.store import exchange as x
from queuety.store.session import run
from tests.support.database import Database
from tests.support.store import DEFAULTS, Sidecar, age, call, insert


def ids(jobs):
    return [job["id"] for job in jobs]


def test_jobs_go_by_priority_then_age_across_handlers(db, sidecar):
    low, old, young = insert(db, "a", priority=-1), insert(db, "b"), insert(db, "a")
    high = insert(db, "b", priority=5)
    assert [ids(sidecar.claim()) for _ in range(4)] == [[high], [old], [young], [low]]


def test_one_claim_comes_in_that_order_too(db, sidecar):
    low, old, young = insert(db, "a", priority=-1), insert(db, "b"), insert(db, "a")
    high = insert(db, "b", priority=5)
    claim = x.Claim([x.Offer("w", 3, ["default"], defaults=DEFAULTS)], suspect_allowed=True)
    reply = run(db.dsn, lambda session: x.exchange(session, x.Request(sidecar.id, claim=claim)))
    assert [job.id for job in reply.claimed] == [high, old, young]
    assert ids(sidecar.claim(3)) == [low]


def test_one_claim_goes_on_to_the_next_queue(db, sidecar):
    second, _ = insert(db, queue="b", priority=9), insert(db, queue="b")
    first = insert(db, queue="a")
    assert set(ids(sidecar.claim(2, queues=["a", "b"]))) == {first, second}


def test_queues_go_in_order_of_preference(db, sidecar):
    second, first = insert(db, queue="b", priority=9), insert(db, queue="a")
    insert(db, queue="c")
    assert [ids(sidecar.claim(queues=["a", "b"])) for _ in range(3)] == [[first], [second], []]


def test_a_worker_claims_only_handlers_that_it_has(db, sidecar):
    unknown, known = insert(db, "other"), insert(db, "mine")
    assert ids(sidecar.claim(5, handlers={"mine": {}})) == [known]
    assert db.job(unknown).status == "pending"


def test_a_delayed_job_waits_until_it_is_due(db, sidecar):
    job_id = insert(db, available_at=datetime.now(UTC) + timedelta(minutes=1), priority=1)
    assert sidecar.claim() == []
    age(db, 30)
    db.rows("UPDATE queuety_jobs SET available_at = now() - interval '1 s'")
    insert(db)
    assert ids(sidecar.claim()) == [job_id]


def test_a_paused_queue_gives_nothing_until_it_resumes(db, sidecar):
    job_id = insert(db)
    call(db, "pause", "default")
    assert sidecar.claim() == []
    call(db, "resume", "default")
    assert ids(sidecar.claim()) == [job_id]


def test_settings_come_from_the_dispatch_then_the_handler_then_the_worker(db, sidecar):
    asked = insert(db, "tuned", max_attempts=7, options={"stale_timeout": 5})
    from_handler, from_worker = insert(db, "tuned"), insert(db, "plain")
    handlers = {"tuned": {"max_attempts": 4, "stale_timeout": 50}, "plain": {}}
    sidecar.claim(3, handlers=handlers, stale_timeout=90)
    rows = [db.job(job_id) for job_id in (asked, from_handler, from_worker)]
    assert [(row.max_attempts, row.stale_timeout) for row in rows] == [(7, 5), (4, 50), (3, 90)]


def test_a_retry_takes_the_settings_of_the_code_that_is_now_deployed(db, sidecar):
    job_id = insert(db)
    sidecar.fail(sidecar.claim(stale_timeout=5)[0], "handoff")
    sidecar.claim(stale_timeout=60, max_attempts=9)
    assert (db.job(job_id).stale_timeout, db.job(job_id).max_attempts) == (60, 9)


def test_locked_jobs_are_passed_over(db, sidecar):
    jobs = [insert(db) for _ in range(40)]
    with db.connect() as rival:
        rival.execute("SELECT FROM queuety_jobs WHERE id <= %s FOR UPDATE", [jobs[35]])
        assert ids(sidecar.claim(2)) == jobs[36:38]


@pytest.mark.parametrize("handlers", ["a", "abc"])
def test_a_claim_fills_its_slots_in_order_whatever_rivals_hold(db, sidecar, handlers):
    random = Random(handlers)
    for _ in range(40):
        db.rows("DELETE FROM queuety_jobs")
        priorities = {}
        for priority in random.choices([-1, 0, 5], k=random.randrange(30)):
            priorities[insert(db, random.choice(handlers), priority=priority)] = priority
        held = random.sample(list(priorities), random.choice([0, len(priorities) // 2]))
        free = sorted(priorities.keys() - held, key=lambda job: (-priorities[job], job))
        count = random.randrange(1, 12)
        with db.connect() as rival:
            rival.execute("SELECT FROM queuety_jobs WHERE id = ANY (%s) FOR UPDATE", [held])
            taken = ids(sidecar.claim(count, handlers={name: {} for name in handlers}))

        assert sorted(map(priorities.get, taken)) == sorted(map(priorities.get, free[:count]))
        assert held or set(taken) == set(free[:count])


def test_rivals_never_share_a_job(db):
    db.rows("INSERT INTO queuety_jobs (handler) SELECT 'h' || n % 3 FROM generate_series(1, 600) n")

    def drain(_):
        own = Database(db.dsn)
        sidecar, taken = Sidecar(own), []
        while batch := sidecar.claim(7):
            assert len(batch) <= 7
            taken += ids(batch)
        own.close()
        return taken

    with ThreadPoolExecutor(4) as pool:
        taken = [job_id for share in pool.map(drain, range(4)) for job_id in share]
    assert sorted(taken) == db.column("SELECT id FROM queuety_jobs ORDER BY id")


def test_a_pod_takes_one_suspect_at_a_time(db, sidecar):
    suspects = [insert(db, suspect=True) for _ in range(3)]
    innocent = insert(db)
    assert sorted(ids(sidecar.claim(4))) == [suspects[0], innocent]
    assert sidecar.claim(4, suspect_allowed=False) == []


def test_rivals_are_told_of_the_suspects_that_a_claim_locked_and_left(db, sidecar):
    for _ in range(3):
        insert(db, suspect=True)
    with db.connect(autocommit=True) as rival:
        rival.execute("LISTEN queuety_work")
        assert len(sidecar.claim(3)) == 1
        assert [note.payload for note in rival.notifies(timeout=10, stop_after=1)] == ["default"]


def test_a_claim_of_large_payloads_is_bounded(db, sidecar):
    for _ in range(5):
        insert(db, payload={"text": "x" * (6 << 20)})
    assert [len(sidecar.claim(5)) for _ in range(3)] == [3, 2, 0]


def test_a_waiter_that_locks_a_pending_job_wakes_the_claims_that_passed_over_it(db):
    job_id = insert(db)
    with db.connect(autocommit=True) as sidecar:
        sidecar.execute("LISTEN queuety_later")
        call(db, "watch", [{"id": job_id}])
        assert [note.payload for note in sidecar.notifies(timeout=10, stop_after=1)] == ["default"]
