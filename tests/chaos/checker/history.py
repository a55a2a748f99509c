"""Puts together what the handlers, the client, the faults and the database recorded."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from types import SimpleNamespace

FINAL = ("completed", "buried", "cancelled")


def read(folder):
    records = {}
    for file in folder.glob("*.jsonl"):
        with file.open() as lines:
            records[file.stem] = [json.loads(line) for line in lines]
    records["logs"] = {
        file.name: file.read_text(errors="replace") for file in folder.glob("*-*.log")
    }
    return records


@dataclass(eq=False, slots=True)
class Attempt:
    job: SimpleNamespace
    lease: str
    worker: str
    pod: str
    claimed_at: float
    inherited: dict | None  # the job's progress at the claim
    ended_at: float = math.inf
    cause: str | None = None  # "completed", or that of its event
    event: SimpleNamespace | None = None
    notes: dict = field(default_factory=dict)  # the handler's, by kind

    @property
    def charged(self):
        return self.event is not None and self.event.charged

    @property
    def ending(self):
        """How the handler ended: "return", the name of an exception, or None."""
        return self.notes["end"].how if "end" in self.notes else None

    @property
    def trouble(self):
        return self.notes["trouble"].trouble if "trouble" in self.notes else None

    def __str__(self):
        span = f"{self.claimed_at:.3f} to {self.ended_at:.3f}"
        return f"job {self.job.id}, lease {self.lease} on {self.pod}/{self.worker}, {span}"


class History:
    def __init__(self, records):
        def rows(name):
            return (SimpleNamespace(**row) for row in records[name])

        self.logs = records["logs"]
        self.workflows = list(rows("workflows"))
        self.jobs = {job.id: job for job in rows("jobs")}
        for job in self.jobs.values():
            job.changes, job.claims, job.chunks = [], [], []
        for chunk in rows("chunks"):
            self.jobs[chunk.job_id].chunks.append((chunk.chunk_index, chunk.content))
        for change in rows("changes"):
            if change.job in self.jobs:
                self.jobs[change.job].changes.append(change)

        self.attempts = {}
        for job in self.jobs.values():
            self._find_attempts(job)
        for event in rows("events"):
            if attempt := self.attempts.get(event.lease):
                attempt.event, attempt.cause = event, event.cause

        self.notes = defaultdict(list)
        for note in rows("journal"):
            self.notes[note.what].append(note)
            if attempt := self.attempts.get(getattr(note, "lease", None)):
                attempt.notes[note.what] = note
        self.faults = self.notes["fault"]  # each lasted from `start` until `at`
        self.pids = {
            attempt.worker: attempt.notes["start"].pid
            for attempt in self.attempts.values()
            if "start" in attempt.notes
        }

    def _find_attempts(self, job):
        progress = None
        for row in job.changes:
            progress = row.change.get("progress", progress)
            if row.holder and ("status" in row.change or "claim" in row.change):
                held = self.attempts[row.holder]
                held.ended_at = row.at
                if row.change.get("status") == "completed":
                    held.cause = "completed"
            if claim := row.change.get("claim"):
                attempt = Attempt(job, **claim, claimed_at=row.at, inherited=progress)
                self.attempts[attempt.lease] = attempt
                job.claims.append(attempt)
