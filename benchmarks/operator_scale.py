"""The operator on a real API server, with many QueuetyWorkers beside many unrelated pods.

    tests/cluster/cluster apiserver up
    tests/cluster/cluster apiserver exec .venv/bin/python -m benchmarks.operator_scale
    tests/cluster/cluster apiserver down

It leaves its objects behind, so it needs a cluster of its own. It exits non-zero if a target is
missed.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from queuety_operator.kube.api import DEPLOYMENTS, PODS, SECRETS, WORKERS, Api
from queuety_operator.kube.client import connect
from queuety_operator.model.meta import Key
from tests.cluster.fixtures import Database, Kube
from tests.test_operator.harness import Release, api_writes, worker

NAMESPACES = 10  # each with a database of its own
SAMPLES = 10
REST_SECONDS = 35  # covers a resync


async def until(check, pause):
    async with asyncio.timeout(300):
        while not await check():
            await asyncio.sleep(pause)


async def prepare(api, kube, server, workers, pods):
    """Returns the databases by namespace. Every worker has a Secret of its own."""
    databases = {}
    for number in range(NAMESPACES):
        name = f"bench{number}"
        kube.kubectl("create", "namespace", name)
        server.query(f"CREATE DATABASE {name}")
        dsn = urlsplit(server.dsn)._replace(path=f"/{name}").geturl()
        databases[name] = Database(dsn, dsn, "")

    def secret(key):
        body = {"metadata": {"name": key.name}, "stringData": {"uri": databases[key.namespace].dsn}}
        return api.create(SECRETS, key.namespace, body)

    def bystander(number):
        env = [{"name": f"SETTING_{index}", "value": "x" * 40} for index in range(20)]
        spec = {"containers": [{"name": "app", "image": "other:1", "env": env}]}
        return api.create(PODS, "default", {"metadata": {"name": f"other-{number}"}, "spec": spec})

    await asyncio.gather(*map(secret, workers), *map(bystander, range(pods)))
    return databases


def create(api, key, secret, **spec):
    return api.create(
        WORKERS, key.namespace, worker(key.name, {"secretRef": {"name": secret}}, **spec)
    )


async def converge(api, workers):
    """From the first create until every worker has its Deployment and a status with job counts."""

    async def done():
        statuses = [each.status for each in await api.list(WORKERS, None)]
        return sum(bool(each.desired_replicas and each.jobs) for each in statuses) == len(workers)

    started = time.monotonic()
    await asyncio.gather(*(create(api, key, key.name) for key in workers))
    await until(done, pause=1)
    return time.monotonic() - started


async def settle(api, kube, workers):
    """Kubernetes' own controllers make the pods at some 20 requests a second."""

    async def quiet():
        before = api_writes(kube)
        await asyncio.sleep(3)
        pods = sum(each.status.replicas for each in await api.list(WORKERS, None))
        return pods == len(workers) and api_writes(kube) == before

    await until(quiet, pause=2)


async def latencies(api, neighbour, database, number):
    """Seconds from a create to its Deployment, and from a dispatch to the first pod."""
    key = Key(neighbour.namespace, f"probe-{number}")

    async def at_zero():
        return (await api.get(WORKERS, key)).status.jobs

    async def has_pod():
        return any(pod.key == key for pod in await api.list(PODS, key.namespace))

    started = time.monotonic()
    await create(api, key, neighbour.name, queues=[key.name], autoscaling={})
    await until(lambda: api.get(DEPLOYMENTS, key), pause=0.005)
    deployed = time.monotonic() - started

    await until(at_zero, pause=0.05)
    await asyncio.sleep(0.5 * number / SAMPLES)  # spreads the samples over the survey's period
    started = time.monotonic()
    database.query("INSERT INTO queuety_jobs (handler, queue) VALUES ('Step', %s)", key.name)
    await until(has_pod, pause=0.02)
    return deployed, time.monotonic() - started


def peak_megabytes(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


async def measure(release, server, count, pods):
    kube = release.kube
    workers = [Key(f"bench{number % NAMESPACES}", f"worker-{number}") for number in range(count)]
    async with await connect() as client:
        api = Api(client, width=8, timeout=60)
        databases = await prepare(api, kube, server, workers, pods)
        process = psutil.Process(release.operator().process.pid)
        converged = await converge(api, workers)
        await settle(api, kube, workers)

        writes, cpu = api_writes(kube), sum(process.cpu_times()[:2])
        await asyncio.sleep(REST_SECONDS)
        writes, cpu = api_writes(kube) - writes, sum(process.cpu_times()[:2]) - cpu

        database = databases[workers[0].namespace]
        samples = [await latencies(api, workers[0], database, each) for each in range(SAMPLES)]
    deployed, woken = zip(*samples, strict=True)
    return [
        (f"{count} workers converge beside {pods} pods, s", converged, 60),
        ("apply to Deployment, median s", statistics.median(deployed), 1),
        ("apply to Deployment, worst s", max(deployed), 1),
        ("dispatch to pod from zero, median s", statistics.median(woken), 2),
        ("dispatch to pod from zero, worst s", max(woken), 2),
        ("peak resident memory, MB", peak_megabytes(process.pid), 200),
        (f"writes in {REST_SECONDS} s at rest, besides the Lease", writes.total(), 0),
        ("CPU at rest, % of a core", 100 * cpu / REST_SECONDS, None),
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workers", type=int, default=500)
    parser.add_argument("--pods", type=int, default=5000)
    options = parser.parse_args()
    try:
        kubeconfig = os.environ["KUBECONFIG"] = os.environ["QUEUETY_TEST_KUBECONFIG"]
        server = Database(os.environ["QUEUETY_TEST_CLUSTER_DSN"], "", "")
    except KeyError as missing:
        parser.error(f"{missing} is not set; run this under `tests/cluster/cluster apiserver exec`")

    with tempfile.TemporaryDirectory() as folder:
        release = Release(Kube(kubeconfig, "queuety"), Path(folder), "replicas=0")
        try:
            rows = asyncio.run(measure(release, server, options.workers, options.pods))
        finally:
            release.stop_operators()
    missed = [row for row in rows if row[2] is not None and row[1] > row[2]]
    for row in rows:
        name, value, target = row
        verdict = "" if target is None else f"target {target}{', MISSED' * (row in missed)}"
        print(f"{name:<48}{value:>8.3g}  {verdict}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
