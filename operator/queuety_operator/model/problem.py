"""Why a QueuetyWorker is not ready."""

from dataclasses import dataclass
from typing import Literal

Reason = Literal[
    "InvalidTemplate",
    "DeploymentConflict",
    "DeploymentRefused",
    "SecretMissing",
    "SecretInvalid",
    "DatabaseUnreachable",
    "DatabaseRefused",
    "SchemaMismatch",
    "PodsRefused",
    "PodsFailing",
]


@dataclass
class Problem(Exception):
    """Becomes a condition and an Event, so its message never quotes a Secret."""

    reason: Reason
    message: str
