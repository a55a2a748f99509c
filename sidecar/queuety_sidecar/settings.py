from msgspec import Struct

VARIABLE = "QUEUETY_SIDECAR_SETTINGS"
"""How they reach the serving process. A command line would show the DSN to every user."""


class Settings(Struct, frozen=True, kw_only=True):
    socket: str
    database_url: str | None
    database_dir: str | None
    health_port: int | None
    # For workers that name none of their own.
    queues: list[str]
    stale_timeout: float
    drain_timeout: float
    # It belongs to one `queuety work`, and ends when its standard input does.
    private: bool
