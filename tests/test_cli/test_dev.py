"""`queuety dev`."""

import re
import shlex
import signal

import psutil

from queuety import Queuety
from tests.support.processes import JOBS, queuety
from tests.test_dashboard.client import Client, printed_link


def start(site, data, *flags):
    dev = site.start("dev", JOBS, "--data", data, *flags)
    dev.says("export QUEUETY_DATABASE_URL=", 60)
    return dev, shlex.split(re.search("QUEUETY_DATABASE_URL=(.*)", dev.output)[1])[0]


def interrupt(dev):
    family = dev.family()
    dev.signal(signal.SIGINT)
    assert dev.wait() == 0
    assert psutil.wait_procs(family, timeout=10)[1] == []


def test_it_runs_jobs_serves_the_dashboard_and_keeps_its_data(site, tmp_path):
    data = tmp_path / "data"
    dev, dsn = start(site, data)
    assert queuety("dispatch", "echo", '{"n": 7}', "-w", database_url=dsn).stdout == '1\n{"n": 7}\n'

    link, url = printed_link(dev)
    token = link.partition("#token=")[2]
    assert Client(url).ask("/jobs/1", {}).status == 401
    assert "completed" in Client(url).page("/jobs/1", {"Authorization": f"Bearer {token}"})

    second = queuety("dev", JOBS, "--data", data)
    assert second.returncode == 1
    assert f"another `queuety dev` is using {data}" in second.stderr
    interrupt(dev)

    dev, same_dsn = start(site, data, "--no-dashboard")
    app = Queuety(dsn)
    assert (same_dsn, app.job(1).result) == (dsn, {"n": 7})
    assert app.wait(app.dispatch("echo"), 20).status == "completed"
    app.close()
    interrupt(dev)
    assert "Dashboard" not in dev.output
