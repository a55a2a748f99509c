import pytest

from tests.support.store import Sidecar


@pytest.fixture
def sidecar(db):
    return Sidecar(db)
