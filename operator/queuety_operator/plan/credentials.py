"""From `spec.database` to a folder of files: the sidecar mounts it, and the operator reads it."""

from collections.abc import Mapping
from typing import NamedTuple

from queuety_operator.model.meta import Manifest
from queuety_operator.model.problem import Problem
from queuety_operator.model.worker import DatabaseRef

_USUAL_KEYS = (
    *("uri", "host", "port", "dbname", "database"),
    *("user", "username", "password", "sslmode"),
)
_ALIASES = {"database": "dbname", "username": "user"}


class Source(NamedTuple):
    file: str
    secret: str
    key: str
    optional: bool = False


def sources(database: DatabaseRef) -> list[Source]:
    """Depends on the spec alone, so that no change to a Secret ever restarts a pod."""
    secret, tls = database.secret_ref, database.tls
    if secret.key:
        found = [Source("uri", secret.name, secret.key)]
    else:
        found = [Source(file, secret.name, key) for file, key in sorted(database.keys.items())]
        found += [
            Source(key, secret.name, key, optional=True)
            for key in _USUAL_KEYS
            if _ALIASES.get(key, key) not in database.keys
        ]
    certificates = {"sslrootcert": tls.ca, "sslcert": tls.cert, "sslkey": tls.key}
    return found + [
        Source(file, ref.name, ref.key) for file, ref in certificates.items() if ref and ref.key
    ]


def projection(database: DatabaseRef) -> Manifest:
    """The folder as a projected volume."""
    groups: dict[tuple[str, bool], list[Manifest]] = {}
    for source in sources(database):
        item: Manifest = {"key": source.key, "path": source.file}
        if source.file == "sslkey":
            item["mode"] = 0o440  # libpq refuses a key that everyone can read
        groups.setdefault((source.secret, source.optional), []).append(item)
    return {
        "sources": [
            {"secret": {"name": name, "optional": optional, "items": items}}
            for (name, optional), items in groups.items()
        ]
    }


def files(database: DatabaseRef, secrets: Mapping[str, Mapping[str, bytes]]) -> dict[str, bytes]:
    """The folder's contents, given each Secret's data by name."""
    found = {}
    for source in sources(database):
        data = secrets[source.secret]
        if source.key in data:
            found[source.file] = data[source.key]
        elif not source.optional:
            raise Problem(
                "SecretInvalid",
                f"Secret {source.secret} has no key {source.key}; it has {_list(data)}",
            )
    if not {"uri", "host"} & found.keys():
        name = database.secret_ref.name
        raise Problem(
            "SecretInvalid",
            f"Secret {name} has neither the key uri nor the key host; it has "
            f"{_list(secrets[name])}. Name its keys in database.secretRef.key or database.keys",
        )
    return found


def _list(data: Mapping[str, bytes]) -> str:
    return ", ".join(sorted(data)) or "none"
