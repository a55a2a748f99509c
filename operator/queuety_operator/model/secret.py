"""A Secret."""

from msgspec import field

from queuety_operator.model.meta import Object


class Secret(Object, frozen=True):
    data: dict[str, bytes] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Secret({self.key})"
