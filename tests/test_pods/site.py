"""A namespace with a database and one QueuetyWorker: what most tests start from."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

from tests.cluster.fixtures import CommandFailed, Database, Kube, Manifest, eventually
from tests.support.processes import queuety
from tests.test_pods.jobs import Jobs, Row
from tests.test_pods.watch import Pod, PodWatch

NAME = "probes"

# Added to a tight bound in which a kubelet or a controller has a share: they get two cores to
# share with four tests. The timings at the end of a run show how little of it is used.
SLACK = 3


class Site:
    def __init__(self, kube: Kube, database: Database) -> None:
        self.kube = kube
        self.database = database
        self.jobs = Jobs(database)
        self.pods = PodWatch(kube)

    def deploy(self, **spec: Any) -> None:
        """Applies the resource, and returns once its database takes jobs."""
        defaults = {"image": "probes:1", "app": "probes:app", "database": self.database.ref}
        self.kube.apply(
            {
                "apiVersion": "queuety.dev/v1alpha1",
                "kind": "QueuetyWorker",
                "metadata": {"name": NAME},
                "spec": defaults | spec,
            }
        )
        self.jobs.record_history()

    def change(self, **spec: Any) -> None:
        self.kube.patch("queuetyworker", NAME, {"spec": spec})

    def status(self) -> Manifest:
        return self.kube.get("queuetyworker", NAME).get("status", {})

    def replicas(self) -> int:
        return self.kube.get("deployment", NAME)["spec"]["replicas"]

    def ready(self, count: int) -> list[Pod]:
        """Waits until exactly that many pods are not terminating, and all of them are ready."""
        eventually(
            lambda: [pod.ready for pod in self.pods.active()] == [True] * count,
            f"{count} ready pods",
        )
        return self.pods.active()

    def gone(self, pod: str) -> None:
        eventually(lambda: self.pods[pod].gone, f"{pod} to be gone")

    def dispatch(self, handler: str, payload: Row | None = None, **options: Any) -> int:
        return self.jobs.app.dispatch(handler, payload or {}, **options)

    def start(self, **options: Any) -> tuple[int, str]:
        """Dispatches a `count` job and waits for its first beat. Returns it and its pod."""
        job = self.dispatch("count", **options)
        pod = self.jobs.running(job)["pod"]
        eventually(lambda: self.pods[pod].ready, f"the kubelet to report on {pod}")
        return job, pod

    def order(self, job: int, order: str) -> None:
        pod = self.jobs.progress(job)["starts"][-1]["pod"]
        self.shell(pod, "worker", f": > /dev/shm/{order}-{job}")

    def finish_once(self, job: int) -> Row:
        """Lets a `count` job end, and checks that it never had to start again."""
        self.order(job, "finish")
        result = self.jobs.assert_ran_once(job)
        assert len(result["starts"]) == 1
        return result

    def finish(self, job: int) -> Row:
        self.order(job, "finish")
        return self.jobs.wait(job)["result"]

    def shell(self, pod: str, container: str, script: str) -> str:
        return self.kube.kubectl("exec", pod, "-c", container, "--", "sh", "-c", script)

    def signal_sidecar(self, pod: str, signal: str) -> None:
        """Signals the process that does the sidecar's work, and spares its supervisor."""
        child_of_init = "$(grep -ls '^PPid:\t1$' /proc/[0-9]*/status | cut -d/ -f3)"
        self.shell(pod, "sidecar", f"kill -{signal} {child_of_init}")

    def delete(self, pod: str, *flags: str) -> None:
        self.kube.kubectl("delete", "pod", pod, "--wait=false", *flags)

    def show(self, job: int) -> Row:
        """What the command line says about a job."""
        return json.loads(queuety("show", job, "--json", database_url=self.database.dsn).stdout)

    def logs(self, pod: str, container: str) -> str:
        return self.kube.kubectl("logs", pod, "-c", container, "--timestamps", "--tail=60")

    def drain(self, pod: str) -> float:
        """Deletes the pod, and returns when its worker got SIGTERM, once that has ended."""
        with ThreadPoolExecutor() as pool:
            log = pool.submit(self.kube.kubectl, "logs", pod, "-c", "worker", "-f", "--timestamps")
            self.delete(pod)
        line = next(line for line in log.result().splitlines() if "draining" in line)
        return datetime.fromisoformat(line.split()[0]).timestamp()

    def draining(self, pod: str) -> None:
        """Waits until a busy pod has been told to end, which can be seconds after its deletion."""
        eventually(lambda: self.pods[pod].terminating, f"{pod} to terminate")
        eventually(lambda: "draining" in self.logs(pod, "worker"), f"{pod} to get SIGTERM")

    def describe(self) -> None:
        """Prints what explains a failure."""
        print(self.kube.kubectl("get", "queuetyworkers,pods,events", "-o", "wide"))
        for pod in self.pods.existing():
            for container in ("worker", "sidecar"):
                with contextlib.suppress(CommandFailed):
                    print(f"--- {pod.name} {container}\n{self.logs(pod.name, container)}")
        for table in ("queuety_jobs", "queuety_job_events"):
            print(f"--- {table}", *self.jobs.query(f"TABLE {table} LIMIT 12"), sep="\n")

    def close(self) -> None:
        """Leaves no pod draining for an hour beside later tests."""
        self.pods.close()
        self.jobs.close()
        # Pods first: a kubelet does not shorten a grace period that has begun.
        self.kube.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
        self.kube.kubectl("delete", "queuetyworkers", "--all")
