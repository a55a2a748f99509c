"""The Helm release that all tests share."""

from tests.cluster.fixtures import CHART, Kube, eventually
from tests.test_pods import readme
from tests.test_pods.watch import Pod

NAMESPACE = "queuety"
TAG = "0.1.0"
OPERATOR = "queuety-operator"  # the name of the Deployment and of the Lease


class Release:
    def __init__(self, cluster: Kube) -> None:
        self.kube = cluster.within(NAMESPACE)

    def create_namespace(self) -> None:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.kube.apply(
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": NAMESPACE, "labels": labels},
            }
        )

    def install(self) -> None:
        readme.run(readme.INSTALL, self.kube)
        self.settle()

    def upgrade(self, tag: str) -> None:
        self.kube.helm("upgrade", "queuety", CHART, "--set", f"image.tag={tag}", "--wait")
        self.settle()

    def restore(self) -> None:
        """Undoes whatever a test did to it."""
        if not self.kube.get("deployment", OPERATOR):
            self.install()
        elif any(
            pod.raw["spec"]["containers"][0]["image"] != f"queuety:{TAG}" for pod in self.pods()
        ):
            self.upgrade(TAG)
        else:
            self.settle()

    def uninstall(self) -> None:
        self.kube.helm("uninstall", "queuety", "--ignore-not-found", "--wait")
        eventually(lambda: not self.pods(), "the operator's pods to end")

    def pods(self) -> list[Pod]:
        return [Pod(raw) for raw in self.kube.items("pods", "-l", "app.kubernetes.io/name=queuety")]

    def holder(self) -> str:
        lease = self.kube.get("lease", OPERATOR) or {"spec": {}}
        return lease["spec"].get("holderIdentity") or ""

    def leader(self) -> Pod | None:
        holder = self.holder()
        return next((pod for pod in self.pods() if holder.startswith(pod.name)), None)

    def settle(self) -> Pod:
        """Waits for two ready replicas, and returns the one that leads."""

        def serving() -> bool:
            return [pod.ready and not pod.terminating for pod in self.pods()] == [True, True]

        return eventually(lambda: serving() and self.leader(), "two operators and a leader", 120)

    def logs(self, *flags: str) -> str:
        return self.kube.kubectl("logs", "-l", "app.kubernetes.io/name=queuety", *flags)

    def describe(self) -> None:
        print(self.kube.kubectl("get", "pods,leases", "-o", "wide"))
        print(self.logs("--tail=30", "--prefix"))
