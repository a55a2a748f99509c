"""Runs the examples of docs/cli.md and docs/dashboard.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.ports import free_port
from tests.support.processes import ROOT, environment
from tests.test_dashboard.client import TOKEN, printed_link


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def bash(script, cwd, env):
    done = subprocess.run(["bash", "-ec", script], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def _queuety_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def test_the_commands(db, site, tmp_path):
    site.worker("tests.test_cli.handlers:app", concurrency=2)
    printed = bash("".join(blocks("cli.md", "sh")), tmp_path, environment(database_url=db.dsn))
    assert '2\n{"from": 0}\n3\n4\n' in printed
    assert "\nhello\n" in printed
    assert "Cancelled 1 job.\nDeleted 1 job.\n" in printed
    assert printed.endswith("kept for 30d.\n")


def test_the_script_that_beats(app, db, site, tmp_path):
    (tmp_path / "converter.py").write_text(*blocks("cli.md", "python"))
    (tmp_path / "convert.sh").write_text(*blocks("cli.md", "bash"))
    site.worker("converter:app", cwd=tmp_path)
    job = db.reach(app.dispatch("convert"), "completed")
    assert job.heartbeat_data == {"processed": 3, "total": 3}


def test_the_dashboard(app, db, site, tmp_path):
    start, fetch = blocks("dashboard.md", "sh")
    settings = {"database_url": db.dsn, "dashboard_token": TOKEN, "dashboard_port": free_port()}
    _, url = printed_link(site.spawn("dashboard", ["bash", "-c", start], **settings))
    app.dispatch("resize")
    env = environment(**settings) | {"dashboard": url, "no_proxy": "*"}
    assert '"handler":"resize"' in bash(fetch, tmp_path, env)
