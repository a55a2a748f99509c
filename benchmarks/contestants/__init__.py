"""How the harness drives each system. They load on demand, so Queuety runs with no peer there."""

from pkgutil import resolve_name

_CLASSES = {
    "queuety": "queuety:Queuety",
    "pgqueuer": "pgqueuer:PgQueuer",
    "pgqueuer-pool": "pgqueuer:PooledPgQueuer",
    "temporal": "temporal:Temporal",
    "dbos": "dbos:Dbos",
    "plain-sql": "plain_sql:PlainSql",
}
NAMES = tuple(_CLASSES)


def load(name):
    return resolve_name(f"{__name__}.{_CLASSES[name]}")
