"""Carries an OpenTelemetry trace from a dispatch to each attempt.

An app that traces has imported OpenTelemetry. For any other, this costs one dict lookup.
"""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from queuety.errors import RetryLater
from queuety.protocol import Job


def enabled() -> bool:
    return "opentelemetry.trace" in sys.modules


def current() -> dict[str, str]:
    """The caller's W3C trace context. Baggage is left out, since jobs are kept for days."""
    carrier: dict[str, str] = {}
    if enabled():
        _propagator().inject(carrier)
    return carrier


@contextlib.contextmanager
def attempt(job: Job) -> Iterator[None]:
    from opentelemetry import trace

    attributes: dict[str, str | int] = {
        "messaging.system": "queuety",
        "messaging.operation.type": "process",
        "messaging.destination.name": job.queue,
        "messaging.message.id": str(job.id),
        "queuety.attempt": job.attempt,
    }
    with trace.get_tracer("queuety").start_as_current_span(
        f"process {job.handler}",
        _propagator().extract(job.trace or {}),
        trace.SpanKind.CONSUMER,
        attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except RetryLater:
            raise
        except BaseException as error:
            span.record_exception(error)
            span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise


@functools.cache
def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
