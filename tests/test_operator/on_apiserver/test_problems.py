"""Whatever is wrong with one QueuetyWorker is named in its status, and harms no other."""

import json

import pytest

from tests.cluster.fixtures import eventually
from tests.test_operator.harness import (
    events_of,
    free_port,
    wait_for_deployment,
    wait_for_reason,
    worker,
)
from tests.test_operator.scene import live_pods

pytestmark = [pytest.mark.apiserver, pytest.mark.usefixtures("operator")]


def assert_reported(kube, name, reason, words):
    condition = wait_for_reason(kube, name, reason)
    assert condition["status"] == "False"
    assert words in condition["message"]

    def warned():
        events = [each for each in events_of(kube, name) if each["type"] == "Warning"]
        return any(each["reason"] == reason and words in each["message"] for each in events)

    eventually(warned, f"an Event about {reason}")


def test_a_missing_secret_is_named_and_awaited(kube, new_database):
    kube.apply(worker("reports", {"secretRef": {"name": "late", "key": "uri"}}, replicas=0))
    assert_reported(kube, "reports", "SecretMissing", "no Secret late")

    new_database(kube, secret="late")
    wait_for_reason(kube, "reports", "ScaledToZero")
    eventually(lambda: "Recovered" in [each["reason"] for each in events_of(kube, "reports")], "it")


def test_a_secret_in_another_namespace_does_not_count(database, new_namespace):
    other = new_namespace()
    other.apply(worker("reports", database.ref))
    assert_reported(other, "reports", "SecretMissing", other.namespace)


def test_bad_templates_are_named_while_other_workers_go_on(kube, database):
    def container(**fields):
        return {"spec": {"containers": [{"name": "worker", **fields}]}}

    cases = {
        "typo": ({"spec": {"nodeSelectr": {}}}, "nodeSelectr"),
        "type": ({"spec": {"hostNetwork": "yes"}}, "hostNetwork"),
        "value": ({"spec": {"dnsPolicy": "Sometimes"}}, "dnsPolicy"),
        "quantity": (container(resources={"limits": {"memory": "lots"}}), "quantities"),
        "mount": (container(volumeMounts=[{"name": "absent", "mountPath": "/a"}]), "absent"),
        "wiring": (container(env=[{"name": "QUEUETY_SOCKET", "value": "/a"}]), "QUEUETY_SOCKET"),
    }
    privileged = container(securityContext={"capabilities": {"add": ["SYS_ADMIN"]}})
    kube.apply(
        *(worker(name, database.ref, template=template) for name, (template, _) in cases.items()),
        worker("privileged", database.ref, template=privileged),
        worker("good", database.ref, replicas=0),
    )
    for name, (_, words) in cases.items():
        assert_reported(kube, name, "InvalidTemplate", words)
    assert_reported(kube, "privileged", "PodsRefused", "PodSecurity")
    wait_for_reason(kube, "good", "ScaledToZero")

    kube.apply(worker("typo", database.ref, replicas=0))
    wait_for_reason(kube, "typo", "ScaledToZero")


def test_a_bad_edit_leaves_the_running_deployment_alone(kube, database):
    kube.apply(worker("reports", database.ref))
    before = wait_for_deployment(kube, "reports")["spec"]
    kube.apply(worker("reports", database.ref, template={"spec": {"nodeSelectr": {}}}))
    wait_for_reason(kube, "reports", "InvalidTemplate")
    assert kube.get("deployment", "reports")["spec"] == before


@pytest.mark.parametrize("bad", [{"nodeSelectr": {}}, {"restartPolicy": "Never"}])
def test_the_last_good_template_still_scales(kube, database, bad):
    kube.apply(worker("reports", database.ref, replicas=0))
    before = wait_for_deployment(kube, "reports")["spec"]
    kube.apply(worker("reports", database.ref, replicas=2, template={"spec": bad}))
    wait_for_reason(kube, "reports", "InvalidTemplate")
    assert kube.get("deployment", "reports")["spec"] == before | {"replicas": 2}

    kube.apply(worker("reports", database.ref, replicas=0))
    wait_for_reason(kube, "reports", "ScaledToZero")


def test_a_pod_that_cannot_start_is_named(kube, database):
    kube.apply(worker("reports", database.ref))
    (pod,) = live_pods(kube, "reports", 1)
    waiting = {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "reports:1"'}
    status = {"containerStatuses": [{"name": "worker", "state": {"waiting": waiting}}]}
    kube.patch("pod", pod["metadata"]["name"], {"status": status}, "--subresource=status")
    assert_reported(kube, "reports", "PodsFailing", "container worker: ImagePullBackOff")


def test_someone_elses_deployment_is_not_taken_over(kube, database):
    kube.kubectl("create", "deployment", "reports", "--image=theirs:1", "--replicas=0")
    kube.apply(worker("reports", database.ref))
    assert_reported(kube, "reports", "DeploymentConflict", "belongs to something else")
    assert kube.get("deployment", "reports")["metadata"]["generation"] == 1

    kube.kubectl("delete", "deployment", "reports")
    wait_for_reason(kube, "reports", "PodsStarting")


def test_a_newer_schema_is_refused(kube, database):
    database.query("CREATE TABLE queuety_migrations AS SELECT 9999 AS version")
    kube.apply(worker("reports", database.ref))
    assert_reported(kube, "reports", "SchemaMismatch", "version 9999")


def test_a_schema_that_moves_on_is_noticed(kube, database):
    kube.apply(worker("reports", database.ref, replicas=0))
    wait_for_reason(kube, "reports", "ScaledToZero")
    database.query("INSERT INTO queuety_migrations VALUES (9999)")
    assert_reported(kube, "reports", "SchemaMismatch", "version 9999")


def test_bad_credentials_are_named_and_never_quoted(kube, database, operator, tmp_path):
    password, keylog = "s3cr3t-w0rd", tmp_path / "keylog"
    server = database.pod_dsn.rpartition("@")[2]
    base = f"postgresql://postgres:{password}@{server}"
    closed = f"postgresql://postgres:{password}@127.0.0.1:{free_port()}/db"
    cases = {
        "wrong": (base, "DatabaseUnreachable", "password authentication failed"),
        "closed": (closed, "DatabaseUnreachable", "Connection refused"),
        "malformed": (f"postgresql://u:a@{password}@{server}", "SecretInvalid", "malformed"),
        "nonsense": (password, "SecretInvalid", "malformed"),
        "writes": (f"{base}?sslkeylogfile={keylog}", "SecretInvalid", "sslkeylogfile"),
        "reads": (f"{base}?passfile={keylog}", "SecretInvalid", "passfile is not allowed"),
        "socket": (f"host={tmp_path} user=u password={password}", "SecretInvalid", "Unix sockets"),
    }
    literals = [f"--from-literal={key}={dsn}" for key, (dsn, *_) in cases.items()]
    kube.kubectl("create", "secret", "generic", "bad", *literals)
    cases["absent"] = (None, "SecretInvalid", "has no key absent")
    kube.apply(*(worker(key, {"secretRef": {"name": "bad", "key": key}}) for key in cases))

    for name, (_, reason, words) in cases.items():
        assert_reported(kube, name, reason, words)
    assert password not in json.dumps(kube.items("queuetyworkers,events,deployments,pods"))
    assert password not in operator.log
    assert not keylog.exists()
