"""Turns a DSN or a mounted Secret into connection parameters, without ever quoting them."""

from collections.abc import Callable
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from queuety.errors import ConfigurationError

Credentials = Callable[[], str]
"""Gives the current DSN. It is asked at every connect, so a rotated password is picked up."""

VALUE_FILES = ("host", "port", "dbname", "user", "password", "sslmode")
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
    parameters = {key: str(value) for key, value in parsed.items()}
    # A bare @ or / in a password shifts part of it into fields that errors do quote.
    if "://" in dsn and (
        "@" in parameters.get("host", "")[1:] + parameters.get("dbname", "")
        or parameters.get("port", "").strip("0123456789,")
    ):
        raise ConfigurationError(_MALFORMED)
    return parameters


def with_defaults(dsn: str) -> str:
    return make_conninfo("", **{**_DEFAULTS, **parse(dsn), "client_encoding": "UTF8"})


def from_directory(directory: str | Path) -> str:
    """Reads a folder with the file `uri`, files named after libpq's parameters, or both."""
    folder = Path(directory)
    try:
        values = {
            name: (folder / name).read_text(encoding="utf-8-sig").strip("\r\n")
            for name in ("uri", *VALUE_FILES)
            if (folder / name).exists()
        }
    except UnicodeError:
        raise ConfigurationError(f"a file in {folder} is not UTF-8 text") from None
    except OSError as error:
        raise ConfigurationError(f"cannot read {error.filename}: {error.strerror}") from None
    if not values.get("uri", "").strip() and not values.get("host"):
        raise ConfigurationError(f"{folder} has neither a `uri` nor a `host` file with a value")
    parameters = parse(values.pop("uri", "")) | values
    parameters |= {name: str(folder / name) for name in TLS_FILES if (folder / name).exists()}
    return make_conninfo("", **parameters)
