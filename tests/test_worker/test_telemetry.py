import json
import os
import signal

from opentelemetry.sdk.trace import TracerProvider
from prometheus_client.parser import text_string_to_metric_families

from tests.support.ports import free_port, http
from tests.support.waiting import until

TRACED = "tests.test_worker.traced:app"


def records(process, **wanted):
    lines = [json.loads(line) for line in process.output.splitlines() if line.startswith("{")]
    return [line for line in lines if wanted.items() <= line.items()]


def test_a_handlers_own_logging_carries_the_job_id(app, site):
    pod = site.pod()
    as_json = pod.worker(TRACED, log_format="json", queues="json")
    as_text = pod.worker(TRACED, queues="text")
    its_own = pod.worker(TRACED, queues="own", own_format="<%(job_id)s> %(message)s")
    text = "\x1b[2J\nforged"
    ids = [app.dispatch("chatty", {"text": text}, queue=queue) for queue in ("json", "text", "own")]
    for job_id in ids:
        app.wait(job_id, 30)

    assert records(as_json, logger="mine", job_id=ids[0], rows=3, message=f"said {text}")
    assert f"INFO mine rows=3 job_id={ids[1]}: said \\x1b[2J\n    forged" in as_text.output
    assert f"<{ids[2]}> said" in its_own.output


def test_every_requeue_logs_its_job_pod_cause_and_evidence(app, db, site, gate):
    pod = site.pod(log_format="json")
    pod.worker()
    hung = app.wait(app.dispatch("hang_once", stale_timeout=1), 30).id
    killed = app.dispatch("gated", {"gate": str(gate)})
    os.kill(db.progress(killed, "pid"), signal.SIGKILL)
    for job_id, cause, evidence in [
        (hung, "stale", "no heartbeat"),
        (killed, "crashed", "SIGKILL"),
    ]:
        wanted = {"job_id": job_id, "pod": pod.name, "cause": cause}
        (record,) = until(lambda wanted=wanted: records(pod.sidecar, **wanted))
        assert evidence in record["message"]


def test_a_trace_goes_on_from_the_dispatch_to_each_attempt_and_step(app, site):
    worker = site.worker(TRACED)
    with TracerProvider().get_tracer("test").start_as_current_span("request") as request:
        ids = [
            app.dispatch("fail", {"times": 1}),
            app.workflow("w").then("aecho").then("echo").dispatch(),
        ]
    for job_id in ids:
        app.wait(job_id, 30)

    parent = request.get_span_context()
    spans = records(worker, kind="SpanKind.CONSUMER", parent_id=f"0x{parent.span_id:016x}")
    assert {span["context"]["trace_id"] for span in spans} == {f"0x{parent.trace_id:032x}"}
    assert sorted(
        (span["name"], span["attributes"]["queuety.attempt"], span["status"]["status_code"])
        for span in spans
    ) == [
        ("process aecho", 1, "UNSET"),
        ("process echo", 1, "UNSET"),
        ("process fail", 1, "ERROR"),
        ("process fail", 2, "UNSET"),
    ]


def test_the_sidecars_metrics_show_running_jobs_and_why_attempts_ended(app, db, site, gate):
    port = free_port()
    site.pod(health_port=port).worker(concurrency=3)
    app.wait(app.dispatch("fail", {"times": 2}), 30)
    app.wait(app.dispatch("hang_once", stale_timeout=1), 30)
    db.progress(app.dispatch("agated", {"gate": str(gate)}), "pid")

    def scrape():
        text = http.open(f"http://127.0.0.1:{port}/metrics", timeout=10).read().decode()
        return {
            (sample.name.removeprefix("queuety_sidecar_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    until(lambda: scrape()["oldest_beat_seconds",] > 1)
    metrics = scrape()
    assert {key[1:]: value for key, value in metrics.items() if key[0] == "attempts_total"} == {
        ("fail", "error"): 2,
        ("fail", "completed"): 1,
        ("hang_once", "stale"): 1,
        ("hang_once", "completed"): 1,
    }
    assert (metrics["running_jobs",], metrics["attempt_seconds_count", "fail"]) == (1, 3)
    assert metrics["flush_seconds_count",] > 5
    assert 0 < metrics["last_sweep_seconds",] < 10
