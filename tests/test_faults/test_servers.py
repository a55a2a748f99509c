"""The server changes under running jobs: a failover, a new password, TLS, strict role settings."""

import contextlib
import os
import socket
import subprocess

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.types.json import Jsonb

from queuety import Queuety, Unavailable
from queuety.dev.postgres import Postgres
from tests.support.database import ROLE, Database, administer
from tests.support.waiting import throughout, until
from tests.test_faults.handlers import APP
from tests.test_faults.rig import (
    Sweeper,
    await_count,
    await_slots,
    lines,
    own_server,
    start_worker,
    untouched,
)

OUR_CONNECTIONS = "FROM pg_stat_activity WHERE application_name = 'queuety'"


def ask(server, query):
    with psycopg.connect(server.dsn(), autocommit=True) as conn:
        return conn.execute(query).fetchone()[0]


def give_to(server, path):
    owner = server.data.stat()
    os.chown(path, owner.st_uid, owner.st_gid)


def admit(server, rule):
    """Lets the tests' own role in as before, and everyone else by `rule`."""
    (server.data / "pg_hba.conf").write_text(f"local all postgres trust\n{rule}\n")
    server.stop()
    server.start()


def standby_of(primary):
    data = primary.data.with_name("standby")
    data.mkdir(mode=0o700)
    give_to(primary, data)
    backup = ("--pgdata", data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
    assert primary.spawn("pg_basebackup", "--dbname", primary.dsn(), *backup).wait() == 0
    return Postgres(data, primary.data.with_name("standby-socket"), settings={"fsync": "off"})


def test_everything_moves_to_a_promoted_standby(cues, gate, journal):
    with own_server() as (old, before, _, site), standby_of(old) as new:
        both = make_conninfo(before.dsn, host=f"{old.socket_dir},{new.socket_dir}")
        with (
            contextlib.closing(Queuety(both)) as app,
            contextlib.closing(Queuety(both)) as reader,
            contextlib.closing(Sweeper(both)) as operator,
            contextlib.closing(Database(new.dsn(before.name, ROLE))) as db,
        ):
            start_worker(site, APP, both, concurrency=3, stale_timeout=2)
            beating, stream = app.dispatch("steady", cues), app.dispatch("trickle", cues)
            before.progress(stream, "streaming_chunks")
            assert reader.job(beating).status == "processing"

            administer(old, "ALTER SYSTEM SET default_transaction_read_only = on")
            administer(old, "SELECT pg_reload_conf()")
            until(lambda: ask(old, "SHOW transaction_read_only") == "on" and operator.errors)
            written = ask(old, "SELECT pg_current_wal_lsn()")
            until(lambda: ask(new, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))
            assert ask(new, "SELECT pg_promote()")

            reached = db.progress(beating, "n")
            until(lambda: db.progress(beating, "n") > reached)
            throughout(3, lambda: untouched(db))
            gate.touch()
            db.reach(app.dispatch("echo"), "completed")
            total = app.wait(stream, 20).result["chunks"]
            assert db.chunks(stream) == [f"{n} " for n in range(total)]
            db.reach(beating, "completed")
            assert reader.job(beating).status == "completed"
            assert lines(journal).count("start") == 2
            until(lambda: ask(old, f"SELECT count(*) {OUR_CONNECTIONS}") == 0, 10)


def test_new_connections_use_a_rotated_password(cues, gate, journal, tmp_path):
    with own_server() as (server, own, _, site):
        administer(server, f"ALTER ROLE {ROLE} PASSWORD 'old-secret'")
        admit(server, "local all all scram-sha-256")
        secret = tmp_path / "secret"
        secret.mkdir()
        (secret / "uri").write_text(own.dsn)
        (secret / "password").write_text("old-secret")
        pod = site.pod(database_url=None, database_dir=secret)
        pod.worker(APP)
        with contextlib.closing(Database(server.dsn(own.name))) as db:
            job = db.value(
                "INSERT INTO queuety_jobs (handler, payload) VALUES ('steady', %s) RETURNING id",
                Jsonb(cues),
            )
            db.progress(job, "n")
            serving = pod.sidecar.children()

            administer(server, f"ALTER ROLE {ROLE} PASSWORD 'new-secret'")
            administer(server, f"SELECT pg_terminate_backend(pid) {OUR_CONNECTIONS}")
            pod.sidecar.says("password authentication failed")
            (secret / "password").write_text("new-secret")
            gate.touch()
            db.reach(job, "completed")
        assert pod.sidecar.children() == serving
        assert lines(journal) == ["start"]
        assert "-secret" not in pod.sidecar.output


def certify(folder, name, subject, issuer=None):
    signing = ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"] if issuer else []
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={subject}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", *signing),
            *("-keyout", f"{name}.key", "-out", f"{name}.crt"),
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )


def test_tls_with_a_verified_server_and_a_client_certificate(tmp_path):
    certify(tmp_path, "ca", "an authority")
    certify(tmp_path, "server", "localhost", issuer="ca")
    certify(tmp_path, "client", ROLE, issuer="ca")
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]

    with own_server(listen_addresses="127.0.0.1", port=port) as (server, db, _, site):
        for name in ("ca.crt", "server.crt", "server.key"):
            (server.data / name).touch(0o600)
            (server.data / name).write_bytes((tmp_path / name).read_bytes())
            give_to(server, server.data / name)
        server.settings |= {"ssl": "on", "ssl_ca_file": "ca.crt"}
        admit(server, "hostssl all all 127.0.0.1/32 cert")

        uri = f"postgresql://{ROLE}@localhost:{port}/{db.name}?sslmode=verify-full"
        files = {"sslrootcert": "ca.crt", "sslcert": "client.crt", "sslkey": "client.key"}
        secret = tmp_path / "secret"
        secret.mkdir()
        (secret / "uri").write_text(uri)
        for key, name in files.items():
            (secret / key).symlink_to(tmp_path / name)  # as Kubernetes mounts a Secret
        site.pod(database_url=None, database_dir=secret).worker(APP)

        dsn = make_conninfo(uri, **{key: str(secret / key) for key in files})
        with contextlib.closing(Queuety(dsn)) as app:
            payload = {"text": "x" * 1_000_000}  # many TLS records
            assert app.wait(app.dispatch("echo", payload), 20).result == payload
        for flaw, complaint in (
            ({"host": "127.0.0.1"}, "does not match host name"),
            ({"sslcert": str(tmp_path / "missing")}, "client certificate"),
        ):
            with pytest.raises(Unavailable, match=complaint):
                Queuety(make_conninfo(dsn, hostaddr="127.0.0.1", **flaw)).dispatch("echo")


def test_strict_settings_on_the_database_change_no_outcome(postgres, app, db, worker):
    for setting in (
        "default_transaction_isolation = serializable",
        "idle_session_timeout = 700",
        "statement_timeout = 5000",
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Pacific/Chatham'",
        "standard_conforming_strings = off",
    ):
        administer(postgres, f"ALTER DATABASE {db.name} SET {setting}")
    db.rows("SET idle_session_timeout = 0")
    worker(concurrency=4)
    worker(concurrency=4)
    await_slots(db, 8)
    hung = app.dispatch("reads_a_silent_socket", stale_timeout=1)
    app.dispatch_many("echo", [{"path": "a\\b"}] * 500)
    assert app.wait(hung, 20).status == "completed"
    await_count(db, "completed", 501)
    assert db.column("SELECT cause FROM queuety_job_events WHERE charged") == ["stale"]
