"""Commands that act on the database itself."""

import click

from queuety.cli import shared


@click.command()
def migrate() -> None:
    """Create or upgrade the schema in QUEUETY_DATABASE_URL."""
    from queuety.store import schema

    applied = shared.on_database(schema.migrate)
    state = f"Applied {applied} migration(s); the" if applied else "Nothing to do: the"
    click.echo(f"{state} schema is at version {schema.latest_version()}.")


@click.command()
def recover() -> None:
    """Requeue dead jobs now, as the operator and the sidecars do by themselves."""
    from queuety.store.sweep import recover

    def waiting(seconds: float) -> None:
        click.echo(
            f"Nothing has reported to this database lately; sidecars get {seconds:.0f} s to do so.",
            err=True,
        )

    requeued = shared.on_database(lambda session: recover(session, waiting))
    click.echo(f"Recovered {len(requeued)} job(s).")
