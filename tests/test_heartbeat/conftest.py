import pytest

from queuety import Connection, Heartbeat


@pytest.fixture
def pod(site):
    return site.pod()


@pytest.fixture
def conn(pod):
    with Connection(pod.socket) as connection:
        yield connection


@pytest.fixture
def job(app, conn):
    """A job that this test's thread runs."""
    app.dispatch("anything", {"n": 1})
    claimed = conn.claim(20)
    Heartbeat.init(claimed.id, conn)
    return claimed
