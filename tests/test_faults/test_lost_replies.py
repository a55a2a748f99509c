"""A connection breaks between a commit and its reply. Nothing repeats, strands or is charged."""

import contextlib

import pytest

from queuety import Queuety
from queuety.errors import Unavailable
from tests.support.waiting import until
from tests.test_faults.rig import lines, untouched


def test_a_claim_whose_reply_is_lost_is_handed_back_uncharged(app, db, worker, proxy, journal):
    lost = proxy.lose_reply(b'"claim"', reply=b"the-payload")
    worker(proxy.dsn)
    job = app.dispatch("echo", {"journal": str(journal), "tag": "the-payload"}, max_attempts=1)
    assert db.reach(job, "completed").attempts == 1
    assert lost.is_set()
    assert [(event.cause, event.charged) for event in db.events(job)] == [("handoff", False)]
    assert lines(journal) == ["the-payload"]


@pytest.mark.parametrize("write", [b"first-chunk", b"last-chunk", b"the-result"])
def test_a_write_whose_reply_is_lost_counts_once(app, db, worker, proxy, journal, write):
    lost = proxy.lose_reply(write)
    worker(proxy.dsn)
    chunks = ["first-chunk", "second-chunk", "last-chunk"]
    job = app.dispatch("tagged", {"journal": str(journal), "chunks": chunks})
    assert db.reach(job, "completed").attempts == 1
    assert lost.wait(5)
    db.reach(app.dispatch("echo"), "completed")  # the slot is free again
    assert (db.chunks(job), db.causes(job), lines(journal)) == (chunks, [], ["ran"])


def test_a_failure_whose_reply_is_lost_is_charged_once(app, db, worker, proxy):
    lost = proxy.lose_reply(b"after the burst")
    worker(proxy.dsn)
    job = app.dispatch("burst", {"then": "raise"})
    assert db.reach(job, "completed").attempts == 2
    assert lost.is_set()
    assert [event.cause for event in db.events(job) if event.charged] == ["error"]


def test_a_workflow_step_whose_reply_is_lost_queues_one_next_step(app, db, worker, proxy, journal):
    lost = proxy.lose_reply(b"the-result")
    worker(proxy.dsn)
    flow = app.workflow("w").then("step").then("step").then("step")
    assert app.wait(flow.dispatch({"journal": str(journal)}), 20).state["done"] == 3
    assert lost.is_set()
    assert lines(journal) == ["step 1", "step 2", "step 3"]
    assert db.column("SELECT attempts FROM queuety_jobs") == [1, 1, 1]


def test_a_result_survives_a_sidecar_that_dies_before_it_is_stored(
    app, db, worker, proxy, cues, gate, journal
):
    pod = worker(proxy.dsn).pod
    job = app.dispatch("asteady", cues)
    db.progress(job, "pid")
    proxy.refuse()
    gate.touch()
    until(lambda: lines(journal))
    pod.sidecar.says("PostgreSQL")
    pod.crash_sidecar()
    proxy.restore()
    db.reach(job, "completed")
    assert untouched(db)
    assert lines(journal) == ["done"]


def test_a_dispatch_whose_reply_is_lost_raises_and_its_unique_key_finds_it(db, proxy):
    with contextlib.closing(Queuety(proxy.dsn)) as client:
        proxy.lose_reply(b"the-key")
        with pytest.raises(Unavailable):
            client.dispatch("echo", unique_key="the-key")
        assert [client.dispatch("echo", unique_key="the-key")] == db.column(
            "SELECT id FROM queuety_jobs"
        )
