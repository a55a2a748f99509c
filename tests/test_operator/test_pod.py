"""The pod template, and what a user's `template` may do to it."""

import copy

import pytest

from queuety_operator.model.problem import Problem
from queuety_operator.plan.pod import build
from queuety_operator.settings import Sidecar
from tests.test_operator.samples import worker

SIDECAR = Sidecar("queuety:1", "Never", {"requests": {"memory": "96Mi"}})


def pod_spec(**spec):
    return build(worker(**spec), SIDECAR, "cluster").template["spec"]


def env(container):
    return {each["name"]: each.get("value") for each in container["env"]}


def with_container(name, **fields):
    return {"spec": {"containers": [{"name": name, **fields}]}}


def test_the_spec_reaches_the_worker_and_the_credentials_do_not():
    spec = pod_spec(queues=["a", "b"], concurrency=4, processes=2, staleTimeoutSeconds=30)
    (main,), (sidecar,) = spec["containers"], spec["initContainers"]
    assert main["command"] == ["queuety", "work", "reports.jobs:app"]
    assert env(main) == {
        "QUEUETY_SOCKET": "/run/queuety/queuety.sock",
        "QUEUETY_QUEUES": "a,b",
        "QUEUETY_CONCURRENCY": "4",
        "QUEUETY_PROCESSES": "2",
        "QUEUETY_STALE_TIMEOUT": "30",
        "QUEUETY_DRAIN_TIMEOUT": "3598",
    }
    assert [mount["name"] for mount in main["volumeMounts"]] == ["queuety-socket"]
    assert env(sidecar)["QUEUETY_DATABASE_DIR"] == sidecar["volumeMounts"][1]["mountPath"]
    assert spec["automountServiceAccountToken"] is False


def test_a_command_replaces_the_worker():
    assert pod_spec(app=None, command=["./loop", "-v"])["containers"][0]["command"] == [
        "./loop",
        "-v",
    ]


@pytest.mark.parametrize(("timeout", "handoff"), [(0, 0), (1, 1), (3, 2), (60, 58)])
def test_the_handoff_comes_before_the_timeout_and_the_kill_well_after(timeout, handoff):
    spec = pod_spec(drain={"timeoutSeconds": timeout})
    for container in spec["containers"] + spec["initContainers"]:
        assert env(container)["QUEUETY_DRAIN_TIMEOUT"] == str(handoff)
    assert spec["terminationGracePeriodSeconds"] == timeout + 10


def test_a_revision_follows_the_workers_code_and_nothing_else():
    def revision(sidecar=SIDECAR, cluster="cluster", **spec):
        return build(worker(**spec), sidecar, cluster).revision

    assert revision() == revision(replicas=5) == revision(Sidecar("queuety:2", "Always", {}))
    changed = [
        revision(),
        revision(image="reports:2"),
        revision(app="other:app"),
        revision(template=with_container("worker", env=[{"name": "PLUGINS", "value": "all"}])),
        revision(cluster="another"),
    ]
    assert len(set(changed)) == len(changed)


