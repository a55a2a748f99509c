"""Runs the demo under progress bars, and checks how it ended."""

import contextlib
import functools
import os
import signal
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from queuety import Job
from queuety.app import Queuety
from queuety.dev import stack
from queuety.dev.demo.jobs import chain
from queuety.store import history
from queuety.store.session import run

STALE_TIMEOUT = 2
DEADLINE = 25
FILES = 120


@dataclass(frozen=True)
class Story:
    title: str
    seconds: float
    causes: list[str]  # of the attempts that must end early
    hang_at: int | None = None
    kill_at: int | None = None


STORIES = (
    Story("outlives the timeout", seconds=4 * STALE_TIMEOUT, causes=[]),
    Story("has its worker killed", seconds=6, causes=["crashed"], kill_at=FILES // 3),
    Story("hangs", seconds=4, causes=["stale"], hang_at=FILES // 2),
)


def show() -> bool:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(highlight=False)
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted(str(file) for file in library.glob("*.py"))[:FILES]
    console.print(f"Three jobs hash {len(files)} files of {library}.", markup=False)
    console.print(f"A job that is silent for {STALE_TIMEOUT} s counts as dead.\n")

    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o711)
        log = cleanup.enter_context((folder / "workers.log").open("wb"))
        dsn = cleanup.enter_context(stack.database(folder / "postgres", folder / "socket"))
        settings = {
            "QUEUETY_QUEUES": "default",
            "QUEUETY_PROCESSES": "2",
            "QUEUETY_CONCURRENCY": "1",
            "QUEUETY_STALE_TIMEOUT": str(STALE_TIMEOUT),
            "QUEUETY_DRAIN_TIMEOUT": "0",
        }
        for pod in ("pod-a", "pod-b"):
            place = settings | {"QUEUETY_POD": pod}
            cleanup.enter_context(stack.worker("queuety.dev.demo.jobs:app", dsn, place, log))
        app = cleanup.enter_context(contextlib.closing(Queuety(dsn)))

        jobs = _watch(console, app, files)
        console.print()
        digest = functools.reduce(chain, files, "")
        verdicts = [_judge(console, dsn, story, job, digest) for story, job in jobs]
        if not all(verdicts):
            console.print((folder / "workers.log").read_text(errors="replace"), markup=False)
    return all(verdicts)


def _watch(console: Console, app: Queuety, files: list[str]) -> list[tuple[Story, Job]]:
    ids = [
        app.dispatch(
            "hash_files",
            {"files": files, "pause": story.seconds / len(files), "hang_at": story.hang_at},
        )
        for story in STORIES
    ]
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn())
    deadline, killed = time.monotonic() + DEADLINE, False
    with Progress(*columns, TextColumn("{task.fields[note]}"), console=console) as bars:
        rows = [bars.add_task(f"One {one.title}", total=len(files), note="") for one in STORIES]
        while True:
            jobs = [(story, app.job(id)) for story, id in zip(STORIES, ids, strict=True)]
            for row, (story, job) in zip(rows, jobs, strict=True):
                progress = job.heartbeat_data or {}
                done = progress.get("processed", 0)
                cause = f" ({job.error_message})" if job.error_message else ""
                bars.update(
                    row, completed=done, note=f"{job.status}, attempt {job.attempts}{cause}"
                )
                if story.kill_at is not None and done >= story.kill_at and not killed:
                    killed = True
                    os.kill(progress["pid"], signal.SIGKILL)
            running = any(job.status in ("pending", "processing") for _, job in jobs)
            if not running or time.monotonic() > deadline:
                return jobs
            time.sleep(0.1)


def _judge(console: Console, dsn: str, story: Story, job: Job, digest: str) -> bool:
    events = run(dsn, lambda session: history.events(session, job.id))
    causes = [event.cause for event in events]
    last_beat = (events[-1].heartbeat_data or {}).get("processed") if events else 0
    good = (
        causes == story.causes
        and job.result == {"digest": digest, "started_at_file": last_beat}
        and bool(last_beat) == bool(causes)
    )
    if not good:
        told = f"{job.status}, with the causes {causes} and the result {job.result}"
    elif events:
        told = f"{causes[0]} on {events[0].pod}, resumed from file {last_beat}, right hash"
    else:
        told = "ran once, right hash"
    console.print("[green]ok[/]    " if good else "[red]WRONG[/] ", end="")
    console.print(f"One {story.title}: {told}.", markup=False)
    return good
