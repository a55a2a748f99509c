"""The first thing that a user does, with the files of examples/worker as they are."""

from tests.cluster.fixtures import REPO, eventually


def test_the_example_resumes_from_its_last_beat_when_its_pod_is_killed(new_site):
    site = new_site(secret="primes-db")
    site.kube.kubectl("apply", "-f", REPO / "examples/worker/worker.yaml")
    site.kube.kubectl("wait", "--for=condition=Ready", "queuetyworker/primes", "--timeout=60s")
    (pod,) = site.ready(1)

    job = site.jobs.insert("CountPrimes", {"below": 300_000_000})
    seen = eventually(lambda: site.jobs.progress(job), "the first beat")
    site.delete(pod.name, "--force", "--grace-period=0")

    row = site.jobs.wait(job, timeout=120)
    (event,) = site.jobs.events(job)
    assert row["result"]["primes"] == 16_252_325
    assert row["result"]["resumed_at"] == event["heartbeat_data"]["checked"] >= seen["checked"] > 0
    assert row["attempts"] == 1
