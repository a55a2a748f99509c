"""The token, the session, and requests from other sites."""

import re
import subprocess
import sys
import time
from urllib.parse import urlsplit

import psutil
import pytest

from queuety.dashboard.access import Gate, local_path
from queuety.dashboard.server import application
from tests.support.processes import queuety
from tests.support.store import insert
from tests.test_dashboard.client import BEARER, TOKEN, Client, start_dashboard


def session(client):
    """The cookie header of a fresh sign-in, and the proof in its forms."""
    cookie = {"Cookie": client.ask("/sign-in", {}, {"token": TOKEN}).headers["Set-Cookie"]}
    cookie["Cookie"] = cookie["Cookie"].partition(";")[0]
    return cookie, re.search(r'name="proof" value="(\w+)"', client.page("/", cookie))[1]


def test_every_route_but_three_demands_the_token(db, dashboard, client):
    insert(db, "secret_handler")
    name = f"queuety-{urlsplit(dashboard.url).port}"
    now = int(time.time())
    wrong = [
        {},
        {"Authorization": "Bearer "},
        {"Authorization": f"Bearer {TOKEN}x"},
        {"Cookie": f"{name}={Gate('another dashboard')._cookie(str(now + 60))}"},
        {"Cookie": f"{name}={Gate(TOKEN)._cookie(str(now - 1))}"},
    ]
    open_routes = set()
    for route in application(str, TOKEN).router.routes():
        action = "pause" if "queues" in route.resource.canonical else "cancel"
        path = route.resource.canonical.format(id=1, action=action)
        for headers in wrong:
            response = client.ask(path, headers, {} if route.method == "POST" else None)
            assert "secret_handler" not in response.text
            if response.status != 401:
                open_routes.add(path)
    assert open_routes == {"/healthz", "/static"}  # and /sign-in, which asks for it itself
    assert db.job(1).status == "pending"
    assert client.page("/jobs", {"Cookie": f"{name}={Gate(TOKEN)._cookie(str(now + 60))}"})
    assert TOKEN not in dashboard.output


def test_an_action_needs_a_form_from_the_same_site(db, client):
    insert(db)
    cookie, proof = session(client)
    for headers, form in [
        (cookie, {}),
        (cookie, {"proof": "0" * 64}),
        (cookie | {"Sec-Fetch-Site": "same-site"}, {"proof": proof}),
    ]:
        assert client.ask("/jobs/1/cancel", headers, form).status == 403
    assert client.ask("/jobs/1/cancel", cookie).status == 405
    assert db.job(1).status == "pending"

    done = client.ask("/jobs/1/cancel", cookie, {"proof": proof, "back": "/jobs?status=pending"})
    assert (done.status, done.headers["Location"]) == (303, "/jobs?status=pending")
    assert db.job(1).status == "cancelled"
    assert client.ask("/jobs/1/retry", BEARER, {}).status == 303

    signed = client.ask("/sign-in", {"Origin": "https://q.test"}, {"token": TOKEN}).headers
    assert {"HttpOnly", "SameSite=Lax", "Secure"} <= set(signed["Set-Cookie"].split("; "))
    assert TOKEN not in signed["Set-Cookie"]
    assert "frame-ancestors 'none'" in signed["Content-Security-Policy"]


@pytest.mark.parametrize("back", ["//a.test", "/\\a.test", "https://a.test", "/\t/a.test", None])
def test_a_form_never_leads_off_the_site(back):
    assert local_path(back) == "/"


def test_it_listens_on_loopback_and_makes_up_a_token(site):
    dashboard = start_dashboard(site, dashboard_token=None)
    (listener,) = (c for c in psutil.Process(dashboard.pid).net_connections() if not c.raddr)
    assert listener.laddr.ip == "127.0.0.1"
    assert len(dashboard.link.partition("#token=")[2]) >= 32
    assert Client(dashboard.url).ask("/", BEARER).status == 401

    taken = queuety("dashboard", f"--port={listener.laddr.port}", database_url=site.dsn)
    assert (taken.returncode, "see --host and --port" in taken.stderr) == (1, True)


@pytest.mark.parametrize(("host", "token"), [("127.0.0.2", None), ("127.0.0.1", "hunter2")])
def test_another_address_needs_a_token_and_a_short_one_is_refused(db, host, token):
    done = queuety("dashboard", "--host", host, database_url=db.dsn, dashboard_token=token)
    assert done.returncode == 1
    assert "set QUEUETY_DASHBOARD_TOKEN to at least 16 characters" in done.stderr
    assert "hunter2" not in done.stderr


def test_without_its_extra_it_names_the_extra():
    without = "import sys; sys.modules['jinja2'] = None; import queuety.__main__"
    done = subprocess.run(
        [sys.executable, "-c", without, "dashboard"], capture_output=True, text=True
    )
    assert done.stderr == "Error: jinja2 is missing; install Queuety with its `dashboard` extra\n"
