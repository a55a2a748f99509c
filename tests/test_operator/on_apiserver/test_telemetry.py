"""Metrics, Events about jobs, and the chart's objects for Prometheus."""

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.fixtures import CHART, eventually
from tests.test_operator.harness import events_of, probe, wait_for_sweeps
from tests.test_operator.scene import dispatch

pytestmark = pytest.mark.apiserver


@pytest.fixture(autouse=True)
def _stop_operators(release):
    yield
    release.stop_operators()


def scrape(operator, namespace):
    return {
        (sample.name.removeprefix("queuety_operator_"), sample.labels.get("cause")): sample.value
        for family in text_string_to_metric_families(probe(operator.port, "/metrics")[1])
        for sample in family.samples
        if sample.labels.get("namespace", namespace) == namespace
    }


def test_requeues_become_counters_and_a_bounded_number_of_events(
    release, kube, database, start_pods
):
    operator = release.operator()
    (pod,) = start_pods()
    dispatch(database, 26)
    pod.claim(26)
    pod.crash()
    pod.vanish()
    pod.fall_silent(seconds_ago=4)

    def about_jobs():
        return [e["message"] for e in events_of(kube, "reports") if e["reason"] == "JobRequeued"]

    def counted(operator):
        metrics = scrape(operator, kube.namespace)
        done = (
            metrics.get(("requeues_total", "pod_lost")) == 25 == metrics["backlog_jobs", None] - 1
        )
        return done and len(about_jobs()) >= 11 and metrics

    metrics = eventually(lambda: counted(operator), "the requeues in the metrics")
    assert (metrics["requeues_total", "crashed"], metrics["requeues_total", "stale"]) == (1, 0)
    assert (metrics["leader", None], metrics["running_jobs", None]) == (1, 0)
    assert metrics["backlog_age_seconds", None] > 0
    assert metrics["last_sweep_seconds", None] < 5
    messages = about_jobs()
    assert len(messages) == 11
    assert sum(f"on pod {pod.name}: crashed, charged: killed" in each for each in messages) == 1
    assert sum(f"pod_lost, uncharged: pod {pod.name} is gone" in each for each in messages) == 10

    # A successor looks back over the gap, and repeats no Event.
    operator.stop()
    database.query("UPDATE queuety_job_events SET ended_at = now()")
    successor = release.operator()
    eventually(lambda: successor.log.count("JobRequeued") == 11, "the successor to look back")
    wait_for_sweeps(database, 1)
    assert sorted(about_jobs()) == sorted(messages)


def test_the_monitors_select_our_pods_and_name_their_ports(release, kube, start_pods):
    values = "--set=monitoring.podMonitors=true,monitoring.alerts=true,monitoring.labels.team=a"
    rendered = yaml.safe_load_all(kube.helm("template", "queuety", CHART, values))
    found = {(each["kind"], each["metadata"]["name"]): each for each in rendered}
    rule = found["PrometheusRule", "queuety"]
    assert rule["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())
    assert rule["metadata"]["labels"]["team"] == "a"

    template = found["Deployment", "queuety-operator"]["spec"]["template"]
    monitor = found["PodMonitor", "queuety-operator"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    (port,) = template["spec"]["containers"][0]["ports"]
    assert monitor["podMetricsEndpoints"][0]["port"] == port["name"]

    release.operator()
    start_pods()
    monitor = found["PodMonitor", "queuety-sidecars"]["spec"]
    (pod,) = kube.items("pods", "-l", monitor["selector"]["matchExpressions"][0]["key"])
    (port,) = pod["spec"]["initContainers"][0]["ports"]
    assert monitor["podMetricsEndpoints"][0]["port"] == port["name"]
