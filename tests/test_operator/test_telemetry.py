"""Alert rules, by real promtool, and the wording and rate of Events."""

import re
import traceback

import pytest
import yaml

from queuety.store.fleet import Requeue
from queuety_operator.loops.metrics import Metrics
from queuety_operator.plan.requeues import Allowance, notice
from tests.cluster.fixtures import CHART, REPO
from tests.support.waiting import until
from tests.test_operator import promtool
from tests.test_operator.harness import free_port, probe

PAGE = (REPO / "docs" / "telemetry.md").read_text()
ALERTS = CHART / "alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
WORKER = 'namespace="team",worker="reports"'

# For each alert: a series, one value a minute while all is well, and then while it is not.
SCENARIOS = {
    "QueuetyNoLeader": ("queuety_operator_leader", "1x30", "0x30"),
    "QueuetyNotSwept": (f"queuety_operator_last_sweep_seconds{{{WORKER}}}", "1x30", "0+60x30"),
    "QueuetyWorkerNotReady": (f"queuety_operator_worker_ready{{{WORKER}}}", "1x25 0x5", "0x30"),
    "QueuetyBacklogIsOld": (
        f"queuety_operator_backlog_age_seconds{{{WORKER}}}",
        "900x30",
        "1800+60x30",
    ),
    "QueuetyUnclaimableJobs": (
        f"queuety_operator_unclaimable_jobs{{{WORKER}}}",
        "0x25 4x5",
        "4x30",
    ),
    "QueuetyJobsBuried": (f"queuety_operator_buried_jobs{{{WORKER}}}", "7x30", "7x25 8x5"),
    "QueuetyJobsKeepDying": (
        f'queuety_operator_requeues_total{{{WORKER},cause="oom_killed"}}',
        "0x25 1x5",
        "0+1x30",
    ),
    "QueuetySidecarCutOff": (
        'queuety_sidecar_last_report_seconds{namespace="team",pod="a"}',
        "1x30",
        "0+60x30",
    ),
}


@pytest.mark.timeout(600)  # the first run installs promtool
def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    def case(alert, series, values, firing):
        query = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
        expected = {"expr": query, "eval_time": "30m", "exp_samples": [{"value": firing}]}
        inputs = [{"series": series, "values": values}]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [expected]}

    assert SCENARIOS.keys() == {rule["alert"] for rule in RULES}
    cases = [
        case(alert, series, values, firing)
        for alert, (series, *both) in SCENARIOS.items()
        for firing, values in enumerate(both)
    ]
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": cases})
    )
    promtool.run("check", "rules", ALERTS)
    promtool.run("test", "rules", tmp_path / "test.yaml")


def test_the_page_lists_every_metric_and_alert(site):
    port = free_port()
    site.pod(health_port=port)
    exposed = until(lambda: probe(port, "/metrics")[1]) + Metrics().render().decode()
    metrics = set(re.findall(r"^# TYPE (queuety_\w+) (\w+)$", exposed, re.MULTILINE))
    assert set(re.findall(r"^\| `(queuety_\w+)` \| (\w+) ", PAGE, re.MULTILINE)) == metrics

    assert set(re.findall(r"`(Queuety\w+)`", PAGE)) == {rule["alert"] for rule in RULES}
    used = {name for rule in RULES for name in re.findall(r"queuety_\w+", rule["expr"])}
    assert used <= dict(metrics).keys()


def requeue(detail, buried=False):
    return Requeue("lease", 7, "Report", "reports-abc", True, buried, detail[:300], detail[-2000:])


def test_an_event_names_the_job_the_pod_the_cause_and_the_evidence():
    assert notice("stale", requeue("no heartbeat for 5 s\n  File ..."), skipped=2) == (
        "Warning",
        "JobRequeued",
        "job 7 (Report) on pod reports-abc: stale, charged: no heartbeat for 5 s; "
        "2 more with this cause got no Event",
    )
    assert notice("handoff", requeue("drained"), 0).type == "Normal"
    assert notice("handoff", requeue("drained", buried=True), 0)[:2] == ("Warning", "JobBuried")


def test_an_event_names_an_exception_and_keeps_its_text_out():
    try:
        raise ConnectionError("postgresql://app:s3cr3t@db\n  indented\ns3cr3t: again")
    except ConnectionError:
        detail = traceback.format_exc()
    assert notice("error", requeue(detail), 0).message.endswith("raised ConnectionError")
    assert notice("error", requeue("s3cr3t"), 0).message.endswith("the handler failed")


def test_events_come_in_a_burst_and_then_at_a_trickle():
    allowance = Allowance()
    grants = [allowance.spend(7, now) for now in (100, 101, 102, 131, 132, 9999)]
    assert grants == [7, 3, 0, 1, 0, 7]
