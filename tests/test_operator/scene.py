"""Where no kubelet runs, the tests do its part and the sidecar's, through the same interfaces."""

import json
import time
import uuid
from datetime import UTC, datetime, timedelta

from tests.cluster.fixtures import eventually


def stamp(seconds_ago=0.0, precise=False):
    moment = datetime.now(UTC) - timedelta(seconds=seconds_ago)
    return f"{moment:%Y-%m-%dT%H:%M:%S.%fZ}" if precise else f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def live_pods(kube, name, count):
    def found():
        pods = kube.items("pods", f"-l=queuety.dev/worker={name}")
        pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        return len(pods) == count and pods

    return eventually(found, f"{count} pods of {name}")


def dispatch(database, count=1, handler="Step", queue="default", delay=0):
    database.query(
        "INSERT INTO queuety_jobs (handler, queue, available_at) "
        "SELECT %s, %s, now() + make_interval(secs => %s) FROM generate_series(1, %s)",
        *(handler, queue, delay, count),
    )


def causes(database):
    rows = database.query("SELECT cause, charged FROM queuety_job_events ORDER BY id")
    return [(row["cause"], row["charged"]) for row in rows]


def end_outage_grace(database):
    """A new database looks like one that has just come back from an outage."""
    eventually(
        lambda: database.query(
            "UPDATE queuety_pulse SET resumed_at = '-infinity' "
            "WHERE operator_swept_at > '-infinity' RETURNING 1"
        ),
        "the first sweep",
    )


class Node:
    def __init__(self, kube):
        self.name = f"node-{uuid.uuid4().hex[:8]}"
        self._leases = kube.within("kube-node-lease")
        self.renew(seconds_ago=-3600)  # alive for as long as any test lasts

    def renew(self, seconds_ago):
        spec = {"leaseDurationSeconds": 40, "renewTime": stamp(seconds_ago, precise=True)}
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec}
        self._leases.apply(lease | {"metadata": {"name": self.name}})


class Sidecar:
    """Calls the store as the sidecar of `place` would."""

    def __init__(self, database, place, handlers=("Step",), clock_ahead=0.0):
        self.id, self.jobs = str(uuid.uuid4()), []
        self._database, self._place, self._clock_ahead = database, place, clock_ahead
        self._offer = {"queues": ["default"], "handlers": handlers and list(handlers)}
        self.report()

    def report(self):
        report = {
            "place": self._place,
            "clock": time.time() + self._clock_ahead,
            "caught_up": True,
            "known": {},
            "workers": [{"name": "w", "slots": 1, **self._offer}],
            "announcement": self._offer,
        }
        self._exchange(report=report)

    def claim(self, count=1, stale_timeout=600):
        defaults = {"max_attempts": 3, "stale_timeout": stale_timeout, "backoff": 1}
        offer = {"worker": "w", "count": count, "queues": ["default"], "defaults": defaults}
        claim = {"offers": [offer], "suspect_allowed": True}
        *jobs, _ = self._exchange(promote=["default"], claim=claim)
        assert len(jobs) == count
        self.jobs += [{"id": job["id"], "lease": job["lease"]} for job in jobs]

    def complete(self):
        self._exchange(results=[self.jobs.pop() | {"result": {}}])

    def crash(self):
        self._exchange(failures=[self.jobs.pop() | {"cause": "crashed", "message": "killed"}])

    def backdate_claims(self, seconds):
        self._backdate("queuety_jobs", "started_at", "sidecar_id", seconds)

    def fall_silent(self, seconds_ago):
        self._backdate("queuety_sidecars", "seen_at", "id", seconds_ago)

    def vouched(self):
        query = "SELECT 1 FROM queuety_sidecars WHERE id = %s AND vouched_until > now()"
        return bool(self._database.query(query, self.id))

    def _backdate(self, table, column, key, seconds):
        self._database.query(
            f"UPDATE {table} SET {column} = now() - make_interval(secs => %s) WHERE {key} = %s",
            *(seconds, self.id),
        )

    def _exchange(self, **request):
        body = json.dumps({"sidecar": self.id, **request})
        rows = self._database.query("SELECT reply::json FROM queuety_exchange(%s)", body)
        return [row["reply"] for row in rows]


class RunningPod(Sidecar):
    """A pod of the operator's making, bound to a node and reported as ready."""

    def __init__(self, kube, database, pod, node, **options):
        self._kube, meta = kube, pod["metadata"]
        self.name = meta["name"]
        target = {"kind": "Node", "name": node.name}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": self.name}}
        kube.kubectl("create", "-f-", stdin=json.dumps(binding | {"target": target}))
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": stamp(seconds_ago=60)}
        self.set_status(phase="Running", conditions=[ready])

        env = {each["name"]: each.get("value") for each in pod["spec"]["initContainers"][-1]["env"]}
        place = {
            "cluster": env["QUEUETY_CLUSTER"],
            "revision": env["QUEUETY_REVISION"],
            "namespace": kube.namespace,
            "pod": self.name,
            "pod_uid": meta["uid"],
            "node": node.name,
        }
        super().__init__(database, place | options.pop("place", {}), **options)

    def set_status(self, **status):
        self._kube.patch("pod", self.name, {"status": status}, "--subresource=status")

    def restart_worker(self, reason, seconds_ago=0):
        at = stamp(seconds_ago)
        container = {
            "name": "worker",
            "restartCount": 1,
            "state": {"running": {"startedAt": at}},
            "lastState": {"terminated": {"reason": reason, "exitCode": 137, "finishedAt": at}},
        }
        self.set_status(containerStatuses=[container])

    def vanish(self):
        self._kube.kubectl("delete", "pod", self.name, "--force", "--grace-period=0")

    @property
    def metadata(self):
        return self._kube.get("pod", self.name)["metadata"]
