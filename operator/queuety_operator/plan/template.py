"""Merges a user's `template` into the pod, and refuses one that would break the wiring."""

from pathlib import PurePosixPath
from typing import Any, NoReturn

from queuety_operator.model.meta import Manifest
from queuety_operator.model.pod import SIDECAR, WORKER
from queuety_operator.model.problem import Problem

SOCKET_VOLUME = "queuety-socket"
DATABASE_VOLUME = "queuety-database"

_SIDECAR_FIELDS = ("resources", "env", "envFrom", "volumeMounts", "securityContext")
# What a template cannot set, with the field that sets it instead.
_POD_FIELDS = {"restartPolicy": None, "terminationGracePeriodSeconds": "drain.timeoutSeconds"}
_WORKER_FIELDS = {"image": "image", "command": "command", "restartPolicy": None}
_VARIABLES = {
    "QUEUETY_QUEUES": "queues",
    "QUEUETY_CONCURRENCY": "concurrency",
    "QUEUETY_PROCESSES": "processes",
    "QUEUETY_STALE_TIMEOUT": "staleTimeoutSeconds",
    "QUEUETY_DRAIN_TIMEOUT": "drain.timeoutSeconds",
}


def merge(ours: Manifest, theirs: Manifest) -> Manifest:
    """`ours` has the containers `worker` and `sidecar`. Neither argument is changed."""
    for label in theirs.get("metadata", {}).get("labels", {}).keys() & ours["metadata"]["labels"]:
        _refuse(f"the label {label}")
    spec = dict(theirs.get("spec", {}))
    _check_pod(spec)

    containers, inits = spec.pop("containers", []), spec.pop("initContainers", [])
    named = {container["name"]: container for container in containers + inits}
    if len(named) < len(containers + inits):
        raise Problem(
            "InvalidTemplate", "template has a container and an init container of one name"
        )
    if any(container["name"] == WORKER for container in inits):
        _refuse(f"an init container named {WORKER}")
    for container in named.values():
        if any(mount["name"] == DATABASE_VOLUME for mount in container.get("volumeMounts", [])):
            _refuse(f"a mount of {DATABASE_VOLUME}, which only the sidecar gets")

    (worker,), (sidecar,) = ours["spec"]["containers"], ours["spec"]["initContainers"]
    merged: Manifest = _overlay(ours, {**theirs, "spec": spec})
    merged["spec"]["containers"] = [_container(worker, named.get(WORKER, {})), *_others(containers)]
    # Last to start and so first to stop: a proxy that it connects through outlives it.
    merged["spec"]["initContainers"] = [
        *_others(inits),
        _container(sidecar, named.get(SIDECAR, {})),
    ]
    return merged


def _check_pod(spec: Manifest) -> None:
    for name in sorted(spec.keys() & _POD_FIELDS):
        if (name, spec[name]) != ("restartPolicy", "Always"):
            _refuse(name, _POD_FIELDS[name])
    for volume in spec.get("volumes", []):
        if volume["name"] in (SOCKET_VOLUME, DATABASE_VOLUME):
            _refuse(f"a volume named {volume['name']}")


def _container(ours: Manifest, theirs: Manifest) -> Manifest:
    name = ours["name"]
    for field in sorted(theirs.keys() - {"name"}):
        if name == SIDECAR and field not in _SIDECAR_FIELDS:
            _refuse(f"the sidecar's {field}, only its {', '.join(_SIDECAR_FIELDS)}")
        if name == WORKER and field in _WORKER_FIELDS:
            _refuse(f"the worker's {field}", _WORKER_FIELDS[field])
    reserved = {variable["name"] for variable in ours["env"]}
    for variable in theirs.get("env", []):
        if variable["name"] in reserved:
            _refuse(f"{variable['name']} in the {name}", _VARIABLES.get(variable["name"]))
    for mount in theirs.get("volumeMounts", []):
        for taken in (each["mountPath"] for each in ours["volumeMounts"]):
            if _resolve(mount["mountPath"]).is_relative_to(taken):
                _refuse(f"a mount at or under {taken} in the {name}")

    merged: Manifest = _overlay(ours, theirs)
    if "resources" in theirs:
        merged["resources"] = theirs["resources"]  # a mix could put a request above its limit
    return merged


def _resolve(path: str) -> PurePosixPath:
    """The path as the container sees it; in most images /var/run is a link to /run."""
    parts: list[str] = []
    for part in path.split("/"):
        if part == "..":
            parts = parts[:-1]
        elif part not in ("", "."):
            parts.append(part)
    return PurePosixPath("/", *(parts[1:] if parts[:2] == ["var", "run"] else parts))


def _others(containers: list[Manifest]) -> list[Manifest]:
    return [container for container in containers if container["name"] not in (WORKER, SIDECAR)]


def _overlay(ours: Any, theirs: Any, field: str = "") -> Any:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | {key: _overlay(ours.get(key), value, key) for key, value in theirs.items()}
    if ours and field in ("env", "volumeMounts", "volumes"):
        return ours + theirs
    if ours and field == "tolerations":
        covered = {toleration.get("key") for toleration in theirs}
        return [toleration for toleration in ours if toleration["key"] not in covered] + theirs
    return theirs


def _refuse(what: str, instead: str | None = None) -> NoReturn:
    hint = f"; use spec.{instead}" if instead else ""
    raise Problem("InvalidTemplate", f"template cannot set {what}{hint}")
