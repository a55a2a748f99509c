import functools

import pytest


@pytest.fixture
def work(site):
    return functools.partial(site.worker, "tests.test_streams.steps:app")
