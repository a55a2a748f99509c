"""The pod's processes: who may take jobs, who is draining, and what a death costs whom."""

import math
from collections.abc import Callable
from time import monotonic

from queuety import protocol as p
from queuety.pod import ledger
from queuety.store import exchange as x
from queuety_sidecar.leases import Leases
from queuety_sidecar.settings import Settings
from queuety_sidecar.state import Lease, Process

# How long a dead worker's jobs wait for its supervisor to say how it died.
EXIT_REPORT_WAIT = 1.0
SMALLEST_HALF = 32
NEVER_ARRIVED = "the job was claimed but never reached a worker"


class Pod:
    def __init__(self, settings: Settings, name: str, wake: Callable[[], None]) -> None:
        self.settings = settings
        self.wake = wake
        self.leases = Leases(wake, name)
        self.processes: dict[str, Process] = {}
        self.drain_at = math.inf
        self.synced = False  # whether the database has said which leases are ours
        self.on_synced: list[Callable[[], None]] = []
        for survivor in ledger.names(settings.socket):
            self.process(survivor)

    def process(self, name: str) -> Process:
        if name not in self.processes:
            path = ledger.path_for(self.settings.socket, name)
            self.processes[name] = Process(
                name=name, ledger=path, has_ledger=path.exists(), missing_since=monotonic()
            )
        return self.processes[name]

    def supervisor_of(self, worker: Process) -> Process | None:
        return next((one for one in self.processes.values() if worker.name in one.children), None)

    def handoff_at(self, worker: Process) -> float:
        supervisor = self.supervisor_of(worker)
        return min(self.drain_at, worker.drain_at, supervisor.drain_at if supervisor else math.inf)

    # Claims.

    def wanted_by(self, worker: Process) -> int:
        free = (worker.slots or 0) - len(worker.running)
        if (
            free <= 0
            or worker.frozen
            or not self._takes_jobs(worker)
            or (worker.peer and worker.peer.congested)
        ):
            return 0
        # A replacement shares its seat's slots with the live jobs of those it replaced.
        if supervisor := self.supervisor_of(worker):
            seat = supervisor.children[worker.name]
            for other in self.processes.values():
                if other is not worker and supervisor.children.get(other.name) == seat:
                    free -= sum(lease.over_at is None for lease in other.running.values())
        # Two halves in turn keep the worker and PostgreSQL busy at the same time.
        return max(0, min(free, max((worker.slots or 0) // 2, SMALLEST_HALF)))

    def deliver(self, jobs: list[x.Claimed]) -> None:
        takers = {name: one for name, one in self.processes.items() if self._takes_jobs(one)}
        for job in jobs:
            worker = takers.get(job.worker)
            lease = self.leases.add(job.id, job.lease, worker)
            self.leases.confirm(lease, job)
            if worker is None:
                self.leases.fail(lease, "handoff", NEVER_ARRIVED)
                continue
            worker.send(
                p.Job(
                    job.id, job.lease, job.queue, job.handler, job.payload, job.attempt,
                    job.progress, job.chunk_count, job.workflow_id, job.trace,
                )
            )  # fmt: skip

    def _takes_jobs(self, worker: Process) -> bool:
        return (
            worker.peer is not None
            and not (worker.retired or worker.left or worker.exit)
            and self.handoff_at(worker) == math.inf
        )

    # Agreement with the database and with workers, after a restart or a lost reply.

    def reconcile(self, report: x.ReportReply, unconfirmed: list[Lease]) -> None:
        for lost in report.lost:
            if lease := self.leases.held.get(lost.lease):
                self.leases.close(lease, lost.cause)

        inherited = []
        for held in report.unknown:
            lease = self.leases.add(held.id, held.lease, None)
            self.leases.confirm(lease, held, held.age)
            lease.stored_at = monotonic() - held.silence
            if lease.owner is not None:
                continue
            if self.synced or (worker := self.process(held.worker)).peer is not None:
                self.leases.fail(lease, "handoff", NEVER_ARRIVED)
            else:
                inherited.append(worker)
                self.leases.add(held.id, held.lease, worker).heard_at = lease.stored_at
        for worker in inherited:  # if they are dead, nobody saw which went first
            worker.company = len(inherited)

        for lease in unconfirmed:
            lease.confirmed = True  # the next report gives the fate of those it did not list
        self.synced = True
        while self.on_synced:
            self.on_synced.pop()()

    def resume(self, worker: Process, holding: dict[str, int]) -> None:
        for token in worker.running.keys() - holding.keys():
            self.leases.fail(worker.running.pop(token), "handoff", NEVER_ARRIVED)
        for token, job_id in holding.items():
            lease = worker.running.get(token) or self.leases.add(job_id, token, worker)
            if lease.interruption is not None:
                worker.send(p.Interrupt(token, lease.interruption))
            if lease.over_at is not None:
                worker.send(p.Ended(token, False))

    # Deaths.

    def disconnected(self, process: Process) -> None:
        process.peer, process.missing_since = None, monotonic()
        if process.left or process.exit or ledger.read(process.ledger) is None:
            self.died(process)

    def died(self, process: Process) -> None:
        if process.peer is not None:
            process.peer.finish_reading()  # its last words count; this comes back here after them
            return
        process.died_at = process.died_at or monotonic()
        supervisor = self.supervisor_of(process)
        undecided = process.running and supervisor and not (process.exit or process.left)
        if undecided and monotonic() < process.died_at + EXIT_REPORT_WAIT:
            return

        self._release(process)
        self.processes.pop(process.name, None)
        ledger.remove(process.ledger)
        for lease in self.leases.held.values():
            if process in lease.guests:
                lease.guests = tuple(guest for guest in lease.guests if guest is not process)
        if supervisor is not None:
            del supervisor.children[process.name]

        # Workers die with their supervisor, so its death is one crash for all their jobs.
        orphans = [self.processes[name] for name in process.children if name in self.processes]
        for orphan in orphans:
            orphan.company = sum(len(other.running) for other in orphans)
            orphan.drain_at = min(orphan.drain_at, process.drain_at)
        for orphan in orphans:
            if orphan.died_at is not None:
                self.died(orphan)
        self.wake()

    def _release(self, worker: Process) -> None:
        shared = max(worker.company, len(worker.running)) > 1
        leases, worker.running = worker.running.values(), {}
        for lease in leases:
            if lease.interruption is not None:
                self.leases.end_interrupted(lease)
            elif worker.left:
                self.leases.fail(lease, "handoff", "the worker closed its connection")
            elif worker.exit is not None:
                cause = "oom_killed" if worker.exit.oom else "crashed"
                self.leases.fail(lease, cause, worker.exit.message, shared=shared)
            elif self.handoff_at(worker) < math.inf:
                # No supervisor outlived it to report a crash: the whole container was ended.
                self.leases.fail(lease, "handoff", "the worker was killed as its pod terminated")
            else:
                self.leases.fail(lease, "crashed", "the worker process died", shared=shared)
