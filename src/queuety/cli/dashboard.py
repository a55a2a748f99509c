"""`queuety dashboard`."""

import click

from queuety.cli.settings import database_url, variable
from queuety.errors import ConfigurationError

TOKEN_VARIABLE = "QUEUETY_DASHBOARD_TOKEN"
SHORTEST_TOKEN = 16
LOOPBACK = ("127.0.0.1", "::1", "localhost")


@click.command(context_settings={"show_default": True})
@click.option(
    "--host",
    default=LOOPBACK[0],
    envvar="QUEUETY_DASHBOARD_HOST",
    show_envvar=True,
    help="The address to listen on.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8321,
    envvar="QUEUETY_DASHBOARD_PORT",
    show_envvar=True,
    help="0 takes any free one.",
)
def dashboard(host: str, port: int) -> None:
    """Serve the web dashboard.

    It always demands a token: QUEUETY_DASHBOARD_TOKEN, of at least 16 characters. On loopback it
    can do without that variable; it then makes up a token, and prints a link that signs you in.
    """
    import asyncio
    import secrets

    from queuety import logs

    try:
        from queuety.dashboard import server
    except ModuleNotFoundError as error:
        raise ConfigurationError(
            f"{error.name} is missing; install Queuety with its `dashboard` extra"
        ) from None

    given = variable(TOKEN_VARIABLE)
    # A made-up token would have to be printed, and a server's output is a log.
    if len(given or "") < SHORTEST_TOKEN and (given or host not in LOOPBACK):
        raise ConfigurationError(
            f"to listen on {host!r}, set {TOKEN_VARIABLE} to at least {SHORTEST_TOKEN} characters, "
            "such as the output of `openssl rand -hex 24`"
        )
    token = given or secrets.token_urlsafe(24)
    if not variable("QUEUETY_DATABASE_DIR"):  # a mounted Secret may still be on its way
        database_url()

    def ready(bound: int) -> None:
        address = f"[{host}]" if ":" in host else host
        click.echo(f"Dashboard: http://{address}:{bound}/{'' if given else f'#token={token}'}")

    logs.configure()
    asyncio.run(server.serve(server.application(database_url, token), host, port, ready))
