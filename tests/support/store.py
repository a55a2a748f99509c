"""Plays a sidecar against the store's routines, to test the SQL with no process in between."""

import time
import uuid

from psycopg.types.json import Jsonb

DEFAULTS = {"max_attempts": 3, "backoff": 1.0, "stale_timeout": 600.0}
OMITTED = {"progress": None, "chunk_count": 0}  # from a claimed job, where they are empty


def call(db, routine, request):
    return db.value(f"SELECT queuety_{routine}(%s)::json", Jsonb(request))


def insert(db, handler="h", **columns):
    names = ", ".join(["handler", *columns])
    marks = ", ".join(["%s"] * (len(columns) + 1))
    values = [Jsonb(value) if isinstance(value, dict) else value for value in columns.values()]
    return db.value(
        f"INSERT INTO queuety_jobs ({names}) VALUES ({marks}) RETURNING id", handler, *values
    )


def sweep(db, cluster=None, evidence=()):
    return call(db, "sweep", {"cluster": cluster, "evidence": list(evidence)})


def age(db, seconds, *, outage=False):
    """Moves every recorded time back, as if `seconds` had passed with no report."""
    columns = {
        "jobs": [
            "reserved_at",
            "started_at",
            "available_at",
            "checked_at",
            "finished_at",
            "progress_at",
        ],
        "sidecars": ["seen_at", "caught_up_at", "vouched_until"],
        "workflows": ["finished_at"],
        "pulse": ["resumed_at", "swept_at", "operator_swept_at", *(["touched_at"] * outage)],
    }
    for table, names in columns.items():
        shifts = ", ".join(f"{name} = {name} - interval '{seconds} s'" for name in names)
        db.rows(f"UPDATE queuety_{table} SET {shifts}")
    if not outage:
        db.rows("UPDATE queuety_pulse SET touched_at = clock_timestamp() + interval '1 min'")


class Sidecar:
    def __init__(self, db, pod="pod-1", cluster="here"):
        self.db = db
        self.id = str(uuid.uuid4())
        self.place = {"pod": pod, "cluster": cluster, "pod_uid": f"uid-{pod}"}
        self.report()

    def exchange(self, **parts):
        request = Jsonb({"sidecar": self.id, **parts})
        rows = self.db.rows("SELECT reply::json, payload FROM queuety_exchange(%s)", request)
        *jobs, (reply, _) = rows
        return reply | {"claimed": [OMITTED | job | {"payload": payload} for job, payload in jobs]}

    def report(self, known=(), caught_up=True, **parts):
        report = {
            "place": self.place,
            "clock": time.time(),
            "caught_up": caught_up,
            "known": {job["lease"]: job["id"] for job in known},
            "workers": [],
        }
        return self.exchange(report=report, **parts)["report"]

    def claim(self, count=1, queues=("default",), handlers=None, suspect_allowed=True, **defaults):
        offer = {"worker": "w", "count": count, "queues": queues, "defaults": DEFAULTS | defaults}
        if handlers is not None:
            offer["lanes"] = [
                {"handler": name, **offer["defaults"], **own} for name, own in handlers.items()
            ]
        claim = {"offers": [offer], "suspect_allowed": suspect_allowed}
        jobs = self.exchange(promote=queues, claim=claim)["claimed"]
        return sorted(jobs, key=lambda job: job["id"])

    def write(self, kind, job, **fields):
        """Returns None if it was written, and otherwise the lease's fate."""
        reply = self.exchange(**{kind: [{"id": job["id"], "lease": job["lease"], **fields}]})
        return reply["missed"].get(job["lease"])

    def beat(self, job, progress=None):
        return self.write("beats", job, progress=progress)

    def append(self, job, index, chunks, restart=False):
        return self.write("appends", job, index=index, chunks=chunks, restart=restart)

    def complete(self, job, result=None):
        return self.write("results", job, result=result)

    def fail(self, job, cause="error", **fields):
        return self.write("failures", job, cause=cause, message="it failed", **fields)
