import pytest

from queuety import ConfigurationError, Queuety, QueuetyError
from queuety.store import credentials


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://me:hun%ter2@/db",
        "postgresql://me:x@hunter2@localhost/db",
        "postgresql://me:hunter2/x@localhost/db",
        "postgres//me:hunter2@localhost/db",
        "password=x hunter2",
        "postgresql://me:hunter2@/db?host=/nowhere",
    ],
)
def test_no_error_quotes_the_password(dsn):
    with pytest.raises(QueuetyError) as caught:
        Queuety(dsn).dispatch("h")
    assert "ter2" not in str(caught.value)
    assert caught.value.__cause__ is None


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n\r\n"])
def test_a_secret_reads_the_same_however_it_was_saved(tmp_path, saved):
    for name, value in {"uri": "postgresql://db.example/jobs", "password": " p'w "}.items():
        (tmp_path / name).write_bytes(saved.format(value).encode())
    assert credentials.parse(credentials.from_directory(tmp_path)) == {
        "host": "db.example",
        "dbname": "jobs",
        "password": " p'w ",
    }


def test_an_empty_secret_never_falls_back_to_a_local_server(tmp_path):
    with pytest.raises(ConfigurationError, match="neither a `uri` nor a `host`"):
        credentials.from_directory(tmp_path)
