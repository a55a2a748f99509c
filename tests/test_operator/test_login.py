"""What a user's connection parameters may ask of the operator."""

import pytest
from psycopg import pq

from queuety_operator.model.problem import Problem
from queuety_operator.plan.login import admit

BASE = {"host": "db.example.org", "user": "app", "password": "s3cr3t", "dbname": "jobs"}


def admitted(files=None, namespace="team", **parameters):
    return admit(BASE | parameters, files or {}, namespace)


@pytest.mark.parametrize(
    "name",
    [
        *("passfile", "service", "servicefile", "sslkeylogfile", "sslcert", "sslkey"),
        *("sslrootcert", "sslcrl", "sslcrldir", "requirepeer", "gsslib", "krbsrvname"),
        *("gssdelegation", "oauth_issuer", "replication", "added_by_a_later_libpq"),
    ],
)
def test_parameters_that_reach_beyond_the_database_are_refused(name):
    with pytest.raises(Problem, match=f"{name} is not allowed") as refusal:
        admitted(**{name: "/private/path"})
    assert "/private/path" not in refusal.value.message


def test_no_parameter_of_this_libpq_lets_a_path_through_to_the_file_system():
    passed = set()
    for option in pq.Conninfo.get_defaults():
        name = option.keyword.decode()
        try:
            login = admitted(**{name: "/a/path"})
        except Problem:
            continue
        passed |= {name} if dict(login.parameters).get(name) == "/a/path" else set()
    assert passed <= {
        *("dbname", "user", "password", "options"),  # sent to the server
        *("sslmode", "sslnegotiation", "sslsni", "channel_binding", "require_auth"),  # keywords
        *("ssl_min_protocol_version", "ssl_max_protocol_version", "target_session_attrs"),
        *("min_protocol_version", "max_protocol_version", "load_balance_hosts"),
    }


@pytest.mark.parametrize(
    "address",
    [
        {"host": ""},
        {"host": "/a/folder"},
        {"host": "@abstract"},
        {"host": "db.example.org,/a/folder"},
        {"host": "db.example.org,"},
        {"host": "", "hostaddr": "192.0.2.1,"},
    ],
)
def test_local_sockets_are_refused(address):
    with pytest.raises(Problem, match="Unix sockets are not allowed"):
        admitted(**address)


def test_a_nul_cannot_cut_off_the_host():
    with pytest.raises(Problem, match="dbname contains a NUL"):
        admitted(dbname="jobs\0")


def test_a_missing_user_is_not_filled_in_with_the_operators():
    with pytest.raises(Problem, match="no user"):
        admitted(user="")


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("db-rw", "db-rw.team.svc"),
        ("a,b.other", "a.team.svc,b.other"),
        ("192.0.2.1", "192.0.2.1"),
        ("2001:db8::1", "2001:db8::1"),
        ("localhost", "localhost"),
    ],
)
def test_a_bare_name_is_a_service_in_the_workers_namespace(host, expected):
    assert dict(admitted(host=host).parameters)["host"] == expected


def test_logins_are_equal_when_they_reach_the_same_tables_in_the_same_way():
    assert admitted() == admitted(namespace="other", port="5432", connect_timeout="0")
    assert admitted() != admitted(password="guess")
    assert admitted() != admitted(options="-c search_path=other")
    assert admitted(host="db") != admitted(host="db", namespace="other")


def test_certificates_come_from_secrets_or_from_the_system():
    login = admitted({"sslrootcert": b"PEM"}, sslrootcert="/where/another/client/had/it")
    assert login.certificates == (("sslrootcert", b"PEM"),)
    assert "sslrootcert" not in dict(login.parameters)
    assert dict(admitted(sslrootcert="system").parameters)["sslrootcert"] == "system"


def test_a_login_prints_without_its_secrets():
    login = admitted({"sslkey": b"s3cr3t"})
    assert str(login) == "db.example.org:5432/jobs"
    assert "s3cr3t" not in repr(login)
