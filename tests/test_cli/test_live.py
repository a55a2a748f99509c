"""`watch` and `follow`."""

import contextlib
import json
import re
import signal

import pytest

from tests.support.proxy import Proxy
from tests.support.store import Sidecar, age
from tests.support.waiting import until
from tests.test_cli.terminal import on_terminal, without_styles

HANDLERS = "tests.test_cli.handlers:app"


def test_watch_redraws_a_bar_until_the_job_ends(app, db, site, gate):
    site.worker(HANDLERS)
    job_id = app.dispatch("paced", {"gate": str(gate)})
    frame = re.compile(r"[━─]{16} (\d+)/999 +([\d.]+)/s +\d+[ms]")
    rates = {}

    def end_after_three_readings(received):
        rates.update(frame.findall(without_styles(received)))
        if len(rates) >= 3:
            gate.touch()

    code, received = on_terminal(
        "watch", job_id, "--interval=200ms", on_output=end_after_three_readings, database_url=db.dsn
    )
    assert float(rates.popitem()[1]) == pytest.approx(10, rel=0.4)
    assert "\x1b[2K" in received  # it erases the last frame
    assert (code, "completed" in received) == (0, True)


def test_watch_reads_each_kind_of_progress_and_leaves_out_earlier_attempts(app, db, cli):
    app.dispatch_many("h", [{}] * 4)
    app.dispatch("other")
    sidecar = Sidecar(db)
    (first_try,) = sidecar.claim()
    sidecar.beat(first_try, {"processed": 500, "total": 1000})
    sidecar.fail(first_try, "handoff")
    items, percent, stream, odd, _ = sorted(sidecar.claim(5), key=lambda job: job["id"])
    age(db, 100)
    sidecar.beat(items, {"processed": 700, "total": 1000})
    sidecar.beat(percent, {"percent": 25})
    sidecar.append(stream, 0, ["x"] * 300)
    sidecar.beat(odd, {"processed": "some", "total": 0})

    gauges = {job["id"]: job["gauge"] for job in cli.json("watch", "--once", "--handler=h")}
    assert gauges.pop(odd["id"]) is None
    assert [(g["unit"], g["rate"], g["seconds_left"]) for _, g in sorted(gauges.items())] == [
        ("items", pytest.approx(2, rel=0.05), pytest.approx(150, rel=0.05)),
        ("percent", pytest.approx(0.25, rel=0.05), pytest.approx(300, rel=0.05)),
        ("chunks", pytest.approx(3, rel=0.05), None),
    ]
    late = cli("watch", "--once").stdout.splitlines()
    assert re.search(r"━{11}─{5} 700/1,000 +[\d.]+/s +2m \d+s +[\d.]+s/10m +1/3 +pod-1", late[1])


def test_watch_follows_a_workflow_through_an_outage(app, db, site):
    flow = app.workflow("w").then("first").then("second").dispatch()
    with contextlib.closing(Proxy.to_database(db.dsn)) as proxy:
        watch = site.start("watch", flow, "--interval=0.1", database_url=proxy.dsn)
        watch.says("first")
        proxy.refuse()
        watch.says("trying again")
        sidecar = Sidecar(db)
        sidecar.complete(sidecar.claim()[0])
        proxy.restore()
        watch.says("second")
        app.cancel(flow)
        assert watch.wait() == 3


def test_ctrl_c_ends_a_watch_quietly(db, site):
    # Under a shell's `&` we ignore SIGINT, and the command would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    watch = site.start("watch", database_url=db.dsn)
    signal.signal(signal.SIGINT, inherited)
    watch.says("No job is running.")
    watch.signal(signal.SIGINT)
    assert watch.wait() == 0
    assert set(watch.output.splitlines()) == {"No job is running."}


def test_follow_prints_live_and_never_splices_two_answers(app, db, site):
    job_id = app.dispatch("h")
    sidecar = Sidecar(db)
    (job,) = sidecar.claim()
    sidecar.append(job, 0, ["Once ", "upon"])
    plain, raw, lines = (
        site.start("follow", job_id, *flag, database_url=db.dsn)
        for flag in ([], ["--raw"], ["--json"])
    )
    until(lambda: plain.output == raw.output == "Once upon" and "upon" in lines.output)

    sidecar.fail(job, "handoff")
    (job,) = sidecar.claim()
    sidecar.append(job, 0, ["Twice"], restart=True)
    sidecar.complete(job)

    assert (plain.wait(), raw.wait(), lines.wait()) == (0, 1, 0)
    assert plain.output == "Once upon\nThe stream starts over; disregard the text above.\nTwice\n"
    assert "started over" in raw.output and "Twice" not in raw.output
    kinds = [json.loads(line)["kind"] for line in lines.output.splitlines()]
    assert kinds == ["chunk", "chunk", "reset", "chunk", "job"]


def test_follow_says_why_a_job_did_not_complete(app, cli):
    job_id = app.dispatch("h")
    app.cancel(job_id)
    assert cli("follow", job_id, code=3).stderr == "Job 1 is cancelled: cancelled by a user\n"
    assert "there is no job" in cli("follow", 99, code=1).stderr
