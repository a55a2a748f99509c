"""Runs the examples of the pages about the resource, the chart and production."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from queuety.store import schema
from queuety.store.session import run
from tests.cluster.fixtures import REPO, eventually
from tests.test_operator.harness import Release, wait_for_reason, wait_for_replicas

pytestmark = pytest.mark.apiserver


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (REPO / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture
def shell(kube, tmp_path):
    """Runs a script as a user whose current context is the test's namespace."""
    config = yaml.safe_load(kube.kubectl("config", "view", "--minify", "--flatten"))
    config["contexts"][0]["context"]["namespace"] = kube.namespace
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    own = {"PATH": os.environ["PATH"], "HOME": tmp_path, "KUBECONFIG": tmp_path / "kubeconfig"}

    def run_script(script, **env):
        command = ["bash", "-euc", script]
        done = subprocess.run(command, cwd=REPO, env=own | env, capture_output=True, text=True)
        assert done.returncode == 0, f"{script}\n{done.stderr}"

    return run_script


def test_the_chart_page(cluster, shell, database):
    *steps, uninstall = examples("chart.md", "sh")
    system = cluster.within("queuety")
    try:
        for step in steps:
            shell(step, DATABASE_URL=database.pod_dsn)
        assert cluster.within("reports").items("roles")
        assert system.get("service", "queuety-dashboard")
        shell(uninstall)
        assert not system.items("deployments")
    finally:
        system.helm("uninstall", "queuety", "--ignore-not-found")
        system.kubectl("delete", "secret/dashboard", "--ignore-not-found")
        cluster.kubectl("delete", "namespace/reports", "--ignore-not-found", "--wait=false")


def test_the_resource_page(cluster, kube, shell, new_database, tmp_path):
    release = Release(cluster.within("queuety"), tmp_path, "replicas=0")
    try:
        release.operator()
        new_database(kube, secret="reports-db")
        kube.apply(*map(yaml.safe_load, examples("resource.md", "yaml")))
        for script in examples("resource.md", "sh"):
            shell(script)
        wait_for_replicas(kube, "reports", 3)
        wait_for_reason(kube, "training", "PodsStarting")
        eventually(lambda: len(kube.items("pods")) == 5, "the pods of all three examples")
    finally:
        release.uninstall()


def test_the_cron_job(kube, new_database):
    database = new_database(kube, secret="reports-db")
    run(database.dsn, schema.migrate)
    kube.apply(*map(yaml.safe_load, examples("production.md", "yaml")))
    kube.kubectl("create", "job", "now", "--from=cronjob/nightly-report")
    (pod,) = eventually(lambda: kube.items("pods"), "the Job's pod")

    (container,) = pod["spec"]["containers"]
    env = {container["env"][0]["name"]: database.dsn}
    for _ in range(2):
        subprocess.run([sys.executable, *container["command"][1:]], env=env, check=True)
    assert database.query("SELECT handler FROM queuety_jobs") == [{"handler": "Report"}]
