"""Everything in the pod that depends on time passing."""

import asyncio
import math
from time import monotonic

from queuety import protocol as p
from queuety.pod import ledger
from queuety_sidecar.pod import Pod
from queuety_sidecar.state import Lease, Process
from queuety_sidecar.uplink import Uplink

TICK = 0.1
# For an interrupted handler to send its last beat, before the attempt ends without it.
LAST_WORDS = 1.0
# For a handler to stop once its attempt is over, before its process is replaced. One that lost
# its lease is hung or has a successor, and gets less.
TIME_TO_STOP = {"lease_lost": 1.0, "handoff": 1.0, "cancelled": 5.0, "timeout": 4.0}
# For a worker with no ledger to find a restarted sidecar.
TIME_TO_RETURN = 5.0
TIME_TO_RELOCK = 0.5
STACK_LEAD = 0.4


class Watchdog:
    def __init__(self, pod: Pod, uplink: Uplink) -> None:
        self._pod = pod
        self._leases = pod.leases
        self._uplink = uplink

    async def run(self) -> None:
        while True:
            self.tick(monotonic())
            await asyncio.sleep(TICK)

    def tick(self, now: float) -> None:
        self._uplink.tick(now)
        for process in list(self._pod.processes.values()):
            if self._leases.held or process.peer is None or process.frozen:
                self._check_life(process, now)
            if process.running or process.retired:
                self._check_slots(process, now)
            self._check_thaw(process, now)
        for lease in self._leases.held.values():
            self._check_lease(lease, now)

    def _check_life(self, process: Process, now: float) -> None:
        keepalives = ledger.read(process.ledger) if process.has_ledger else None
        if keepalives is not None:
            process.unlocked_at = None
            self._keep_alive(process, keepalives, now)
        elif process.peer is None:
            awaited = not process.has_ledger and now < process.missing_since + TIME_TO_RETURN
            if process.died_at is not None or (self._pod.synced and not awaited):
                self._pod.died(process)
        elif process.has_ledger:
            # Either a fork holds its socket open, or it lost the lock and takes it again if asked.
            if process.unlocked_at is None:
                process.unlocked_at = now
                process.send(p.Ping())
            elif now > process.unlocked_at + TIME_TO_RELOCK and not self._pod.supervisor_of(
                process
            ):
                self._pod.died(process)

    def _keep_alive(self, process: Process, keepalives: dict[str, float], now: float) -> None:
        tokens = [token for token, until in keepalives.items() if until > now]
        if not tokens:
            process.pinged_at = None
            return
        if process.pinged_at is None:
            process.pinged_at = now
            process.send(p.Ping())
        elif _ignores_pings(process, now):  # the blocking call froze the whole process
            tokens += process.running
        for token in tokens:
            if lease := self._leases.held.get(token):
                self._leases.beat(lease)

    def _check_thaw(self, worker: Process, now: float) -> None:
        """A job that goes stale, or does not let go when told to, may have frozen its process."""
        was_frozen = worker.frozen
        worker.frozen = _ignores_pings(worker, now) or any(
            # With no supervisor to replace it, it keeps working beside a job that it has lost.
            (lease.inspected or lease.interruption)
            and (lease.over_at is None or self._pod.supervisor_of(worker))
            for lease in worker.running.values()
        )
        if was_frozen and not worker.frozen:
            self._pod.wake()

    def _check_slots(self, worker: Process, now: float) -> None:
        if now >= self._pod.handoff_at(worker):
            for lease in worker.running.values():
                self._leases.interrupt(lease, "handoff")

        supervisor = self._pod.supervisor_of(worker)
        if supervisor is None:
            return
        overdue = sum(
            lease.over_at is not None
            and now > lease.over_at + TIME_TO_STOP[lease.interruption or "lease_lost"]
            for lease in worker.running.values()
        )
        if overdue and not worker.retired:
            worker.retired = True
            worker.drain_at = min(worker.drain_at, now + supervisor.patience)
            supervisor.send(p.Replace(worker.name))
        # Until its outcomes are committed, it must be there to repeat them to a new sidecar.
        if (
            worker.retired
            and overdue == len(worker.running)
            and all(lease.owner is not worker for lease in self._leases.held.values())
        ):
            supervisor.send(p.Kill(worker.name))

    def _check_lease(self, lease: Lease, now: float) -> None:
        if lease.ending is not None:
            self._leases.hurry(lease)  # a lock was in its way
            return
        if now >= lease.timeout_at:
            self._leases.interrupt(lease, "timeout")
        if now >= lease.interrupted_at + LAST_WORDS:
            self._leases.end_interrupted(lease)

        timeout = lease.stale_timeout
        if lease.append or lease.flushes or (lease.beat and now - lease.stored_at > timeout / 2):
            self._leases.hurry(lease)
        if timeout == math.inf:
            return
        if not lease.inspected and now - lease.heard_at > max(timeout - STACK_LEAD, timeout / 2):
            lease.inspected = True
            if lease.owner is not None:
                lease.owner.send(p.Inspect(lease.token))
        # Sweepers count silence only up to our last report, so make one as soon as it matters.
        if (
            not lease.reported_silent
            and self._uplink.heard_until - lease.stored_at > timeout + 0.05
        ):
            lease.reported_silent = True
            self._uplink.report_now()


def _ignores_pings(process: Process, now: float) -> bool:
    return process.pinged_at is not None and now - process.pinged_at > 1.5 * TICK
