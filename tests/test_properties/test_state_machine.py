"""Random histories against the real SQL, judged by a model of the documented rules."""

from collections import Counter
from dataclasses import dataclass, field

from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support import store
from tests.test_properties.search import examples

TIMEOUT = 1000
FINAL = ("completed", "buried", "cancelled")

picks = st.integers(0, 20)
pods = st.integers(0, 1)
progress = st.none() | st.integers(0, 3).map(lambda n: {"n": n})
has_attempts = precondition(lambda self: self.attempts)
has_running = precondition(lambda self: self.running())


@dataclass
class Job:
    max_attempts: int
    priority: int
    key: str | None
    status: str = "pending"
    attempts: int = 0
    lease: str | None = None
    pod: int | None = None
    silence: int = 0
    suspect: bool = False
    progress: dict | None = None
    result: object = None
    chunks: list = field(default_factory=list)
    events: list = field(default_factory=list)

    def end(self, cause, *, charged, bury=False):
        self.events.append((cause, charged))
        spent = charged and self.attempts >= self.max_attempts
        self.status = "buried" if bury or spent else "pending"
        self.attempts -= not charged
        self.lease = None


class Jobs(RuleBasedStateMachine):
    def __init__(self, db, seen):
        super().__init__()
        self.db, self.seen = db, seen
        db.rows("DELETE FROM queuety_jobs; DELETE FROM queuety_sidecars")
        db.rows("UPDATE queuety_pulse SET resumed_at = '-infinity', touched_at = 'infinity'")
        self.sidecars = [store.Sidecar(db, f"pod-{n}") for n in range(2)]
        self.jobs = {}
        self.attempts = []  # all that ever were, so that zombies write too
        self.restarted = set()

    def running(self, pod=None):
        held = [job for job in self.jobs.values() if job.lease]
        return [job for job in held if pod in (None, job.pod)]

    def holder(self, key):
        holders = (
            id for id, job in self.jobs.items() if job.key == key and job.status not in FINAL
        )
        return key and next(holders, None)

    def write(self, pick, send):
        """Sends a write twice, as after a lost reply. Returns the job if the write must count."""
        attempt = self.attempts[-1 - pick % len(self.attempts)]
        job = self.jobs[attempt["id"]]
        sidecar, current = self.sidecars[attempt["pod"]], job.lease == attempt["lease"]
        assert (send(sidecar, attempt) is None) == current
        send(sidecar, attempt)
        self.seen["write" if current else "zombie"] += 1
        return job if current else None

    @initialize(limits=st.lists(st.integers(1, 3), min_size=2, max_size=4))
    def start(self, limits):
        for max_attempts in limits:
            self.dispatch(max_attempts, 0, None)
        self.claim(0, 2)

    @rule(max_attempts=st.integers(1, 3), priority=pods, key=st.sampled_from([None, "k"]))
    def dispatch(self, max_attempts, priority, key):
        spec = {"max_attempts": max_attempts, "priority": priority, "unique_key": key}
        id = store.call(self.db, "dispatch", {"spec": {"handler": "h", **spec}, "payload": {}})
        if holder := self.holder(key):
            assert id == holder
        else:
            assert id not in self.jobs
            self.jobs[id] = Job(max_attempts, priority, key)

    @rule(pod=pods, count=st.integers(1, 3))
    def claim(self, pod, count):
        allowed = not any(job.suspect for job in self.running(pod))
        pending = [id for id, job in self.jobs.items() if job.status == "pending"]
        pending.sort(key=lambda id: (-self.jobs[id].priority, id))
        suspects = [id for id in pending if self.jobs[id].suspect]
        expected = [id for id in pending if id not in suspects[allowed:]][:count]
        claimed = self.sidecars[pod].claim(
            count, suspect_allowed=allowed, stale_timeout=TIMEOUT, backoff=0
        )
        assert sorted(one["id"] for one in claimed) == sorted(expected)
        for one in claimed:
            job = self.jobs[one["id"]]
            assert (one["progress"], one["chunk_count"]) == (job.progress, len(job.chunks))
            job.status, job.lease, job.pod, job.silence = "processing", one["lease"], pod, 0
            job.attempts += 1
            self.attempts.append(one | {"pod": pod})

    @has_attempts
    @rule(pick=picks, progress=progress)
    def beat(self, pick, progress):
        if job := self.write(pick, lambda sidecar, attempt: sidecar.beat(attempt, progress)):
            job.progress, job.silence = progress or job.progress, 0

    @has_attempts
    @rule(pick=picks, count=st.integers(1, 3), overlap=st.integers(0, 2), restart=st.booleans())
    def append(self, pick, count, overlap, restart):
        attempt = self.attempts[-1 - pick % len(self.attempts)]
        restart = restart and attempt["lease"] not in self.restarted
        kept = [] if restart else self.jobs[attempt["id"]].chunks
        chunks = kept + [f"{attempt['lease'][:4]}-{len(kept) + n}" for n in range(count)]
        index = max(0, len(kept) - overlap)
        if job := self.write(
            pick, lambda pod, one: pod.append(one, index, chunks[index:], restart)
        ):
            job.chunks, job.progress, job.silence = chunks, {"streaming_chunks": len(chunks)}, 0
            if restart:
                self.restarted.add(job.lease)

    @has_attempts
    @rule(pick=picks)
    def complete(self, pick):
        if job := self.write(pick, lambda pod, attempt: pod.complete(attempt, attempt["lease"])):
            job.status, job.result, job.lease = "completed", job.lease, None

    @has_attempts
    @rule(pick=picks, how=st.sampled_from(["error", "bury", "timeout", "handoff", "retry_later"]))
    def fail(self, pick, how):
        cause, bury = ("error", True) if how == "bury" else (how, False)
        if job := self.write(pick, lambda pod, attempt: pod.fail(attempt, cause, bury=bury)):
            job.end(cause, charged=cause in ("error", "timeout"), bury=bury)

    @has_running
    @rule(pod=pods)
    def crash(self, pod):
        shared = len(self.running(pod)) > 1
        for id, job in self.jobs.items():
            if job.lease and job.pod == pod:
                self.sidecars[pod].fail({"id": id, "lease": job.lease}, "crashed", shared=shared)
                job.end("crashed", charged=job.suspect or not shared)
                job.suspect |= shared

    @has_running
    @rule(silent=st.sets(pods), seconds=st.sampled_from([600, 1200]))
    def time_passes_and_a_sweep_runs(self, silent, seconds):
        store.age(self.db, seconds)
        for pod in {0, 1} - silent:
            self.sidecars[pod].report()
        store.sweep(self.db)
        for job in self.running():
            job.silence += seconds
            if job.pod in silent:
                job.end("pod_lost", charged=False)
            elif job.silence > TIMEOUT:
                job.end("stale", charged=True)
        for pod in silent:
            self.sidecars[pod].report()

    @rule(pick=picks)
    def cancel(self, pick):
        id, job = list(self.jobs.items())[pick % len(self.jobs)]
        assert store.call(self.db, "cancel", id) == (job.status not in FINAL)
        if job.lease:
            job.end("cancelled", charged=False)
        if job.status not in FINAL:
            job.status = "cancelled"

    @rule(pick=picks)
    def retry(self, pick):
        id, job = list(self.jobs.items())[pick % len(self.jobs)]
        if not self.holder(job.key):
            retriable = job.status in ("buried", "cancelled")
            assert store.call(self.db, "retry", id) == retriable
            if retriable:
                job.status, job.attempts = "pending", 0

    @invariant()
    def the_tables_agree_with_the_model(self):
        rows = self.db.rows("""
            SELECT id, status, attempts, heartbeat_data, result,
                ARRAY(SELECT content FROM queuety_chunks WHERE job_id = j.id ORDER BY chunk_index),
                ARRAY(
                    SELECT cause || ' ' || charged FROM queuety_job_events
                    WHERE job_id = j.id ORDER BY id
                ) AS events
            FROM queuety_jobs AS j ORDER BY id
        """)
        for row, (id, job) in zip(rows, self.jobs.items(), strict=True):
            events = [f"{cause} {charged}".lower() for cause, charged in job.events]
            assert row == (
                id,
                job.status,
                job.attempts,
                job.progress,
                job.result,
                job.chunks,
                events,
            )
            self.seen.update([job.status, *events])


def test_any_history_follows_the_documented_rules(db):
    seen = Counter()
    run_state_machine_as_test(lambda: Jobs(db, seen), settings=examples(60, stateful_step_count=40))
    # A search that never got this far would prove little.
    rare = {"zombie", "stale true", "pod_lost false", "crashed true", "crashed false", *FINAL}
    assert rare <= seen.keys()
