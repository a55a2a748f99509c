"""Faults that only the owner of the machines can cause."""

import subprocess

from tests.cluster.fixtures import REPO
from tests.test_pods.watch import Pod

CTR = "ctr -n k8s.io"


class Machines:
    def node(self, node: str, *action: str) -> str:
        """`partition`, `heal`, `stop`, `start` or `exec CMD...`."""
        return self._cluster("node", node.removeprefix("node-"), *action)

    def apiserver(self, action: str) -> None:
        """`freeze` or `thaw`."""
        self._cluster("apiserver", action)

    def kill(self, pod: Pod, *containers: str, signal: str = "KILL") -> None:
        """Signals every process of whole containers, which nothing inside one can do."""
        kills = [f"{CTR} tasks kill --all -s {signal} {pod.container_id(c)}" for c in containers]
        self.node(pod.node, "exec", "sh", "-c", " && ".join(kills))

    def shell(self, pod: Pod, container: str, script: str) -> None:
        """Works where `kubectl exec` does not: on a node that is cut off."""
        command = f"{CTR} tasks exec --exec-id test {pod.container_id(container)} sh -c"
        self.node(pod.node, "exec", *command.split(), script)

    def runs(self, pod: Pod, container: str) -> bool:
        """Asks the node, whatever the API server believes."""
        tasks = self.node(pod.node, "exec", *CTR.split(), "tasks", "list").splitlines()
        return any(pod.container_id(container) in task and "RUNNING" in task for task in tasks)

    def _cluster(self, *args: str) -> str:
        return subprocess.check_output([REPO / "tests/cluster/cluster", "pods", *args], text=True)
