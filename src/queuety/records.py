"""What the client reads."""

from datetime import datetime
from typing import Any, Literal, NewType, get_args

from msgspec import Struct

WorkflowId = NewType("WorkflowId", int)


class Job(Struct, frozen=True, tag="job", tag_field="kind"):
    """The public columns of `queuety_jobs`."""

    id: int
    queue: str
    handler: str
    payload: dict[str, Any]
    status: Literal["pending", "processing", "completed", "buried", "cancelled"]
    priority: int
    attempts: int
    max_attempts: int | None
    available_at: datetime
    reserved_at: datetime | None
    heartbeat_data: dict[str, Any] | None
    result: Any
    error_message: str | None
    workflow_id: WorkflowId | None


class WorkflowRun(Struct, frozen=True, tag="workflow", tag_field="kind"):
    id: WorkflowId
    name: str
    status: Literal["running", "completed", "failed", "cancelled"]
    state: dict[str, Any]
    steps: list[str]
    step: int  # the index of the current step, or of the last one that ran
    job_id: int  # that step's job
    error_message: str | None


JOB_STATUSES = get_args(Job.__annotations__["status"])
WORKFLOW_STATUSES = get_args(WorkflowRun.__annotations__["status"])


class Chunk(Struct, frozen=True, gc=False):
    index: int
    content: str
    generation: int  # how often the stream had started over


class Reset(Struct, frozen=True):
    """The stream started over: discard every chunk so far."""

    generation: int
