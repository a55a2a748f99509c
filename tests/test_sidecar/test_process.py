import signal
import stat
from pathlib import Path

import pytest

from queuety import Connection
from tests.support.ports import free_port, http
from tests.support.processes import queuety
from tests.support.waiting import throughout, until


def test_probes_answer_with_no_database(site):
    port = free_port()
    pod = site.pod(database_url=f"host={site.folder}", health_port=port)
    pod.sidecar.says("cannot connect to PostgreSQL")
    for path in ("healthz", "readyz"):
        assert http.open(f"http://127.0.0.1:{port}/{path}", timeout=10).status == 200


def test_it_holds_two_connections_however_many_workers_it_has(app, db, site):
    site.pod().worker(processes=2, concurrency=20)
    app.wait(app.dispatch_many("echo", [{}] * 500)[-1], 30)
    ours = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND application_name = 'queuety'"
    )
    app.close()
    until(lambda: db.value(ours, db.name) == 2)


@pytest.mark.parametrize("restart", ["crash", "terminate", "container"])
def test_a_restart_requeues_nothing(app, db, site, gate, journal, restart):
    pod = site.worker(stale_timeout=2).pod
    job_id = app.dispatch("gated", {"gate": str(gate), "journal": str(journal)})
    db.progress(job_id, "pid")
    if restart == "crash":
        pod.crash_sidecar()
    else:
        pod.sidecar.signal(signal.SIGTERM) if restart == "terminate" else pod.sidecar.kill()
        pod.sidecar.wait()
        pod.start_sidecar()
    throughout(4, lambda: not db.causes(job_id))
    gate.touch()
    assert (app.wait(job_id, 20).status, journal.read_text()) == ("completed", "start\n")


def test_drain_stops_claims_and_hands_off_at_the_timeout(app, db, site):
    pod = site.pod(drain_timeout=0.5)
    job_id = app.dispatch("anything")
    with Connection(pod.socket) as conn:
        conn.claim(20)
        assert queuety("drain", socket=pod.socket).returncode == 0
        db.reach(job_id, "pending")
        assert (db.causes(job_id), conn.claim(1.2)) == (["handoff"], None)


def test_outside_a_pod_only_its_user_can_reach_the_socket(site):
    pod = site.pod()
    until(lambda: stat.S_IMODE(Path(pod.socket).stat().st_mode) == 0o600)


def test_a_second_sidecar_on_one_socket_is_refused(db, site):
    pod = site.pod()
    second = queuety("sidecar", socket=pod.socket, database_url=db.dsn)
    assert (second.returncode, second.stderr) == (
        1,
        f"Error: another sidecar already serves {pod.socket}\n",
    )
    assert pod.listening()
