"""What all objects have in common."""

from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct, field

Manifest = dict[str, Any]

WORKER_LABEL = "queuety.dev/worker"


class Key(NamedTuple):
    """Names a QueuetyWorker, and with it its Deployment and its pods."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Value(Struct, frozen=True, rename="camel", gc=False):
    pass


class Owner(Value, frozen=True):
    kind: str
    uid: str
    controller: bool = False


class Metadata(Value, frozen=True):
    name: str
    namespace: str
    uid: str
    resource_version: str = ""
    generation: int = 0
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()


class Condition(Value, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str | None = None


class Object(Value, frozen=True):
    metadata: Metadata

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None


def find(conditions: tuple[Condition, ...], kind: str) -> Condition:
    absent = Condition(kind, "Unknown")
    return next((condition for condition in conditions if condition.type == kind), absent)
