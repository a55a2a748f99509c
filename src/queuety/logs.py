"""Logging for Queuety's own processes."""

import logging

from queuety.pod.context import current


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        context = current.get()
        job = f" job={context.job_id}" if context else ""
        return f"{self.formatTime(record)} {record.levelname} {record.name}{job}: {record.message}"


def configure() -> None:
    """Leaves alone an app that has set up its own logging."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
