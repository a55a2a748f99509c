"""A job that beats stays where it is, and one that falls silent is taken away on time."""

import time

import pytest

from tests.cluster.fixtures import eventually


def test_each_namespace_is_judged_by_its_own_timeout_in_its_own_database(new_site, release, took):
    sites = {3: new_site(), 6: new_site()}
    for timeout, site in sites.items():
        site.deploy(staleTimeoutSeconds=timeout, concurrency=2)
    beating = {timeout: site.start()[0] for timeout, site in sites.items()}
    silent = {timeout: site.start()[0] for timeout, site in sites.items()}
    for timeout, site in sites.items():
        site.order(silent[timeout], "hang")

    for timeout, site in sites.items():
        before, after = site.jobs.requeue(silent[timeout])
        silence = took(f"last beat to stale, T = {timeout}", after["at"] - before["reserved_at"])
        assert timeout <= silence <= timeout + 2
        site.jobs.assert_resumed(silent[timeout], "stale", charged=1)
        pod = site.jobs.events(silent[timeout])[0]["pod"]
        verdicts = [line for line in release.logs("--tail=-1").splitlines() if pod in line]
        assert any("no heartbeat" in line for line in verdicts), "it was not the operator's sweep"

    sites[6].jobs.advances(beating[6], seconds=24)
    for timeout, site in sites.items():
        site.finish_once(beating[timeout])


def test_a_restart_of_the_sidecar_requeues_nothing(site, machines):
    site.deploy(staleTimeoutSeconds=15)
    job, pod = site.start()

    site.signal_sidecar(pod, "KILL")
    site.jobs.advances(job, seconds=3)
    assert site.pods[pod].container("sidecar")["restartCount"] == 0

    machines.kill(site.pods[pod], "sidecar")
    eventually(lambda: site.pods[pod].container("sidecar")["restartCount"], "a new container")
    site.jobs.advances(job, seconds=16)
    site.finish_once(job)


@pytest.mark.usefixtures("whole_cluster")
def test_a_restart_of_the_operator_requeues_nothing(site, release, machines, took):
    site.deploy(staleTimeoutSeconds=3)
    job, _ = site.start()

    # Frozen, the leader can neither give up the Lease nor come back and keep it.
    leader = release.settle()
    machines.kill(leader, "operator", signal="STOP")
    frozen_at = time.time()
    eventually(lambda: not release.holder().startswith(leader.name), "the other replica to lead")
    assert took("operator takeover", time.time() - frozen_at) <= 15
    machines.kill(leader, "operator", signal="CONT")

    release.kube.kubectl("delete", "pods", "--all", "--force", "--grace-period=0")
    release.settle()
    site.jobs.advances(job, seconds=6)
    site.finish_once(job)
