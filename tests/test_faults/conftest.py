import contextlib
from functools import partial

import pytest

from tests.support.proxy import Proxy
from tests.test_faults.handlers import APP
from tests.test_faults.rig import Sweeper, start_worker


@pytest.fixture
def worker(site):
    """Starts a worker with the fault handlers, in a pod of its own."""
    return partial(start_worker, site, APP)


@pytest.fixture
def proxy(db):
    with Proxy.to_database(db.dsn) as between:
        yield between


@pytest.fixture
def sweeper(db):
    with contextlib.closing(Sweeper(db.dsn)) as running:
        yield running


@pytest.fixture
def cues(gate, journal):
    """The payload that ties a handler to the test's gate and journal."""
    return {"gate": str(gate), "journal": str(journal)}
