import pytest

from tests.support.processes import queuety
from tests.support.store import Sidecar, age, insert, sweep


@pytest.fixture
def job(db, sidecar):
    insert(db)
    job = sidecar.claim(stale_timeout=60)[0]
    age(db, 0)
    db.rows("UPDATE queuety_pulse SET resumed_at = '-infinity'")
    return job


def causes(outcome):
    return [job["cause"] for job in outcome["requeued"]]


def verdict(db, verdict, cluster="here", **fields):
    (silent,) = sweep(db, "here")["silent"]
    evidence = {"sidecar": silent["id"], "seen_at": silent["seen_at"], "verdict": verdict}
    return [{"charged": False, "detail": "seen by the operator", **evidence, **fields}]


def test_a_job_is_stale_after_its_own_timeout_and_not_before(db, sidecar, job):
    sidecar.write("inspections", job, stack="in wait()", bystander=False)
    age(db, 58)
    sidecar.report()
    assert causes(sweep(db)) == []
    age(db, 3)
    sidecar.report()
    assert causes(sweep(db)) == ["stale"]
    assert (db.job(job["id"]).status, db.job(job["id"]).attempts) == ("pending", 1)
    assert db.events(job["id"])[0].detail == "no heartbeat for 60 s\nin wait()"


def test_silence_counts_only_up_to_the_last_report_of_a_sidecar_that_may_be_restarting(
    db, sidecar, job
):
    age(db, 58)
    sidecar.report()
    age(db, 5)
    assert causes(sweep(db)) == []
    age(db, 5)
    assert causes(sweep(db)) == ["stale"]


def test_a_beat_that_a_lock_delays_still_counts(db, sidecar, job):
    age(db, 61)
    with db.connect() as user:
        user.execute("SELECT FROM queuety_jobs FOR UPDATE")
        sidecar.report(beats=[{"id": job["id"], "lease": job["lease"]}])
    assert causes(sweep(db)) == []


def test_a_silent_sidecar_loses_its_jobs_uncharged_after_30_s(db, job):
    age(db, 28)
    assert causes(sweep(db)) == []
    age(db, 3)
    assert causes(sweep(db)) == ["pod_lost"]
    assert db.job(job["id"]).attempts == 0


def test_an_operators_vouching_holds_for_every_sweeper_until_it_expires(db, job):
    age(db, 25)
    sweep(db, "here", verdict(db, "alive"))
    age(db, 10)
    assert causes(sweep(db)) == []
    age(db, 6)
    assert causes(sweep(db)) == ["pod_lost"]


@pytest.mark.parametrize(("cause", "charged"), [("pod_lost", True), ("node_lost", False)])
def test_an_operators_evidence_requeues_at_once(db, job, cause, charged):
    age(db, 4)
    assert causes(sweep(db, "here", verdict(db, cause, charged=charged))) == [cause]
    assert db.job(job["id"]).attempts == charged


def test_evidence_is_void_from_another_cluster_or_after_a_report(db, sidecar, job):
    age(db, 4)
    evidence = verdict(db, "pod_lost")
    elsewhere = sweep(db, "there", evidence)
    assert (causes(elsewhere), elsewhere["silent"]) == ([], [])
    sidecar.report()
    assert causes(sweep(db, "here", evidence)) == []


def test_after_an_outage_sidecars_get_15_s(db, job):
    age(db, 100, outage=True)
    db.rows("UPDATE queuety_pulse SET touched_at = now() - interval '100 s'")
    outcome = sweep(db)
    assert (causes(outcome), outcome["excused"]) == ([], True)
    age(db, 13)
    assert causes(sweep(db)) == []
    age(db, 3)
    assert causes(sweep(db)) == ["pod_lost"]


def test_the_grace_does_not_cover_jobs_claimed_after_the_outage(db):
    sidecar = Sidecar(db)  # the first report ever follows a gap
    insert(db)
    sidecar.claim(stale_timeout=2)
    age(db, 3)
    sidecar.report()
    assert causes(sweep(db)) == ["stale"]


def test_sidecars_sweep_only_when_no_operator_does(db, sidecar):
    sweep(db, "here")
    age(db, 1)
    assert not sidecar.report()["sweep_due"]
    age(db, 3)
    assert sidecar.report()["sweep_due"]


def test_recover_sits_out_the_grace_and_then_requeues(db, job):
    age(db, 100)
    db.rows("UPDATE queuety_pulse SET resumed_at = now() - interval '9 s'")
    resumed_at = db.value("SELECT resumed_at FROM queuety_pulse")
    assert "Recovered 1 job" in queuety("recover", database_url=db.dsn).stdout
    assert (db.events(job["id"])[0].ended_at - resumed_at).total_seconds() >= 15


@pytest.mark.parametrize(
    ("cause", "since_outage", "requeued"),
    [("node_lost", 0, []), ("node_lost", 5, ["node_lost"]), ("pod_lost", 5, [])],
)
def test_only_a_lost_node_gets_a_shorter_grace(db, job, cause, since_outage, requeued):
    age(db, 10)
    db.rows(
        "UPDATE queuety_pulse SET touched_at = now(),"
        f" resumed_at = now() - interval '{since_outage} s'"
    )
    assert causes(sweep(db, "here", verdict(db, cause))) == requeued
