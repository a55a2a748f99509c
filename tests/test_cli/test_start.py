"""Help, exit codes, and what a start has to load."""

import re
import subprocess
import sys

import pytest

from queuety.cli import main
from tests.support.processes import environment, queuety

HEAVY = {"psycopg", "rich", "aiohttp", "jinja2", "kopf", "kubernetes", "asyncio", "uvloop"}


def loaded_by(*arguments, **settings):
    probe = (
        "import sys; from queuety.cli import main\n"
        "main(sys.argv[1:], standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", probe, *arguments],
        env=environment(**settings),
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout, set(done.stderr.split())


def test_the_help_lists_every_command_and_loads_nothing_heavy():
    printed, modules = loaded_by("--help")
    assert re.findall(r"^  ([a-z]+)  +[A-Z]", printed, re.MULTILINE) == main.list_commands(None)
    assert not modules & HEAVY


@pytest.mark.parametrize("command", ["sidecar", "work"])
def test_the_runtime_loads_no_other_command(command):
    _, modules = loaded_by(command, "--help")
    ours = {name for name in modules if name.startswith(("queuety.cli.", "queuety.display"))}
    assert ours == {"queuety.cli.runtime", "queuety.cli.parameters", "queuety.cli.settings"}


def test_a_beat_loads_nothing_heavy():
    assert not loaded_by("beat", attempt="none")[1] & HEAVY


def test_a_read_loads_only_the_driver_and_rich(db):
    assert loaded_by("status", database_url=db.dsn)[1] & HEAVY == {"psycopg", "asyncio", "rich"}


def test_a_misspelt_command_gets_a_suggestion():
    done = queuety("stauts")
    assert done.returncode == 2
    assert "did you mean 'status'?" in done.stderr


def test_a_missing_or_unreachable_database_is_one_line_without_the_password(tmp_path):
    missing = queuety("status")
    assert missing.returncode == 1
    assert missing.stderr.startswith("Error: QUEUETY_DATABASE_URL is not set")

    away = queuety("jobs", database_url=f"postgresql://me:hunter2@/db?host={tmp_path}")
    assert away.returncode == 1
    assert away.stderr.startswith("Error: cannot connect to PostgreSQL")
    assert "hunter2" not in away.stderr


def test_a_database_with_no_schema_points_to_migrate(postgres):
    done = queuety("status", database_url=postgres.dsn())
    assert done.returncode == 1
    assert "run `queuety migrate`" in done.stderr
