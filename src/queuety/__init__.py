"""Long Python jobs on Kubernetes and PostgreSQL: live jobs stay, dead ones resume."""

from queuety.app import Queuety
from queuety.errors import (
    Bury,
    ConfigurationError,
    InvalidValue,
    JobInterrupted,
    NoJobContext,
    NotFound,
    ProtocolError,
    QueuetyError,
    RetryLater,
    SchemaError,
    StoreError,
    Unavailable,
)
from queuety.handlers import Step, StreamingStep
from queuety.heartbeat import BoundHeartbeat, Heartbeat
from queuety.options import HandlerConfig
from queuety.pod.connection import ClaimedJob, Connection
from queuety.records import Chunk, Job, Reset, WorkflowId, WorkflowRun
from queuety.workflow import Workflow

__all__ = [
    "BoundHeartbeat",
    "Bury",
    "Chunk",
    "ClaimedJob",
    "ConfigurationError",
    "Connection",
    "HandlerConfig",
    "Heartbeat",
    "InvalidValue",
    "Job",
    "JobInterrupted",
    "NoJobContext",
    "NotFound",
    "ProtocolError",
    "Queuety",
    "QueuetyError",
    "Reset",
    "RetryLater",
    "SchemaError",
    "Step",
    "StoreError",
    "StreamingStep",
    "Unavailable",
    "Workflow",
    "WorkflowId",
    "WorkflowRun",
]
