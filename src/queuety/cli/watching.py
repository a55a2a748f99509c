"""The loop of `queuety watch`."""

import asyncio
import contextlib
from collections.abc import Sequence
from datetime import datetime

import click
from msgspec.structs import asdict
from rich.live import Live

from queuety.cli import output, shared, views
from queuety.display import text
from queuety.display.progress import Gauge, Meter
from queuety.errors import NotFound, Unavailable
from queuety.store import history, listing
from queuety.store.history import Summary
from queuety.store.session import Session

_ALL = 2**31 - 1

Reading = list[tuple[Summary, Gauge | None]]


class Watch:
    def __init__(self, ids: Sequence[int], wanted: listing.Filter, as_json: bool) -> None:
        self._ids = ids
        self._wanted = wanted
        self._as_json = as_json
        self._meters: dict[tuple[int, datetime | None], Meter] = {}
        self._screen = Live(console=output.console(), auto_refresh=False)

    async def run(self, session: Session, interval: float, once: bool) -> bool:
        """Returns False if a job that was named ended without completing."""
        redraws = output.console().is_terminal and not (once or self._as_json)
        jobs, total = await self._read(session)
        with self._screen if redraws else contextlib.nullcontext():
            while True:
                self._show(self._measure(jobs), total)
                if once or (self._ids and all(job.finish_age is not None for job in jobs)):
                    return not (self._ids and {"buried", "cancelled"} & {j.status for j in jobs})
                jobs, total = await self._read_again(session, interval)

    async def _read_again(self, session: Session, interval: float) -> tuple[list[Summary], int]:
        told = False
        while True:
            await asyncio.sleep(interval)
            try:
                return await self._read(session)
            except Unavailable as error:
                if self._screen.is_started:
                    self._screen.update(output.line(f"{error}; trying again", "red"), refresh=True)
                elif not told:
                    shared.note(f"{error}; trying again")
                told = True

    async def _read(self, session: Session) -> tuple[list[Summary], int]:
        if not self._ids:
            screen = output.console()
            most = screen.height - 3 if screen.is_terminal and not self._as_json else _ALL
            found = await listing.running(session, self._wanted, max(1, most))
            return found.jobs, found.total
        jobs = {job.id: job for job in await history.summaries(session, self._ids)}
        return [jobs.get(id) or await _current_step(session, id) for id in self._ids], 0

    def _measure(self, jobs: list[Summary]) -> Reading:
        attempts = [(job.id, job.started_at) for job in jobs]
        self._meters = {attempt: self._meters.get(attempt) or Meter() for attempt in attempts}
        return [(job, self._meters[job.id, job.started_at].read(job)) for job in jobs]

    def _show(self, reading: Reading, total: int) -> None:
        if self._as_json:
            click.echo(text.as_json([asdict(job) | {"gauge": gauge} for job, gauge in reading]))
            return
        frame = views.bars(reading) if reading else output.line("No job is running.")
        if total > len(reading):
            frame.append(f"\nand {total - len(reading):,} more", "dim")
        if self._screen.is_started:
            self._screen.update(frame, refresh=True)
        else:
            output.say(frame)


async def _current_step(session: Session, id: int) -> Summary:
    while flow := await listing.workflow(session, id, whole=False):
        steps = await history.summaries(session, flow.job_ids[-1:])
        if not steps:
            raise NotFound(f"the current step of workflow {id} was deleted")
        if steps[0].status != "completed" or flow.status != "running":  # else it has just moved on
            return steps[0]
    raise NotFound(f"there is no job or workflow {id}")
