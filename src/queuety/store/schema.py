"""Numbered, forward-only migrations. The routines are replaced whenever one is applied."""

from functools import cache
from importlib.resources import files

from queuety.errors import SchemaError
from queuety.store.session import Contended, Session
from queuety.waiting import ON_LOOP, Waiter

_MIGRATION_DEADLINE = 600
# A script is one transaction. Whoever gets the lock second finds that the version has moved.
_PREAMBLE = b"""
    SELECT pg_advisory_xact_lock(hashtext('queuety_migrations'));
    -- Where Queuety already is, or else the path's first schema. Triggers remember this path, so
    -- they work whatever path their caller has.
    SELECT set_config('search_path', coalesce(
        (SELECT relnamespace::regnamespace::text FROM pg_class
        WHERE oid = to_regclass('queuety_migrations')),
        quote_ident(current_schema()), ''
    ), true);
    CREATE TABLE IF NOT EXISTS queuety_migrations (
        version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now()
    );
    DO $$ BEGIN
        IF (SELECT coalesce(max(version), 0) FROM queuety_migrations) <> %(current)d THEN
            RAISE serialization_failure;
        END IF;
    END $$;
    INSERT INTO queuety_migrations SELECT generate_series(%(current)d + 1, %(latest)d);
"""


def _scripts(folder: str) -> list[bytes]:
    entries = sorted(files("queuety.store").joinpath(folder).iterdir(), key=lambda file: file.name)
    return [file.read_bytes() for file in entries if file.name.endswith(".sql")]


@cache
def latest_version() -> int:
    return len(_scripts("migrations"))


async def migrate(session: Session) -> int:
    """Brings the schema up to date in one transaction. Returns how many migrations it applied."""
    latest = latest_version()
    while (current := await _version(session)) < latest:
        preamble = _PREAMBLE % {b"current": current, b"latest": latest}
        script = b"\n".join([preamble, *_scripts("migrations")[current:], *_scripts("routines")])
        try:
            await session.execute(script, timeout=_MIGRATION_DEADLINE)
        except Contended:
            continue
        break
    return latest - current


async def check(session: Session, waiter: Waiter = ON_LOOP) -> None:
    """Raises SchemaError unless the database has exactly the schema that this code knows."""
    if (current := await _version(session, waiter)) < latest_version():
        found = f"has Queuety schema version {current}" if current else "has no Queuety schema"
        raise SchemaError(f"this database {found}; run `queuety migrate`")


async def _version(session: Session, waiter: Waiter = ON_LOOP) -> int:
    if not await session.execute(b"SELECT to_regclass('queuety_migrations')", waiter=waiter):
        return 0
    newest = await session.execute(b"SELECT max(version) FROM queuety_migrations", waiter=waiter)
    if (version := int(newest or 0)) > latest_version():
        raise SchemaError(
            f"this database has Queuety schema version {version}, but this release knows only "
            f"{latest_version()}; upgrade Queuety"
        )
    return version
