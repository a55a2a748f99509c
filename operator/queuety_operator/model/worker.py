"""The QueuetyWorker resource. Its CRD checks the values and fills in the defaults."""

from msgspec import field

from queuety_operator.model.meta import Condition, Manifest, Object, Value

API_VERSION = "queuety.dev/v1alpha1"
KIND = "QueuetyWorker"


class SecretRef(Value, frozen=True):
    name: str
    key: str | None = None


class Tls(Value, frozen=True):
    ca: SecretRef | None = None
    cert: SecretRef | None = None
    key: SecretRef | None = None


class DatabaseRef(Value, frozen=True):
    secret_ref: SecretRef
    keys: dict[str, str] = field(default_factory=dict)
    tls: Tls = Tls()


class Autoscaling(Value, frozen=True):
    min_replicas: int
    max_replicas: int
    idle_seconds: int


class Drain(Value, frozen=True):
    timeout_seconds: int


class Spec(Value, frozen=True):
    image: str
    database: DatabaseRef
    queues: tuple[str, ...]
    replicas: int
    concurrency: int
    processes: int
    stale_timeout_seconds: int
    drain: Drain
    app: str | None = None
    command: tuple[str, ...] = ()
    autoscaling: Autoscaling | None = None
    template: Manifest = field(default_factory=dict)

    @property
    def slots(self) -> int:
        return self.processes * self.concurrency


class Jobs(Value, frozen=True):
    pending: int = 0
    processing: int = 0
    unclaimable: int = 0
    buried: int = 0


class Status(Value, frozen=True):
    observed_generation: int = 0
    selector: str = ""
    desired_replicas: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    draining_replicas: int = 0
    jobs: Jobs | None = None
    conditions: tuple[Condition, ...] = ()


class Worker(Object, frozen=True):
    spec: Spec
    status: Status = Status()
