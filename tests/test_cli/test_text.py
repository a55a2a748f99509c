"""Users' text stays text."""

import re

import pytest

from tests.support.store import Sidecar
from tests.test_cli.terminal import on_terminal, without_styles

ODD = "[red]a[/] :smile: \x1b]0;t\x07\x1b[2J\x9b\rb\u202e"
SPELT_OUT = r"[red]a[/] :smile: \x1b]0;t\x07\x1b[2J\x9b\rb\u202e"


@pytest.fixture
def odd_job(app, db):
    """Everything about it that a user can choose is ODD."""
    job_id = app.dispatch(ODD, {ODD: ODD}, queue=ODD, max_attempts=1, unique_key=ODD)
    sidecar = Sidecar(db, pod=ODD)
    (job,) = sidecar.claim(queues=[ODD])
    sidecar.append(job, 0, [ODD])
    sidecar.beat(job, {ODD: ODD})
    sidecar.write("failures", job, cause="error", message=ODD, detail=f"{ODD}\n{ODD}")
    return job_id


@pytest.mark.parametrize("command", ["status", "jobs", "show 1", "watch 1 --once", "follow 1"])
def test_nothing_reaches_the_terminal_but_our_own_colours(db, odd_job, command):
    _, received = on_terminal(*command.split(), columns=400, database_url=db.dsn)
    screen = without_styles(received)
    assert SPELT_OUT in screen
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", screen)


def test_json_is_safe_to_print_and_still_exact(cli, odd_job):
    assert cli("jobs", "--json").stdout.isascii()
    shown = cli.json("show", odd_job)
    assert (shown["payload"], shown["error_message"]) == ({ODD: ODD}, ODD)


def test_raw_gives_the_exact_chunks(db, site, odd_job):
    follow = site.start("follow", odd_job, "--raw", database_url=db.dsn)
    follow.wait()
    assert follow.log.read_bytes().startswith(ODD.encode())
