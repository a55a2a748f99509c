"""Requests to the API server, each with a deadline.

Answers are decoded straight into the model. The client's own classes would take several times
the memory, and refuse fields that are newer than the client.
"""

import asyncio
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from kubernetes.aio.client.api_client import ApiClient

from queuety_operator.model.deployment import Deployment
from queuety_operator.model.lease import Lease
from queuety_operator.model.meta import WORKER_LABEL, Key, Manifest, Object
from queuety_operator.model.pod import Pod
from queuety_operator.model.secret import Secret
from queuety_operator.model.worker import API_VERSION, Worker

T = TypeVar("T", bound=Object)

MANAGER = "queuety"
_PAGE = 200


@dataclass(frozen=True)
class Kind(Generic[T]):
    api_version: str
    plural: str
    model: type[T]
    selector: str = ""  # limits lists and watches

    def path(self, namespace: str | None, *rest: str) -> str:
        root = "apis" if "/" in self.api_version else "api"
        parts = (*(("namespaces", namespace) if namespace else ()), self.plural, *rest)
        return f"/{root}/{self.api_version}/" + "/".join(quote(part, safe="") for part in parts)

    def decode(self, answer: bytes) -> T:
        return msgspec.json.decode(answer, type=self.model)


WORKERS = Kind(API_VERSION, "queuetyworkers", Worker)
DEPLOYMENTS = Kind("apps/v1", "deployments", Deployment, WORKER_LABEL)
PODS = Kind("v1", "pods", Pod, WORKER_LABEL)
SECRETS = Kind("v1", "secrets", Secret)
EVENTS = Kind("v1", "events", Object)
LEASES = Kind("coordination.k8s.io/v1", "leases", Lease)


class ApiError(Exception):
    """`status` is 0 when no answer came."""

    def __init__(self, status: int, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.reason = status, reason

    @property
    def missing(self) -> bool:
        return self.reason == "NotFound"  # a proxy's 404 proves nothing

    @property
    def conflict(self) -> bool:
        return self.status == 409


class _Failure(msgspec.Struct):
    message: str
    reason: str = ""


class _Page(msgspec.Struct, Generic[T]):
    items: list[T]
    metadata: Manifest


def unless_changed(seen: Object | None, body: Manifest) -> Manifest:
    """Makes a write conflict if the object has changed since it was seen."""
    version = {"resourceVersion": seen.metadata.resource_version} if seen else {}
    return body | {"metadata": body.get("metadata", {}) | version}


class Api:
    """One lane of requests. Urgent work has its own, so that it never queues behind a backlog."""

    def __init__(self, client: ApiClient, width: int, timeout: float) -> None:
        self._client = client
        self._turn = asyncio.Semaphore(width)
        self._timeout = timeout

    async def get(self, kind: Kind[T], key: Key) -> T | None:
        try:
            return kind.decode(await self._request("GET", kind.path(*key)))
        except ApiError as error:
            if error.missing:
                return None
            raise

    async def list(self, kind: Kind[T], namespace: str | None) -> list[T]:
        found: list[T] = []
        query = {"labelSelector": kind.selector, "limit": str(_PAGE)}
        while True:
            answer = await self._request("GET", kind.path(namespace), query)
            page = msgspec.json.decode(answer, type=_Page[kind.model])  # type: ignore[name-defined]
            found += page.items
            if not page.metadata.get("continue"):
                return found
            query["continue"] = page.metadata["continue"]

    async def create(self, kind: Kind[T], namespace: str, body: Manifest) -> T:
        return kind.decode(await self._request("POST", kind.path(namespace), body=body))

    async def apply(self, kind: Kind[T], key: Key, body: Manifest) -> T:
        query = {"fieldManager": MANAGER, "force": "true"}
        return kind.decode(
            await self._request("PATCH", kind.path(*key), query, body, "apply-patch+yaml")
        )

    async def patch(self, kind: Kind[T], key: Key, body: Manifest, *subresource: str) -> T:
        path, query = kind.path(*key, *subresource), {"fieldManager": MANAGER}
        return kind.decode(await self._request("PATCH", path, query, body, "merge-patch+json"))

    async def delete(self, kind: Kind[T], target: T) -> None:
        meta = target.metadata
        body = {"preconditions": {"uid": meta.uid}}
        await self._request("DELETE", kind.path(meta.namespace, meta.name), body=body)

    async def namespace_uid(self, name: str) -> str:
        answer = await self._request("GET", f"/api/v1/namespaces/{name}")
        return str(msgspec.json.decode(answer)["metadata"]["uid"])

    async def _request(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        body: Manifest | None = None,
        content_type: str = "json",
    ) -> bytes:
        headers = {"Accept": "application/json", "Content-Type": f"application/{content_type}"}
        try:
            async with self._turn, asyncio.timeout(self._timeout):
                request = await self._client.param_serialize(
                    method,
                    path,
                    query_params=list((query or {}).items()),
                    header_params=headers,
                    body=body,
                    auth_settings=["BearerToken"],
                )
                response = await self._client.call_api(*request)
                answer: bytes = await response.read()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise ApiError(0, f"the API server gave no answer in {self._timeout:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(0, f"cannot reach the API server: {error}") from None
        if response.status < 300:
            return answer
        try:
            failure = msgspec.json.decode(answer, type=_Failure)
        except msgspec.DecodeError:
            failure = _Failure(f"the API server answered {response.status} to {method} {path}")
        raise ApiError(response.status, failure.message, failure.reason)
