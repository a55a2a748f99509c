"""A worker's pod."""

from datetime import datetime

from queuety_operator.model.meta import WORKER_LABEL, Condition, Key, Object, Value, find

WORKER = "worker"
SIDECAR = "sidecar"


class Phase(Value, frozen=True):
    """One of a container's states: waiting, running or terminated."""

    reason: str = ""
    message: str = ""
    exit_code: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None


class State(Value, frozen=True):
    waiting: Phase | None = None
    running: Phase | None = None
    terminated: Phase | None = None


class Container(Value, frozen=True):
    name: str
    state: State = State()
    last_state: State = State()

    @property
    def last_exit(self) -> Phase | None:
        return self.state.terminated or self.last_state.terminated


class Spec(Value, frozen=True):
    node_name: str = ""


class Status(Value, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[Container, ...] = ()
    init_container_statuses: tuple[Container, ...] = ()


class Pod(Object, frozen=True):
    spec: Spec = Spec()
    status: Status = Status()

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.labels.get(WORKER_LABEL, ""))

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not self.terminating and not self.finished

    @property
    def ready(self) -> bool:
        return self.active and find(self.status.conditions, "Ready").status == "True"

    @property
    def worker(self) -> Container:
        containers = self.status.container_statuses
        return next((each for each in containers if each.name == WORKER), Container(WORKER))
