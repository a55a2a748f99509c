"""The first thing that a user does: the README's commands, on examples/worker.

Its `helm install` is what installs the release for all these tests.
"""

import subprocess

from tests.cluster.fixtures import REPO
from tests.test_pods import readme


def test_the_images_are_built_as_the_readme_says():
    script = REPO / "tests/cluster/build-images"
    built = subprocess.run([script, "echo", "docker build"], capture_output=True, text=True).stderr

    assert set(readme.BUILD.splitlines()) < set(built.splitlines())
    assert readme.NOT_RUN == []


def test_the_example_resumes_from_its_last_beat_when_its_pod_is_killed(site):
    readme.run(readme.DECLARE, site.kube, DATABASE_URL=site.database.pod_dsn)
    output = readme.run(readme.TRY_OUT, site.kube, DATABASE_URL=site.database.dsn)

    (job,) = site.jobs.query("TABLE queuety_jobs")
    (event,) = site.jobs.events(job["id"])
    assert job["result"]["primes"] == 16_252_325
    assert job["result"]["resumed_at"] == event["heartbeat_data"]["checked"] > 0
    assert job["attempts"] == 1
    assert event["cause"] in output
