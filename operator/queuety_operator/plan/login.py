"""Makes a user's connection parameters safe for the operator, which connects on their behalf."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from queuety_operator.model.problem import Problem

TLS_FILES = ("sslrootcert", "sslcert", "sslkey")

# Anything else is refused: libpq has parameters that read files, write them and load code.
_ALLOWED = {
    *("host", "hostaddr", "port", "dbname", "user", "password", "options"),
    *("sslmode", "sslnegotiation", "sslsni", "channel_binding", "require_auth"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
    *("min_protocol_version", "max_protocol_version"),
    *("target_session_attrs", "load_balance_hosts"),
}
# Harmless, but meant for the sidecar. The operator keeps its own deadlines.
_IGNORED = {
    *("application_name", "fallback_application_name", "client_encoding", "gssencmode"),
    *("connect_timeout", "tcp_user_timeout", "sslcompression", "sslcertmode"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
}
# libpq takes an empty host, or one that starts with / or @, for a Unix socket.
_HOST = re.compile(r"[0-9A-Za-z_:][-0-9A-Za-z_.:]*")


@dataclass(frozen=True)
class Login:
    """Equal logins share one detector, whichever namespaces and Secrets they come from."""

    parameters: tuple[tuple[str, str], ...] = field(repr=False)
    certificates: tuple[tuple[str, bytes], ...] = field(repr=False)

    def __str__(self) -> str:
        values = dict(self.parameters)
        host = values.get("host") or values["hostaddr"]
        return f"{host}:{values['port']}/{values.get('dbname', '')}"


def admit(parameters: Mapping[str, str], files: Mapping[str, bytes], namespace: str) -> Login:
    certificates = {name: files[name] for name in TLS_FILES if name in files}
    kept = {}
    for name, value in parameters.items():
        if name in _IGNORED or name in certificates or not value:
            continue
        if name not in _ALLOWED and (name, value) != ("sslrootcert", "system"):
            hint = "; name certificates in database.tls" if name in TLS_FILES else ""
            raise Problem("SecretInvalid", f"the connection parameter {name} is not allowed{hint}")
        if "\0" in value:  # libpq would stop reading there, and fall back on its local socket
            raise Problem("SecretInvalid", f"the connection parameter {name} contains a NUL")
        kept[name] = value

    addresses = [kept[name] for name in ("host", "hostaddr") if name in kept] or [""]
    if not all(_HOST.fullmatch(host) for hosts in addresses for host in hosts.split(",")):
        raise Problem(
            "SecretInvalid",
            "the database's host must be a name or an IP address; Unix sockets are not allowed",
        )
    if not re.fullmatch(r"[0-9,]+", kept.setdefault("port", "5432")):
        raise Problem("SecretInvalid", "the database's port must be a number")
    if "user" not in kept:
        raise Problem("SecretInvalid", "the credentials name no user")
    if "host" in kept and "hostaddr" not in kept:
        kept["host"] = ",".join(_qualify(host, namespace) for host in kept["host"].split(","))
    return Login(tuple(sorted(kept.items())), tuple(certificates.items()))


def _qualify(host: str, namespace: str) -> str:
    """To a pod, a bare name is a Service in its own namespace. The operator lives in another."""
    bare = "." not in host and ":" not in host and host != "localhost"
    return f"{host}.{namespace}.svc" if bare else host
