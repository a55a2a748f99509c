"""Runs the pages' examples. A block that starts with `# jobs.py` goes into the worker's module; the
other Python blocks are a program that uses it."""

import json
import re
import socket
import subprocess
import sys
from typing import get_args

import pytest

from queuety import protocol
from tests.support.processes import ROOT, environment

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "# jobs.py" in page.read_text()], ids=lambda page: page.name
)
def test_the_python_and_sql_examples_run(db, site, tmp_path, page):
    module = [block for block in blocks(page, "python") if block.startswith("# jobs.py")]
    program = [block for block in blocks(page, "python") if block not in module]
    (tmp_path / "jobs.py").write_text("\n".join(module))
    worker = site.worker("jobs:app", cwd=tmp_path)

    done = subprocess.run(
        [sys.executable, "-c", "\n".join(["from jobs import *", *program])],
        env=environment(database_url=db.dsn, socket=worker.pod.socket),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    assert db.count("completed") > 0
    for statement in blocks(page, "sql"):
        db.reach(db.value(statement), "completed")


def test_the_protocols_transcript_is_what_the_sidecar_says(app, db, site):
    (transcript,) = blocks(ROOT / "docs/protocol.md", "text")
    app.dispatch("double", {"n": 21}, queue="mine")
    lease = "LEASE"
    with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rw") as wire:
        sock.settimeout(20)
        sock.connect(site.pod().socket)
        for line in transcript.splitlines():
            if line.startswith(">"):
                print(line[2:].replace("LEASE", lease), file=wire, flush=True)
            else:
                frame = json.loads(wire.readline())
                lease = frame.get("lease", lease)
                assert frame == json.loads(line[2:].replace("LEASE", lease))
    assert db.job(1).result == {"n": 42}


def test_the_protocol_page_lists_every_frame_and_field():
    rows = (ROOT / "docs/protocol.md").read_text().splitlines()
    for frame in get_args(protocol.ToSidecar | protocol.FromSidecar):
        cells = [row.split("|") for row in rows if row.startswith("| `")]
        (fields,) = [cell[2] for cell in cells if f"`{frame.__struct_config__.tag}`" in cell[1]]
        assert set(re.findall(r"`(\w+)`", fields)) == set(frame.__struct_fields__), frame


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in slugs, f"{path}#{anchor}"
