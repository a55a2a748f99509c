import json

import pytest

from tests.support.processes import queuety


class Cli:
    """Runs the real command on the test's database, and checks its exit code."""

    def __init__(self, dsn):
        self._dsn = dsn

    def __call__(self, *arguments, code=0, **settings):
        done = queuety(*arguments, **{"database_url": self._dsn, "input": "", **settings})
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, **settings):
        return json.loads(self(*arguments, "--json", **settings).stdout)


@pytest.fixture
def cli(db):
    return Cli(db.dsn)
