"""A Lease: a node's sign of life, or the operator's leadership."""

from datetime import datetime

from queuety_operator.model.meta import Object, Value


class Spec(Value, frozen=True):
    holder_identity: str | None = None
    lease_duration_seconds: int = 0
    renew_time: datetime | None = None


class Lease(Object, frozen=True):
    spec: Spec = Spec()
