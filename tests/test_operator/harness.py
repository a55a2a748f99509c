"""Runs the operator as a process, with the environment and the rights that the chart gives it."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from collections import Counter
from pathlib import Path

from tests.cluster.fixtures import CHART, Kube, eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def probe(port, path):
    """The status and the text of a health endpoint; 0 while nothing listens."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Release:
    """The chart, installed. Its pods never start here, so `operator()` stands in for one."""

    def __init__(self, kube: Kube, folder: Path, *values: str):
        self.kube, self.folder, self._operators = kube, folder, []
        settings = [f"--set={value}" for value in values]
        kube.helm("install", "queuety", CHART, "--create-namespace", *settings)
        kube.kubectl("wait", "--for=condition=Established", "crd/queuetyworkers.queuety.dev")

    def operator(self, through=None, **env):
        """`through` is the port of a proxy to the API server; `env` overrides the chart's."""
        name = f"operator-{len(self._operators)}"
        template = self.kube.get("deployment", "queuety-operator")["spec"]["template"]
        fields = {"metadata.namespace": self.kube.namespace, "metadata.name": name}
        given = {
            each["name"]: fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            if "valueFrom" in each
            else each.get("value", "")
            for each in template["spec"]["containers"][0]["env"]
        }
        given["KUBECONFIG"] = self._kubeconfig(name, through)
        self._operators.append(operator := Operator(name, self.folder, given | env))
        return operator.wait_until_ready()

    def leader(self):
        lease = self.kube.get("lease", "queuety-operator")
        return lease and lease["spec"].get("holderIdentity")

    def api_address(self):
        host, _, port = self._config()["clusters"][0]["cluster"]["server"].rpartition(":")
        return host.removeprefix("https://"), int(port)

    def stop_operators(self):
        for operator in self._operators:
            operator.stop()
        # One that was cut off could not release it, and the next test need not wait for that.
        self.kube.kubectl("delete", "leases", "--all")

    def uninstall(self):
        self.stop_operators()
        self.kube.helm("uninstall", "queuety", "--ignore-not-found")

    def _config(self):
        return json.loads(self.kube.kubectl("config", "view", "--minify", "--flatten", "-o=json"))

    def _kubeconfig(self, name, through):
        config = self._config()
        token = self.kube.kubectl("create", "token", "queuety-operator").strip()
        config["users"][0]["user"] = {"token": token}
        if through:
            proxy = {"server": f"https://127.0.0.1:{through}", "tls-server-name": "kubernetes"}
            config["clusters"][0]["cluster"] |= proxy
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return str(path)


class Operator:
    def __init__(self, name, folder, env):
        self.name, self.port, self._log = name, free_port(), folder / f"{name}.log"
        own = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "queuety", "operator"],
                env=own | env | {"QUEUETY_HEALTH_PORT": str(self.port)},
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log
            return probe(self.port, "/readyz")[0] == 200

        eventually(ready, "the operator to be ready")
        return self

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()


def worker(name, database, **spec):
    """A QueuetyWorker. A field that is given as None is left out."""
    spec = {"image": "reports:1", "app": "reports.jobs:app", "database": database} | spec
    return {
        "apiVersion": "queuety.dev/v1alpha1",
        "kind": "QueuetyWorker",
        "metadata": {"name": name},
        "spec": {field: value for field, value in spec.items() if value is not None},
    }


def put_secret(kube, name, data):
    kube.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}
    )


def condition_of(resource, kind="Ready"):
    """That condition, if it describes the resource's current spec."""
    for condition in resource.get("status", {}).get("conditions", []):
        current = condition["observedGeneration"] == resource["metadata"]["generation"]
        if condition["type"] == kind and current:
            return condition
    return {}


def wait_for_reason(kube, name, reason, kind="Ready", timeout=30):
    def check():
        condition = condition_of(kube.get("queuetyworker", name), kind)
        return condition.get("reason") == reason and condition

    return eventually(check, f"{name} to be {kind} because of {reason}", timeout)


def wait_for_deployment(kube, name, check=lambda spec: True, timeout=30):
    def found():
        deployment = kube.get("deployment", name)
        return deployment and check(deployment["spec"]) and deployment

    return eventually(found, f"the Deployment {name}", timeout)


def wait_for_replicas(kube, name, count, timeout=30):
    return wait_for_deployment(kube, name, lambda spec: spec["replicas"] == count, timeout)


def events_of(kube, name):
    selector = f"involvedObject.kind=QueuetyWorker,involvedObject.name={name}"
    return kube.items("events", f"--field-selector={selector}")


def connections(database):
    """The operator's connections to that database."""
    return database.query(
        "SELECT pid FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'queuety-operator'"
    )


def wait_for_sweeps(database, count):
    """Lets the operator have that many more chances to do something wrong."""

    def last_sweep():
        return database.query("SELECT operator_swept_at::text FROM queuety_pulse")

    for _ in range(count):
        before = last_sweep()
        eventually(lambda before=before: last_sweep() != before, "a sweep")


def api_requests(kube, verbs, resources):
    """How many such requests the API server has had from anyone, by its own metrics."""
    counts = Counter()
    for line in kube.kubectl("get", "--raw", "/metrics").splitlines():
        if line.startswith("apiserver_request_total{"):
            pairs = (
                pair.split("=") for pair in line[line.index("{") + 1 : line.index("}")].split(",")
            )
            labels = {name: value.strip('"') for name, value in pairs}
            if labels["verb"] in verbs and labels["resource"] in resources:
                counts[labels["verb"], labels["resource"]] += int(float(line.rpartition(" ")[2]))
    return counts


def api_writes(kube, resources=("queuetyworkers", "deployments", "pods", "events")):
    return api_requests(kube, ("POST", "PUT", "PATCH", "APPLY", "DELETE"), resources)
