"""Describes a chain of steps."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from queuety.client import requests
from queuety.client.engine import Engine
from queuety.client.operations import Call, awaitable, blocking
from queuety.errors import InvalidValue
from queuety.handlers import HandlerLike
from queuety.options import Seconds, StepOptions, validate
from queuety.records import WorkflowId

MAX_STEPS = 1000


class Workflow:
    """It is immutable, so one description can be extended and dispatched many times."""

    def __init__(
        self,
        name: str,
        steps: tuple[requests.Spec, ...],
        resolve: Callable[[object, Mapping[str, Any]], requests.Spec],
        engine: Callable[[], Engine],
    ) -> None:
        self.name = name
        self._steps = steps
        self._resolve = resolve
        self._engine = engine

    def then(
        self,
        handler: str | HandlerLike[Any],
        *,
        delay: Seconds | None = None,
        **options: Unpack[StepOptions],
    ) -> "Workflow":
        """Adds a step. It is queued `delay` after the one before it completes."""
        if len(self._steps) == MAX_STEPS:
            raise InvalidValue(f"a workflow has at most {MAX_STEPS} steps")
        allowed = StepOptions.__optional_keys__ | {"delay"}
        step = self._resolve(handler, validate({**options, "delay": delay}, allowed, "a step"))
        return Workflow(self.name, (*self._steps, step), self._resolve, self._engine)

    def _dispatch(
        self, state: Mapping[str, Any] | None = None, *, connection: object = None
    ) -> Call[WorkflowId]:
        """Queues the first step and returns the workflow's id."""
        if not self._steps:
            raise InvalidValue(f"workflow {self.name!r} has no steps; add one with .then()")
        request = requests.start_workflow(self.name, self._steps, state)
        return Call(
            self._engine, "start_workflow", request, lambda id: WorkflowId(int(id)), connection
        )

    dispatch, adispatch = blocking(_dispatch), awaitable(_dispatch)
