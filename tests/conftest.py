import contextlib
import os

import pytest

from queuety import Heartbeat, Queuety
from tests.support import database
from tests.support.processes import Site

# No test may reach a database or a socket that it did not set up.
for name in list(os.environ):
    if name.startswith(("PG", "QUEUETY_")) and not name.startswith("QUEUETY_TEST_"):
        del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    """The shared server. A test that stops one starts its own with `database.server()`."""
    with database.server(fsync="off") as server:
        yield server


@pytest.fixture
def db(postgres):
    with database.database(postgres) as clone:
        yield clone


@pytest.fixture
def app(db):
    """A client, with no handlers."""
    with contextlib.closing(Queuety(db.dsn)) as client:
        yield client


@pytest.fixture
def site(db):
    with contextlib.closing(Site(db.dsn)) as processes:
        yield processes


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


@pytest.fixture
def journal(tmp_path):
    (tmp_path / "journal").touch()
    return tmp_path / "journal"


@pytest.fixture(autouse=True)
def _no_context_leaks():
    yield
    Heartbeat.clear()
