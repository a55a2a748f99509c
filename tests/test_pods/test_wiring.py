"""How a worker reaches its sidecar, and the sidecar its database."""

from urllib.parse import urlsplit

import pytest

from tests.cluster.fixtures import eventually
from tests.support.proxy import Proxy
from tests.test_pods.site import NAME


def test_only_the_sidecar_holds_credentials(site):
    site.deploy()
    (pod,) = site.ready(1)
    name = site.database.pod_dsn.rpartition("/")[2]
    search = f"env | grep {name}; grep -Rls -D skip {name} /run /etc /tmp /app; true"

    assert site.shell(pod.name, "sidecar", search)
    assert not site.shell(pod.name, "worker", search)


@pytest.mark.usefixtures("machines")  # only there do pods and tests share an address for it
def test_a_secret_with_separate_keys_and_a_bare_service_name(site):
    url = urlsplit(site.database.dsn)
    ports = [{"name": "postgres", "port": url.port}]
    site.kube.apply(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "pg"},
            "spec": {"ports": ports},
        },
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": "pg", "labels": {"kubernetes.io/service-name": "pg"}},
            "addressType": "IPv4",
            "ports": ports,
            "endpoints": [{"addresses": [url.hostname]}],
        },
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "parts"},
            "stringData": {
                "host": "pg",
                "username": url.username,
                "password": url.password,
                "dbname": url.path[1:],
            },
        },
    )

    site.deploy(database={"secretRef": {"name": "parts"}})

    site.jobs.assert_ran_once(site.dispatch("quick"))


def test_a_worker_that_starts_before_its_sidecar_waits_and_then_works(site):
    # Kubernetes starts a native sidecar first, so this is the operator's pod with a plain one.
    site.deploy(replicas=0)
    deployment = eventually(lambda: site.kube.get("deployment", NAME), "the Deployment")
    spec = deployment["spec"]["template"]["spec"]
    (sidecar,) = spec.pop("initContainers")
    del sidecar["restartPolicy"]
    sidecar["command"] = [
        "sh",
        "-c",
        "until [ -e /dev/shm/go ]; do sleep 0.1; done; exec queuety sidecar",
    ]
    spec["containers"].append(sidecar)
    site.kube.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "early"}, "spec": spec}
    )
    job = site.dispatch("quick")
    eventually(
        lambda: site.pods.history and site.pods["early"].container("worker").get("started"),
        "the worker",
    )
    eventually(
        lambda: "Waiting for" in site.logs("early", "worker"), "the worker to say that it waits"
    )

    site.shell("early", "sidecar", ": > /dev/shm/go")

    assert site.jobs.assert_ran_once(job)["pod"] == "early"
    assert site.pods["early"].container("worker")["restartCount"] == 0


@pytest.mark.usefixtures("machines")  # only there can pods reach a port of the tests'
def test_a_pod_that_is_deleted_while_its_database_is_silent_ends_on_time(site, took):
    url = urlsplit(site.database.dsn)
    with Proxy(url.hostname, url.port, listen=url.hostname) as proxy:
        uri = site.database.dsn.replace(f":{url.port}/", f":{proxy.port}/")
        site.kube.patch("secret", site.database.secret, {"stringData": {"uri": uri}})
        site.deploy(concurrency=2, drain={"timeoutSeconds": 4})
        job, pod = site.start()

        proxy.silence()
        site.delete(pod)
        waiting = site.dispatch("quick")
        site.gone(pod)
        proxy.restore()

        last = site.pods[pod]
        waited = last.seen_at - site.pods.terminating_since(pod)
        took("deletion to pod gone, drain timeout 4, silent database", waited)
        # Had they missed their deadline, the kubelet would have killed them.
        assert last.exit_codes() == {"worker": 0, "sidecar": 0}
        assert site.jobs.assert_ran_once(waiting)["pod"] != pod
        site.jobs.assert_resumed(job, "pod_lost", charged=0)
