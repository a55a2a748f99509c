"""The processes that a run torments. Each pod and sweeper has its own route to PostgreSQL."""

import sys

from tests.support.proxy import Proxy

CLUSTER = "chaos"
PROCESSES = 2
CONCURRENCY = 12
DRAIN_TIMEOUT = 2


class Pod:
    def __init__(self, site, records):
        self.network = Proxy.to_database(site.dsn)
        self._site = site
        self._records = records
        self.create()

    def create(self):
        """A new pod, with nothing left of the one before."""
        self._pod = self._site.pod(started=False)
        self.name = self._pod.name
        self.set_verdict("alive")
        self.start_sidecar()
        self.start_worker()

    def start_sidecar(self):
        self.sidecar = self._site.start(
            "sidecar",
            socket=self._pod.socket,
            database_url=self.network.dsn,
            pod=self.name,
            pod_uid=self.name,
            cluster=CLUSTER,
        )

    def start_worker(self):
        self.worker = self._pod.worker(
            "tests.chaos.jobs:app",
            processes=PROCESSES,
            concurrency=CONCURRENCY,
            drain_timeout=DRAIN_TIMEOUT,
            test_records=self._records,
        )

    def listening(self):
        return self._pod.listening()

    def set_verdict(self, verdict):
        """What the sweepers make of this pod when its sidecar is silent; "" for nothing."""
        (self._site.folder / f"{self.name}.verdict").write_text(verdict)


class Sweeper:
    def __init__(self, site, number):
        self.name = f"sweeper-{number}"
        self.network = Proxy.to_database(site.dsn)
        self._site = site
        self.start()

    def start(self):
        command = [sys.executable, "-m", "tests.chaos.sweeper", self._site.folder]
        self.process = self._site.spawn(
            "sweeper", command, database_url=self.network.dsn, cluster=CLUSTER
        )


class Fleet:
    def __init__(self, site, server, records, pods):
        self.server = server
        self.pods = [Pod(site, records) for _ in range(pods)]
        self.sweepers = [Sweeper(site, number) for number in (1, 2)]

    def close(self):
        for member in self.pods + self.sweepers:
            member.network.close()
