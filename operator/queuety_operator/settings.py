"""The operator's configuration, from the environment variables that the chart sets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from queuety.errors import ConfigurationError

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_SIDECAR_RESOURCES = '{"requests":{"cpu":"20m","memory":"96Mi"},"limits":{"memory":"512Mi"}}'

_Resources = dict[Literal["requests", "limits"], dict[str, str | float]]
_Seconds = Annotated[float, msgspec.Meta(ge=1, le=3600)]
_Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


@dataclass(frozen=True)
class Sidecar:
    image: str
    pull_policy: str
    resources: dict[str, Any]


@dataclass(frozen=True)
class Settings:
    namespace: str  # the operator's own, which holds its Lease
    lease: str
    pod: str | None
    watch_namespaces: tuple[str, ...]  # empty: the whole cluster
    sidecar: Sidecar
    resync_seconds: float
    health_port: int | None

    def serves(self, namespace: str) -> bool:
        return not self.watch_namespaces or namespace in self.watch_namespaces


def from_environment(environ: Mapping[str, str], version: str) -> Settings:
    def read(name: str, kind: Any, default: str | None, expected: str = "text") -> Any:
        text = environ.get(name, "").strip() or default
        try:
            if kind is _Resources:
                return msgspec.json.decode(text or "", type=kind)
            return msgspec.convert(text, kind, strict=False) if text else None
        except msgspec.DecodeError:
            raise ConfigurationError(f"{name} must be {expected}, not {text!r}") from None

    namespaces = read("QUEUETY_WATCH_NAMESPACES", str, None) or ""
    return Settings(
        namespace=_namespace("QUEUETY_NAMESPACE", read("QUEUETY_NAMESPACE", str, "default")),
        lease=read("QUEUETY_LEASE", str, "queuety-operator"),
        pod=read("QUEUETY_POD", str, None),
        watch_namespaces=tuple(
            _namespace("QUEUETY_WATCH_NAMESPACES", name.strip())
            for name in (namespaces.split(",") if namespaces else ())
        ),
        sidecar=Sidecar(
            image=read("QUEUETY_SIDECAR_IMAGE", str, f"queuety:{version}"),
            pull_policy=read(
                "QUEUETY_SIDECAR_PULL_POLICY",
                Literal["Always", "IfNotPresent", "Never"],
                "IfNotPresent",
                "Always, IfNotPresent or Never",
            ),
            resources=read(
                "QUEUETY_SIDECAR_RESOURCES",
                _Resources,
                _SIDECAR_RESOURCES,
                "a JSON object with requests and limits",
            ),
        ),
        resync_seconds=read("QUEUETY_RESYNC_SECONDS", _Seconds, "30", "a number from 1 to 3600"),
        health_port=read("QUEUETY_HEALTH_PORT", _Port, None, "a port from 1 to 65535"),
    )


def _namespace(setting: str, name: str) -> str:
    if not _NAMESPACE.fullmatch(name):
        raise ConfigurationError(f"{setting}: {name!r} is not the name of a namespace")
    return name
