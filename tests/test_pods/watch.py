"""What happens to the pods of a namespace, and when."""

import json
import subprocess
import threading
import time
from dataclasses import dataclass, field

from tests.cluster.fixtures import Kube, Manifest


@dataclass(frozen=True)
class Pod:
    """One version of a pod."""

    raw: Manifest
    seen_at: float = field(default_factory=time.time)
    gone: bool = False

    @property
    def name(self) -> str:
        return self.raw["metadata"]["name"]

    @property
    def node(self) -> str | None:
        return self.raw["spec"].get("nodeName")

    @property
    def annotations(self) -> dict[str, str]:
        return self.raw["metadata"].get("annotations", {})

    @property
    def terminating(self) -> bool:
        return "deletionTimestamp" in self.raw["metadata"]

    @property
    def ready(self) -> bool:
        conditions = self.raw["status"].get("conditions", [])
        return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

    def container(self, name: str) -> Manifest:
        """The status of a container."""
        status = self.raw["status"]
        statuses = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return next((s for s in statuses if s["name"] == name), {})

    def exit_codes(self) -> dict[str, int]:
        names = ("worker", "sidecar")
        return {name: self.container(name)["state"]["terminated"]["exitCode"] for name in names}

    def container_id(self, name: str) -> str:
        return self.container(name)["containerID"].partition("://")[2]


class PodWatch:
    """One long watch: it misses no change, and costs far less than polling with kubectl."""

    def __init__(self, kube: Kube) -> None:
        self.history: list[Pod] = []
        path = f"/api/v1/namespaces/{kube.namespace}/pods?watch=true"
        self._kubectl = subprocess.Popen(
            ["kubectl", "--kubeconfig", kube.kubeconfig, "get", "--raw", path],
            stdout=subprocess.PIPE,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def __getitem__(self, name: str) -> Pod:
        return self.versions(name)[-1]

    def versions(self, name: str) -> list[Pod]:
        return [pod for pod in self.history if pod.name == name]

    def terminating_since(self, name: str) -> float:
        return next(pod.seen_at for pod in self.versions(name) if pod.terminating)

    def ever(self) -> list[Pod]:
        """The last version of every pod that has existed."""
        return list({pod.name: pod for pod in self.history}.values())

    def existing(self) -> list[Pod]:
        return [pod for pod in self.ever() if not pod.gone]

    def active(self) -> list[Pod]:
        return [pod for pod in self.existing() if not pod.terminating]

    def close(self) -> None:
        self._kubectl.kill()
        self._kubectl.wait()

    def _read(self) -> None:
        with self._kubectl.stdout as lines:
            for line in lines:
                event = json.loads(line)
                if event["type"] != "ERROR":
                    self.history.append(Pod(event["object"], gone=event["type"] == "DELETED"))
