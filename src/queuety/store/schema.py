"""Numbered, forward-only migrations. The routines are replaced whenever one is applied."""

from importlib.resources import files

from queuety.errors import SchemaError
from queuety.store.session import Connection, Session

_LOCK = 0x7175657565747921  # "queuety!"
_MIGRATION_DEADLINE = 600


def _scripts(folder: str) -> list[bytes]:
    entries = sorted(files("queuety.store").joinpath(folder).iterdir(), key=lambda file: file.name)
    return [file.read_bytes() for file in entries if file.name.endswith(".sql")]


def latest_version() -> int:
    return len(_scripts("migrations"))


async def migrate(session: Session) -> int:
    """Brings the schema up to date in one transaction. Returns how many migrations it applied."""
    async with session.connection() as conn:
        if await _version(conn) == latest_version():
            return 0
    async with session.connection(_MIGRATION_DEADLINE) as conn, conn.transaction():
        await conn.execute(f"SELECT pg_advisory_xact_lock({_LOCK})".encode())
        await conn.execute(
            "CREATE TABLE IF NOT EXISTS queuety_migrations ("
            "version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        current = await _version(conn)
        pending = _scripts("migrations")[current:]
        for version, script in enumerate(pending, current + 1):
            await conn.execute(script)
            await conn.execute("INSERT INTO queuety_migrations VALUES ($1)", (version,))
        if pending:
            # Triggers remember this path, so they work whatever path their caller has.
            await conn.execute(
                "SELECT set_config('search_path', quote_ident(current_schema()), true)"
            )
            for script in _scripts("routines"):
                await conn.execute(script)
        return len(pending)


async def check(session: Session) -> None:
    """Raises SchemaError unless the database has exactly the schema that this code knows."""
    async with session.connection() as conn:
        current = await _version(conn)
    if current < latest_version():
        found = f"has Queuety schema version {current}" if current else "has no Queuety schema"
        raise SchemaError(f"this database {found}; run `queuety migrate`")


async def _version(conn: Connection) -> int:
    if await (await conn.execute("SELECT to_regclass('queuety_migrations')")).fetchone() == (None,):
        return 0
    row = await (await conn.execute("SELECT max(version) FROM queuety_migrations")).fetchone()
    version: int = row[0] or 0 if row else 0
    if version > latest_version():
        raise SchemaError(
            f"this database has Queuety schema version {version}, but this release knows only "
            f"{latest_version()}; upgrade Queuety"
        )
    return version
