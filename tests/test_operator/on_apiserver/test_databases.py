"""Secrets of every shape, shared databases, and databases that fail."""

from urllib.parse import urlsplit

import pytest

from tests.cluster.fixtures import eventually
from tests.support.proxy import Proxy
from tests.test_operator.harness import (
    connections,
    put_secret,
    wait_for_reason,
    wait_for_replicas,
    wait_for_sweeps,
    worker,
)
from tests.test_operator.scene import dispatch

pytestmark = [pytest.mark.apiserver, pytest.mark.usefixtures("operator")]


def parts(database):
    url = urlsplit(database.dsn)
    address = {"host": url.hostname, "port": str(url.port or 5432), "dbname": url.path[1:]}
    return address | {"user": url.username, "password": url.password}


def test_every_shape_of_secret_in_any_namespace_shares_one_detector(database, new_namespace):
    values, kube = parts(database), new_namespace()
    renamed = {name: f"PG{name.upper()}" for name in values}
    aliases = {"user": "username", "dbname": "database"}
    shapes = {
        "edited": ({"url": f"\ufeff{database.dsn}\r\n"}, {"key": "url"}, {}),
        "cloudnative": ({"uri": database.dsn, "pgpass": "*", **values}, {}, {}),
        "separate": ({aliases.get(k, k): f"{v}\n" for k, v in values.items()}, {}, {}),
        "renamed": ({renamed[k]: v for k, v in values.items()}, {}, {"keys": renamed}),
    }
    for name, (data, ref, more) in shapes.items():
        put_secret(kube, name, data)
        kube.apply(worker(name, {"secretRef": {"name": name, **ref}, **more}, replicas=0))
    other = new_namespace()
    put_secret(other, "db", {"uri": database.dsn})
    other.apply(worker("reports", database.ref, replicas=0))

    for name in shapes:
        wait_for_reason(kube, name, "ScaledToZero")
    wait_for_reason(other, "reports", "ScaledToZero")
    eventually(lambda: "jobs" in other.get("qw", "reports")["status"], "the counts")
    assert len(connections(database)) == 2  # one sweeps and one counts


def test_a_rotated_password_restarts_no_pod(kube, database):
    values = parts(database) | {"user": f"role_{kube.namespace[5:]}", "password": "first"}
    role = values["user"]
    database.query(f"CREATE ROLE {role} LOGIN PASSWORD 'first'")
    database.query(f"GRANT CREATE ON SCHEMA public TO {role}")
    put_secret(kube, "own", values)
    kube.apply(worker("reports", {"secretRef": {"name": "own"}}))
    wait_for_reason(kube, "reports", "PodsStarting")

    database.query(f"ALTER ROLE {role} PASSWORD 'second'")
    database.query(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", role
    )
    wait_for_reason(kube, "reports", "DatabaseUnreachable")
    put_secret(kube, "own", values | {"password": "second"})
    wait_for_reason(kube, "reports", "PodsStarting")
    assert kube.get("deployment", "reports")["metadata"]["generation"] == 1


def test_a_silent_database_holds_its_count_and_delays_no_other(kube, database, new_database):
    flaky = new_database(kube, secret="unused")
    values = parts(flaky)
    with Proxy(values["host"], int(values["port"])) as proxy:
        put_secret(kube, "flaky", values | {"host": "127.0.0.1", "port": str(proxy.port)})
        scaling = {"idleSeconds": 0}
        kube.apply(
            worker("flaky", {"secretRef": {"name": "flaky"}}, autoscaling=scaling),
            worker("sound", database.ref, autoscaling=scaling),
        )
        wait_for_reason(kube, "flaky", "ScaledToZero")
        wait_for_reason(kube, "sound", "ScaledToZero")
        dispatch(flaky, 2)
        wait_for_replicas(kube, "flaky", 2)

        proxy.silence()
        flaky.query("DELETE FROM queuety_jobs")
        dispatch(database)
        wait_for_replicas(kube, "sound", 1, timeout=2)
        wait_for_reason(kube, "flaky", "DatabaseUnreachable")
        wait_for_sweeps(database, 2)
        assert kube.get("deployment", "flaky")["spec"]["replicas"] == 2
        assert "jobs" not in kube.get("qw", "flaky")["status"]

        proxy.restore()
        wait_for_replicas(kube, "flaky", 0)
