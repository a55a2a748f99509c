import json
from datetime import UTC, datetime

import pytest

LINES = '{"name": "Zoë\u2028"}\n\n{"name": "王", "n": 123456789012345678901}\n'
PAYLOADS = [{"name": "Zoë\u2028"}, {"name": "王", "n": 123456789012345678901}]


def payloads(db):
    return db.column("SELECT payload FROM queuety_jobs ORDER BY id")


def test_it_prints_the_id_and_stores_the_options(db, cli):
    options = (
        "--queue=images --priority=-2 --run-at=2040-01-31T10:00+01:00 --max-attempts=7 "
        "--backoff=1.5 --stale-timeout=2m --timeout=1h30m --unique-key=k"
    )
    assert cli("dispatch", "resize", '{"n": 1}', *options.split()).stdout == "1\n"
    job = db.job(1)
    assert (job.handler, job.payload, job.queue) == ("resize", {"n": 1}, "images")
    assert (job.priority, job.max_attempts) == (-2, 7)
    assert job.available_at == datetime(2040, 1, 31, 9, tzinfo=UTC)
    assert job.options == {"backoff": 1.5, "stale_timeout": 120, "timeout": 5400}
    assert cli.json("dispatch", "resize", "{}", "--unique-key=k") == 1


def test_wait_prints_the_result_and_its_exit_code_tells_the_outcome(site, cli):
    site.worker()
    assert cli("dispatch", "echo", '{"n": 1}', "--wait").stdout == '1\n{"n": 1}\n'

    lines = '{"times": 0}\n{}\n'
    mixed = cli("dispatch", "fail", "-", "-w", "--max-attempts=1", "--json", input=lines, code=3)
    assert [job["status"] for job in json.loads(mixed.stdout)] == ["completed", "buried"]
    assert "Job 3 is buried: RuntimeError: boom" in mixed.stderr

    late = cli("dispatch", "echo", "{}", "--delay=1h", "--wait-timeout=0.1", code=4)
    assert late.stdout == "4\n"
    assert "job 4 is still pending" in late.stderr


def test_a_worker_container_dispatches_through_its_sidecar(db, site, cli):
    cli("dispatch", "echo", "{}", database_url=None, socket=site.pod().socket)
    assert db.job(1).handler == "echo"


@pytest.mark.parametrize(
    ("saved", "flags"),
    [
        (LINES.replace("\n", "\r\n").rstrip().encode("utf-8-sig"), []),
        (LINES.encode("utf-8-sig"), ["--encoding=utf-8"]),
        (LINES.replace("\n", "\r\n").encode("utf-16"), ["--encoding=utf-16"]),
    ],
    ids=["notepad", "notepad, named", "powershell"],
)
def test_a_file_as_windows_saves_it(db, cli, tmp_path, saved, flags):
    (tmp_path / "jobs").write_bytes(saved)
    assert cli("dispatch", "h", "--file", tmp_path / "jobs", *flags).stdout == "1\n2\n"
    assert payloads(db) == PAYLOADS


def test_standard_input(db, cli):
    assert cli.json("dispatch", "h", "-", input="\ufeff" + LINES) == [1, 2]
    assert payloads(db) == PAYLOADS


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (b'{"n": 1,}', "line 4 is not valid JSON: "),
        (b"[1]", "line 4 must be a JSON object, not an array"),
        (b'{"n": NaN}', "line 4: payload['n'] is nan"),
        (b'{"n": "\xe9"}', "--encoding"),
    ],
)
def test_one_bad_line_is_named_and_nothing_is_queued(db, cli, tmp_path, bad, complaint):
    (tmp_path / "jobs").write_bytes(LINES.encode() + bad + b"\n{}\n")
    said = cli("dispatch", "h", "--file", tmp_path / "jobs", code=1).stderr
    assert complaint in said and "Nothing was dispatched" in said
    assert payloads(db) == []


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give one of"),  # lines that are piped in without a - must not be dropped
        (["-", "--unique-key=k"], "--unique-key names one job"),
        (["{}", "--run-at=2040-01-31T10:00"], "a time with its zone"),
    ],
)
def test_a_wrong_command_line_queues_nothing(db, cli, arguments, complaint):
    assert complaint in cli("dispatch", "h", *arguments, input=LINES, code=2).stderr
    assert payloads(db) == []
