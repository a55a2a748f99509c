"""Structured logging for Queuety's processes and the handlers in them."""

import logging
import os
from datetime import UTC, datetime

import orjson

from queuety.errors import ConfigurationError
from queuety.pod.context import current
from queuety.values import storable_text

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Users' text must not drive a terminal, or pass for a log line of its own.
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 9}
_ESCAPES[ord("\n")] = "\n    "


def configure() -> None:
    """An app that has set up logging keeps it, and its records gain `job_id` as well."""
    level = os.environ.get("QUEUETY_LOG_LEVEL", "").strip().upper() or "INFO"
    if level not in logging.getLevelNamesMapping():
        raise ConfigurationError(
            f"QUEUETY_LOG_LEVEL must be DEBUG, INFO, WARNING or ERROR, not {level!r}"
        )
    default = "json" if "KUBERNETES_SERVICE_HOST" in os.environ else "text"
    style = os.environ.get("QUEUETY_LOG_FORMAT", "").strip().lower() or default
    if style not in ("json", "text"):
        raise ConfigurationError(f"QUEUETY_LOG_FORMAT must be json or text, not {style!r}")

    own = logging.StreamHandler()
    own.setFormatter(_Json() if style == "json" else _Text())
    logging.basicConfig(level=level, handlers=[own])
    for handler in logging.root.handlers:
        handler.addFilter(_add_job)


def _add_job(record: logging.LogRecord) -> bool:
    if not hasattr(record, "job_id"):
        context = current.get()
        record.job_id = context.job_id if context else None
    return True


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {k: v for k, v in vars(record).items() if k not in _STANDARD and v is not None}


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {key}={value}" for key, value in _fields(record).items())
        head = f"{_time(record)} {record.levelname} {record.name}{fields}"
        return f"{head}: {super().format(record)}".translate(_ESCAPES)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _time(record),
            "level": record.levelname,
            "logger": record.name,
            "message": storable_text(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = storable_text(self.formatException(record.exc_info))
        fields = _fields(record)
        try:
            return orjson.dumps(line | fields, str).decode()
        except TypeError:  # no log line is lost to an odd value
            return orjson.dumps(line | {k: ascii(v) for k, v in fields.items()}).decode()
