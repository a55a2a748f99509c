"""Turns what a handler returned or raised into the frame that ends its attempt."""

import traceback

from msgspec import Raw

from queuety import values
from queuety.errors import Bury, RetryLater
from queuety.pod.attempt import Attempt
from queuety.protocol import Complete, Fail


def encode_result(result: object, *, in_workflow: bool) -> bytes:
    if result is None:
        return b"null"
    if in_workflow:
        return values.encode_object(result, "the result of a workflow step")
    return values.encode(result, "result")


def completion(attempt: Attempt, result: object, *, in_workflow: bool) -> Complete:
    return Complete(attempt.lease, Raw(encode_result(result, in_workflow=in_workflow)))


def handoff(attempt: Attempt, message: str = "the worker gave the job back") -> Fail:
    return Fail(attempt.lease, message, "handoff")


def failure(attempt: Attempt, error: BaseException | str) -> Fail:
    if attempt.interruption is not None:  # whatever it raised on its way out is not its fault
        return handoff(attempt)
    if isinstance(error, RetryLater):
        message = f"the handler asked to run again in {error.delay:g} s"
        return Fail(attempt.lease, message, "retry_later", delay=error.delay)
    if not isinstance(error, BaseException):
        return Fail(attempt.lease, values.storable_text(str(error)))
    report = traceback.TracebackException.from_exception(error)
    return Fail(
        attempt.lease,
        values.storable_text("".join(report.format_exception_only()).strip()),
        detail=values.storable_text("".join(report.format())),
        bury=isinstance(error, Bury),
    )
