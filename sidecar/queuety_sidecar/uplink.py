"""The loop that carries the pod's writes to PostgreSQL and brings back jobs."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from time import monotonic

from queuety.errors import InvalidValue, QueuetyError, SchemaError, StoreError
from queuety.store import exchange as x
from queuety.store import schema
from queuety.store.session import Session
from queuety.values import storable_text
from queuety_sidecar.dispatcher import Dispatcher
from queuety_sidecar.state import Lease

log = logging.getLogger("queuety.sidecar")

REPORT_INTERVAL = 0.8
RETRY_INTERVAL = 0.25
ANNOUNCE_INTERVAL = 3600
# Workers find a restarted sidecar within this time, and repeat their beats.
WARM_UP = 0.5


class Uplink:
    def __init__(
        self,
        session: Session,
        dispatcher: Dispatcher,
        wakeup: asyncio.Event,
        sidecar_id: str,
        place: x.Place,
        sweep: Callable[[], None],
    ) -> None:
        self.claiming = True
        self.heard_until = self._ticked_at = 0.0  # whatever was sent before then has been read
        self.reported_at = self.swept_at = monotonic()
        self.on_exchanged: Callable[[float], None] | None = None
        self._session = session
        self._dispatcher = dispatcher
        self._pod = dispatcher.pod
        self._leases = dispatcher.pod.leases
        self._wakeup = wakeup
        self._id = sidecar_id
        self._place = place
        self._sweep = sweep
        self._started_at = monotonic()
        self._report_at = 0.0
        # From our clock to the database's. It errs low, by the time that a reply takes.
        self._clock_offset = 0.0
        self._promote = True
        self._announced: tuple[x.Announcement | None, float] = (None, -math.inf)
        self._claim_timer: asyncio.TimerHandle | None = None
        self._schema_known = False
        self._complaint: str | None = None

    async def run(self) -> None:
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            try:
                await self.exchange()
            except QueuetyError as error:
                self._complain(str(error))
                self._report_at = 0
                await asyncio.sleep(RETRY_INTERVAL)
                self._wakeup.set()
            self._dispatcher.resume_reading()
            if self._leases.urgent:
                self._wakeup.set()

    def tick(self, now: float) -> None:
        self.heard_until, self._ticked_at = self._ticked_at, now
        self._dispatcher.resume_reading()
        if now >= self._report_at:
            self._wakeup.set()

    def report_now(self) -> None:
        self._report_at = 0
        self._wakeup.set()

    def work_arrived(self, queue: str) -> None:
        if any(not queue or queue in worker.queues for worker in self._pod.processes.values()):
            self._wakeup.set()

    def work_delayed(self, queue: str = "") -> None:
        """Has the next claim look at delayed jobs too, which most claims need not."""
        self._promote = True
        self.work_arrived(queue)

    async def exchange(self) -> None:
        reporting = monotonic() >= self._report_at
        if reporting:
            self._report_at = monotonic() + REPORT_INTERVAL
            self._promote = True
            await self._check_schema()
        batch = self._leases.take(everything=reporting)
        try:
            await self._send(batch, reporting=reporting, claiming=True)
        except SchemaError:
            raise
        except (InvalidValue, StoreError):
            await self._send([], reporting=reporting, claiming=False)  # or is it all failing?
            await self._isolate(batch)
            await self._send([], reporting=reporting, claiming=True)

    async def _isolate(self, batch: list[Lease]) -> None:
        """Halves a refused batch until each write has succeeded or stands alone."""
        try:
            await self._send(batch, reporting=False, claiming=False)
        except (InvalidValue, StoreError) as error:
            if len(batch) > 1:
                await self._isolate(batch[: len(batch) // 2])
                await self._isolate(batch[len(batch) // 2 :])
            elif isinstance(error, InvalidValue):
                self._leases.refuse(batch[0], storable_text(f"a value was refused: {error}"))
            else:
                log.warning("a write for job %d must wait: %s", batch[0].id, error)

    async def _send(self, batch: list[Lease], *, reporting: bool, claiming: bool) -> None:
        request = x.Request(self._id)
        for lease in batch:
            if lease.append:
                request.appends.append(lease.append)
            if lease.beat:
                request.beats.append(lease.beat)
            if lease.inspection:
                request.inspections.append(lease.inspection)
            if isinstance(lease.ending, x.Result):
                request.results.append(lease.ending)
            elif lease.ending:
                request.failures.append(lease.ending)
        unconfirmed = []
        if reporting:
            request.report = self._report(batch)
            unconfirmed = [lease for lease in self._leases.held.values() if not lease.confirmed]
        if claiming:
            request.claim = self._claim()
        if request.claim and self._promote:
            self._promote = False
            request.promote = list({queue for one in request.claim.offers for queue in one.queues})
        if not (batch or request.report or request.claim):
            return

        sent_at = monotonic()
        reply = await x.exchange(self._session, request)
        if self.on_exchanged is not None:
            self.on_exchanged(monotonic() - sent_at)

        self._leases.committed(request, reply.missed)
        if reply.report and request.report:
            self._reported(request.report, reply.report, unconfirmed)
        if reply.claimed:
            self._pod.deliver(reply.claimed)
            self._wakeup.set()  # there may be more jobs, and more room
        if reply.due_in is not None and reply.due_in < 2 * REPORT_INTERVAL:
            self._promote_in(reply.due_in)

    def _report(self, batch: list[Lease]) -> x.Report:
        workers = [one for one in self._pod.processes.values() if one.slots is not None]
        report = x.Report(
            place=self._place,
            clock=time.time(),
            caught_up=self._pod.synced
            and not self._dispatcher.paused
            and self.heard_until > self._started_at + WARM_UP,
            as_of=self.heard_until + self._clock_offset,
            delayed=[lease.token for lease in self._leases.unwritten - set(batch)],
            known={token: one.id for token, one in self._leases.held.items() if one.confirmed},
            workers=[
                x.Capacity(one.name, one.slots or 0, one.queues, one.handlers) for one in workers
            ],
        )
        if workers and self._place.revision:
            lists = [one.handlers for one in workers if one.handlers is not None]
            announcement = x.Announcement(
                sorted({queue for one in workers for queue in one.queues}),
                sorted(set().union(*lists)) if len(lists) == len(workers) else None,
            )
            last, when = self._announced
            if announcement != last or monotonic() > when + ANNOUNCE_INTERVAL:
                report.announcement = announcement
        return report

    def _reported(self, report: x.Report, reply: x.ReportReply, unconfirmed: list[Lease]) -> None:
        self.reported_at = monotonic()
        self._clock_offset = reply.now - self.reported_at
        if reply.since_sweep is not None:
            self.swept_at = self.reported_at - reply.since_sweep
        if not self._pod.synced:
            self._wakeup.set()  # claims can start
        self._pod.reconcile(reply, unconfirmed)
        if unconfirmed:
            self.report_now()
        if report.announcement:
            self._announced = (report.announcement, monotonic())
        if reply.sweep_due:
            self._sweep()
        if self._complaint and self._schema_known:
            self._complaint = None
            log.info("PostgreSQL answers again")

    def _claim(self) -> x.Claim | None:
        if not (self.claiming and self._pod.synced and self._schema_known):
            return None
        offers = [
            x.Offer(worker.name, free, worker.queues, worker.lanes)
            if worker.lanes
            else x.Offer(worker.name, free, worker.queues, defaults=worker.defaults)
            for worker in self._pod.processes.values()
            if (free := self._pod.wanted_by(worker))
        ]
        if not offers:
            return None
        offers.sort(key=lambda offer: -offer.count)  # spread long jobs over the processes
        return x.Claim(offers, not self._leases.suspects)

    def _promote_in(self, seconds: float) -> None:
        if self._claim_timer is not None:
            self._claim_timer.cancel()
        loop = asyncio.get_running_loop()
        self._claim_timer = loop.call_later(max(seconds, 0) + 0.002, self.work_delayed)

    async def _check_schema(self) -> None:
        """With a schema that it does not know, a sidecar serves its jobs and takes no new ones."""
        if not self._schema_known:
            try:
                await schema.check(self._session)
                self._schema_known = True
                self._wakeup.set()
            except SchemaError as error:
                self._complain(str(error))

    def _complain(self, message: str) -> None:
        if message != self._complaint:
            self._complaint = message
            log.error("%s", message)
