"""Turns a DSN or a mounted Secret into connection parameters, without ever quoting them."""

from collections.abc import Callable, Mapping
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from queuety.errors import ConfigurationError

Credentials = Callable[[], str]
"""Gives the current DSN. It is asked at every connect, so a rotated password is picked up."""

VALUE_FILES = {
    **{name: name for name in ("uri", "host", "port", "dbname", "user", "password", "sslmode")},
    "database": "dbname",
    "username": "user",
}
TLS_FILES = ("sslrootcert", "sslcert", "sslkey")

# libpq's own defaults wait for hours on a dead peer and settle for a read-only standby.
_DEFAULTS = {
    "application_name": "queuety",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
    "target_session_attrs": "read-write",
}
_MALFORMED = (
    "the database URL is malformed; expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE "
    "with special characters percent-encoded, or libpq's key=value form"
)


def parse(dsn: str) -> dict[str, str]:
    try:
        parsed = conninfo_to_dict(dsn.removeprefix("\ufeff").strip())
    except (psycopg.ProgrammingError, UnicodeError):
        raise ConfigurationError(_MALFORMED) from None  # libpq's message may quote the password
    fields = {key: str(value) for key, value in parsed.items()}
    # A bare @ or / in a password shifts part of it into fields that errors do quote.
    if "://" in dsn and (
        "@" in fields.get("host", "")[1:] + fields.get("dbname", "")
        or fields.get("port", "").strip("0123456789,")
    ):
        raise ConfigurationError(_MALFORMED)
    return fields


def with_defaults(dsn: str) -> str:
    return conninfo({**_DEFAULTS, **parse(dsn), "client_encoding": "UTF8"})


def conninfo(parameters: Mapping[str, str]) -> str:
    return make_conninfo("", **parameters)


def parameters(files: Mapping[str, bytes]) -> dict[str, str]:
    """Merges a Secret's `uri` with its separate keys, however an editor saved them."""
    values = {}
    for name, parameter in VALUE_FILES.items():
        try:
            if value := files.get(name, b"").decode("utf-8-sig").strip("\r\n"):
                values[parameter] = value if name == "password" else value.strip()
        except UnicodeError:
            raise ConfigurationError(f"the database's `{name}` is not UTF-8 text") from None
    if not values.get("uri") and not values.get("host"):
        raise ConfigurationError("the database's credentials have neither a `uri` nor a `host`")
    return parse(values.pop("uri", "")) | values


def from_directory(directory: str | Path) -> str:
    """Reads a mounted Secret."""
    found = {file.name: file for file in Path(directory).glob("*")}
    try:
        files = {name: found[name].read_bytes() for name in VALUE_FILES if name in found}
    except OSError as error:
        raise ConfigurationError(f"cannot read {error.filename}: {error.strerror}") from None
    tls = {name: str(found[name]) for name in TLS_FILES if name in found}
    return conninfo(parameters(files) | tls)
