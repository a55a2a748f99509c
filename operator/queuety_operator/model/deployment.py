"""A worker's Deployment."""

from queuety_operator.model.meta import Condition, Object, Value


class Spec(Value, frozen=True):
    replicas: int


class Status(Value, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    conditions: tuple[Condition, ...] = ()


class Deployment(Object, frozen=True):
    spec: Spec
    status: Status = Status()
