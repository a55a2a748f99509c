"""TLS to PostgreSQL, with an authority and a client certificate from Secrets."""

import shutil
import subprocess

import pytest

from tests.cluster.fixtures import eventually
from tests.support import database as databases
from tests.test_operator.harness import free_port, put_secret, wait_for_reason, worker

pytestmark = [pytest.mark.apiserver, pytest.mark.usefixtures("operator")]


def certify(folder, name, subject, *extensions):
    signer = ("-CA", "ca.crt", "-CAkey", "ca.key") if extensions else ()
    command = [
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-noenc", "-subj", f"/CN={subject}", "-keyout", f"{name}.key", "-out", f"{name}.crt"),
        *signer,
        *(word for extension in extensions for word in ("-addext", extension)),
    ]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture
def tls_port(tmp_path):
    """A server that admits only clients with a certificate."""
    certify(tmp_path, "ca", "test authority")
    certify(tmp_path, "stranger", "another authority")
    certify(tmp_path, "server", "db", "basicConstraints=CA:FALSE", "subjectAltName=IP:127.0.0.1")
    certify(tmp_path, "client", databases.ROLE, "basicConstraints=CA:FALSE")
    with databases.server(port=free_port()) as server:
        server.stop()
        owner = server.data.stat()
        for name in ("ca.crt", "server.crt", "server.key"):
            shutil.chown(shutil.copy(tmp_path / name, server.data), owner.st_uid, owner.st_gid)
        (server.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 cert\n")
        server.settings |= {"listen_addresses": "127.0.0.1", "ssl": "on", "ssl_ca_file": "ca.crt"}
        server.start()
        yield server.settings["port"]


def test_certificates_come_from_secret_keys(kube, tls_port, tmp_path, release):
    address = f"{databases.ROLE}@127.0.0.1:{tls_port}/{databases.TEMPLATE}"
    put_secret(kube, "db", {"uri": f"postgresql://{address}?sslmode=verify-full"})
    keys = {"ca.crt": "ca.crt", "tls.crt": "client.crt", "tls.key": "client.key"}
    pems = {key: (tmp_path / file).read_text() for key, file in keys.items()}
    pems["stranger"] = (tmp_path / "stranger.crt").read_text()
    pems["ca.crt"] = "\ufeff" + pems["ca.crt"]
    put_secret(kube, "tls", pems)

    def with_tls(name, **tls):
        return worker(name, {"secretRef": {"name": "db"}, "tls": tls}, replicas=0)

    ref = {"name": "tls"}
    kube.apply(
        with_tls("complete", ca=ref, cert=ref, key=ref),
        with_tls("anonymous", ca=ref),
        with_tls("distrustful", ca=ref | {"key": "stranger"}, cert=ref, key=ref),
    )
    wait_for_reason(kube, "complete", "ScaledToZero")
    for name, words in {"anonymous": "client certificate", "distrustful": "verify failed"}.items():
        assert words in wait_for_reason(kube, name, "DatabaseUnreachable")["message"]

    assert list(release.folder.glob("*/sslkey"))
    kube.kubectl("delete", "queuetyworkers", "--all")
    eventually(lambda: not list(release.folder.glob("*/sslkey")), "the copies of the key to go")
