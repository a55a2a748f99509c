"""The chart and the CRD, with real Helm."""

import secrets
import shutil

import pytest
import yaml

from tests.cluster.fixtures import CHART, CommandFailed, eventually
from tests.test_operator.harness import Release, wait_for_deployment, wait_for_reason, worker

pytestmark = pytest.mark.apiserver


@pytest.fixture
def install(kube, tmp_path):
    """Installs the chart in the test's namespace, which enforces `restricted`."""
    releases = []
    yield lambda *values: releases.append(Release(kube, tmp_path, *values)) or releases[-1]
    for release in releases:
        release.uninstall()


class ChartCopy:
    """The chart under another API group, whose CRD can come and go."""

    def __init__(self, folder):
        group = f"{secrets.token_hex(4)}.queuety.test"
        self.path, self.crd_name = shutil.copytree(CHART, folder), f"queuetyworkers.{group}"
        self.crd = self.path / "crd.yaml"
        self._edit("queuety.dev", group)
        self._edit("[qw]", "[]")

    def change_schema(self):
        self._edit("maximum: 256", "maximum: 999")

    def _edit(self, old, new):
        self.crd.write_text(self.crd.read_text().replace(old, new))

    def is_changed_in(self, kube):
        return "maximum: 999" in kube.kubectl("get", "crd", self.crd_name, "-o=yaml")


@pytest.fixture
def chart(kube, tmp_path):
    yield (copy := ChartCopy(tmp_path / "chart"))
    kube.helm("uninstall", "copy", "--ignore-not-found")
    kube.kubectl("delete", "crd", copy.crd_name, "--ignore-not-found", "--wait=false")


def test_the_crd_by_helm_and_then_kubectl_upgrades_and_survives(kube, chart):
    kube.helm("install", "copy", chart.path, "--set=replicas=0")
    kube.kubectl("apply", "-f", chart.crd)
    chart.change_schema()
    kube.helm("upgrade", "copy", chart.path)
    assert chart.is_changed_in(kube)

    kube.helm("uninstall", "copy")
    assert chart.is_changed_in(kube)
    kube.helm("install", "copy", chart.path, "--set=replicas=0")


def test_the_crd_by_kubectl_and_then_helm_upgrades_and_survives(kube, chart):
    kube.kubectl("apply", "-f", chart.crd)
    kube.helm("install", "copy", chart.path, "--set=replicas=0")
    kube.helm("upgrade", "copy", chart.path)

    chart.change_schema()
    with pytest.raises(CommandFailed, match="ownership"):
        kube.helm("upgrade", "copy", chart.path)
    kube.helm("upgrade", "copy", chart.path, "--take-ownership", "--force-conflicts")
    assert chart.is_changed_in(kube)

    kube.helm("uninstall", "copy")
    assert chart.is_changed_in(kube)


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("replica=3", "replica"),
        ("image.pullPolicy=Sometimes", "pullPolicy"),
        ("image.repo=a", "repo"),
        ("sidecar.resources.limit.memory=1Gi", "limit"),
        ("resources.limits.memroy=1Gi", "memroy"),
        ("namespaces={Not_A_Name}", "namespaces"),
    ],
)
def test_mistaken_values_are_refused(cluster, value, named):
    with pytest.raises(CommandFailed, match=f"(?s)schema.*{named}"):
        cluster.helm("template", "queuety", CHART, f"--set={value}")


def test_the_operators_pods_are_restricted_and_its_image_reaches_the_sidecar(
    kube, install, database
):
    image = "image.repository=example.org/queuety,image.tag=20270101,image.pullPolicy=Never"
    release = install(image, "sidecar.resources.limits.memory=1Gi", "nodeSelector.pool=ops")
    eventually(lambda: len(kube.items("pods")) == 2, "the operator's two pods")
    pod = kube.items("pods")[0]["spec"]
    assert pod["containers"][0]["image"] == "example.org/queuety:20270101"
    assert pod["nodeSelector"] == {"pool": "ops"}

    release.operator()
    kube.apply(worker("reports", database.ref))
    before = wait_for_deployment(kube, "reports")
    (sidecar,) = before["spec"]["template"]["spec"]["initContainers"]
    assert (sidecar["image"], sidecar["imagePullPolicy"]) == (
        pod["containers"][0]["image"],
        "Never",
    )
    assert sidecar["resources"]["limits"] == {"memory": "1Gi"}

    # Neither a new operator nor the lack of one touches the worker.
    release.stop_operators()
    kube.kubectl("scale", "queuetyworker/reports", "--replicas=0")
    release.operator()
    wait_for_reason(kube, "reports", "ScaledToZero")
    release.uninstall()
    assert kube.get("deployment", "reports")["spec"]["template"] == before["spec"]["template"]
    kube.kubectl("delete", "queuetyworker/reports", "--timeout=5s")
    eventually(lambda: not kube.get("deployment", "reports"), "the Deployment to go")


def test_the_operator_has_no_rights_beyond_its_job(kube, install):
    install("replicas=0")
    account = f"--as=system:serviceaccount:{kube.namespace}:queuety-operator"

    def may(*request):
        try:
            return kube.kubectl("auth", "can-i", account, *request).strip() == "yes"
        except CommandFailed:
            return False

    assert may("get", "secrets", "--all-namespaces")
    for request in (
        *("list secrets", "watch secrets", "create pods", "create pods --subresource=exec"),
        *("delete deployments", "patch queuetyworkers", "get nodes", "list namespaces"),
        *("patch customresourcedefinitions", "patch leases/another", "get configmaps"),
    ):
        assert not may(*request.split()), request


def test_named_namespaces_need_only_roles(kube, install, new_namespace, new_database):
    served, doomed, other = new_namespace(), new_namespace(), new_namespace()
    release = install(f"namespaces={{{doomed.namespace},{served.namespace}}}", "resyncSeconds=1")
    kinds = {each["kind"] for each in yaml.safe_load_all(kube.helm("get", "manifest", "queuety"))}
    assert kinds - {"CustomResourceDefinition"} == {
        *("ServiceAccount", "Role", "RoleBinding", "Deployment")
    }

    # A namespace that is deleted takes its Role along.
    doomed.kubectl("delete", "roles", "--all")
    operator = release.operator()
    for namespace in (other, served):
        namespace.apply(worker("reports", new_database(namespace).ref, replicas=0))
    wait_for_reason(served, "reports", "ScaledToZero")
    assert not other.get("deployment", "reports")
    assert f"cannot list {doomed.namespace}" in operator.log


def test_the_dashboard_is_optional_and_needs_its_secrets(kube, install):
    with pytest.raises(CommandFailed, match=r"needs dashboard\.token\.secretName"):
        install("dashboard.enabled=true")
    secret_names = "dashboard.token.secretName=token,dashboard.database.secretName=db"
    install("replicas=0,dashboard.enabled=true", secret_names)

    selector = kube.get("service", "queuety-dashboard")["spec"]["selector"]
    labels = ",".join(f"{name}={value}" for name, value in selector.items())
    (pod,) = eventually(lambda: kube.items("pods", f"-l={labels}"), "the dashboard's pod")
    assert pod["spec"]["containers"][0]["command"] == ["queuety", "dashboard"]
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["database"]
