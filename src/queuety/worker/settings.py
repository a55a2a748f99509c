from msgspec import Struct

READY = "ready"
"""What a worker process tells its supervisor once the app is loaded. Anything else is an error."""


class Settings(Struct, frozen=True, kw_only=True):
    app: str  # MODULE:ATTRIBUTE
    socket: str
    queues: list[str]
    concurrency: int
    processes: int
    stale_timeout: float | None
    drain_timeout: float
