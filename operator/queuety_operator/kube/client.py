"""Logs in to the API server: as the pod's service account, or else with a kubeconfig."""

import os

import aiohttp
import yaml
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from queuety.errors import ConfigurationError


async def connect() -> ApiClient:
    configuration = Configuration()
    kubeconfig = os.environ.get("KUBECONFIG")
    try:
        if not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        else:
            await config.load_kube_config(  # type: ignore[no-untyped-call]
                kubeconfig, client_configuration=configuration, persist_config=False
            )
    except (yaml.YAMLError, TypeError, AttributeError, ValueError):
        raise ConfigurationError("the kubeconfig is malformed") from None  # the error may quote it
    except (config.ConfigException, OSError) as error:
        raise ConfigurationError(
            f"found no Kubernetes credentials; run in a pod or set KUBECONFIG ({error})"
        ) from None
    # Python 3.13 would reject the authorities of older clusters, which kubectl accepts.
    configuration.disable_strict_ssl_verification = True
    configuration.connection_pool_maxsize = 100
    return ApiClient(configuration)


def new_session(client: ApiClient) -> aiohttp.ClientSession:
    """A session for kopf that shares the client's TLS settings and its rotating token."""
    configuration = client.configuration

    async def authorize(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if bearer := (await configuration.auth_settings()).get("BearerToken"):
            request.headers["Authorization"] = bearer["value"] or ""
        request.server_hostname = configuration.tls_server_name
        return await send(request)

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=client.rest_client.ssl_context, limit=0),
        middlewares=[authorize],
        proxy=configuration.proxy,
        trust_env=True,
    )