def test_a_template_merges_by_container_name():
    gpu = {"limits": {"nvidia.com/gpu": 1}}
    patient = {"key": "node.kubernetes.io/unreachable", "operator": "Exists"}
    template = {
        "metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}},
        "spec": {
            "serviceAccountName": "reports",
            "nodeSelector": {"pool": "gpu"},
            "tolerations": [patient],
            "securityContext": {"fsGroup": 7},
            "volumes": [{"name": "data", "emptyDir": {}}],
            "initContainers": [{"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"}],
            "containers": [
                {"name": "logs", "image": "logs:1"},
                {"name": "sidecar", "resources": {"limits": {"memory": "64Mi"}}},
                {
                    "name": "worker",
                    "resources": gpu,
                    "env": [{"name": "MODE", "value": "fast"}],
                    "volumeMounts": [{"name": "data", "mountPath": "/run/queuety-data"}],
                },
            ],
        },
    }
    original = copy.deepcopy(template)
    merged = build(worker(template=template), SIDECAR, "cluster").template
    spec = merged["spec"]
    (main, logs), (proxy, sidecar) = spec["containers"], spec["initContainers"]

    assert template == original
    assert merged["metadata"]["labels"] == {"team": "a", "queuety.dev/worker": "reports"}
    assert merged["metadata"]["annotations"] == {"note": "b"}
    assert (logs["image"], proxy["image"], sidecar["image"]) == ("logs:1", "proxy:1", "queuety:1")
    assert (main["resources"], env(main)["MODE"]) == (gpu, "fast")
    assert "QUEUETY_SOCKET" in env(main)
    assert [mount["name"] for mount in main["volumeMounts"]] == ["queuety-socket", "data"]
    assert sidecar["resources"] == {"limits": {"memory": "64Mi"}}
    assert [each["name"] for each in spec["volumes"]] == [
        "queuety-socket",
        "queuety-database",
        "data",
    ]
    assert (spec["serviceAccountName"], spec["nodeSelector"]) == ("reports", {"pool": "gpu"})
    assert "automountServiceAccountToken" not in spec
    assert spec["securityContext"].keys() == {"fsGroup", "runAsNonRoot", "seccompProfile"}
    assert [each for each in spec["tolerations"] if each["key"] == patient["key"]] == [patient]


def test_a_worker_that_runs_as_root_leaves_the_sidecar_unprivileged():
    spec = pod_spec(template={"spec": {"securityContext": {"runAsUser": 0, "runAsNonRoot": False}}})
    assert spec["securityContext"]["runAsNonRoot"] is False
    assert spec["initContainers"][0]["securityContext"]["runAsUser"] == 10001


def mount(path, name="data"):
    return [{"name": name, "mountPath": path}]


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ({"metadata": {"labels": {"queuety.dev/worker": "x"}}}, "label queuety.dev/worker"),
        ({"spec": {"terminationGracePeriodSeconds": 1}}, "use spec.drain.timeoutSeconds"),
        ({"spec": {"restartPolicy": "Never"}}, "restartPolicy"),
        ({"spec": {"volumes": [{"name": "queuety-socket"}]}}, "volume named queuety-socket"),
        ({"spec": {"initContainers": [{"name": "worker"}]}}, "init container named worker"),
        ({"spec": {"containers": [{"name": "a"}], "initContainers": [{"name": "a"}]}}, "one name"),
        (with_container("sidecar", command=["sh"]), "the sidecar's command"),
        (with_container("sidecar", lifecycle={}), "the sidecar's lifecycle"),
        (with_container("sidecar", env=[{"name": "QUEUETY_POD_UID"}]), "QUEUETY_POD_UID"),
        (with_container("sidecar", volumeMounts=mount("/etc/queuety/database/uri")), "under"),
        (with_container("worker", image="other:1"), "use spec.image"),
        (with_container("worker", env=[{"name": "QUEUETY_QUEUES"}]), "use spec.queues"),
        (with_container("worker", volumeMounts=mount("/var/run/a/../queuety/")), "/run/queuety"),
        (
            with_container("worker", volumeMounts=mount("/db", "queuety-database")),
            "only the sidecar",
        ),
    ],
)
def test_a_template_cannot_break_the_wiring(template, words):
    with pytest.raises(Problem, match=words) as refusal:
        pod_spec(template=template)
    assert refusal.value.reason == "InvalidTemplate"


def test_a_client_key_is_readable_by_the_sidecar_alone():
    tls = {name: {"name": "tls", "key": f"{name}.pem"} for name in ("ca", "cert", "key")}
    spec = pod_spec(database={"secretRef": {"name": "db", "key": "url"}, "tls": tls})
    assert [source["secret"]["items"] for source in spec["volumes"][1]["projected"]["sources"]] == [
        [{"key": "url", "path": "uri"}],
        [
            {"key": "ca.pem", "path": "sslrootcert"},
            {"key": "cert.pem", "path": "sslcert"},
            {"key": "key.pem", "path": "sslkey", "mode": 0o440},
        ],
    ]
    assert spec["initContainers"][0]["securityContext"]["runAsGroup"] == 0
