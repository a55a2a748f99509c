"""Every exception that Queuety raises, and the two that handlers raise to steer a job."""

from datetime import timedelta
from typing import Literal

Reason = Literal["cancelled", "lease_lost", "handoff", "timeout"]


class QueuetyError(Exception):
    """The base of all errors. `code` names the error on the sidecar's socket."""

    code = "error"


class InvalidValue(QueuetyError, ValueError):
    """The caller passed a value or an option that cannot be used. Nothing was written."""

    code = "invalid_value"


class ConfigurationError(QueuetyError):
    """A setting, a handler's definition or the environment is wrong."""

    code = "configuration"


class NotFound(QueuetyError, LookupError):
    """There is no such job or workflow, or this pod does not hold the job."""

    code = "not_found"


class NoJobContext(QueuetyError, RuntimeError):
    """Heartbeat was used where it cannot tell which job is meant."""


class Unavailable(QueuetyError, ConnectionError):
    """PostgreSQL or the sidecar cannot be reached."""

    code = "unavailable"


class StoreError(QueuetyError):
    """PostgreSQL refused a statement."""

    code = "store"


class SchemaError(StoreError):
    """The database's schema is missing, or is not the one that this code knows."""

    code = "schema"


class ProtocolError(QueuetyError):
    """The other end of the sidecar's socket broke the protocol."""

    code = "protocol"


def from_code(code: str, message: str) -> QueuetyError:
    known = (InvalidValue, NotFound, Unavailable, StoreError, SchemaError, ProtocolError)
    return next((kind for kind in known if kind.code == code), QueuetyError)(message)


class JobInterrupted(BaseException):
    """The job is no longer this attempt's to run. `except Exception` does not swallow it."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class Bury(Exception):
    """Raise it in a handler to bury the job at once, whatever attempts it has left."""


class RetryLater(Exception):
    """Raise it in a handler to run again after `delay`, without spending an attempt."""

    def __init__(self, delay: float | timedelta) -> None:
        from queuety.options import seconds  # options imports this module

        self.delay = seconds("delay", delay)
        super().__init__(self.delay)
