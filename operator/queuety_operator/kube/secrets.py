"""Reads Secrets by `get` alone. The right to watch one is the right to read them all."""

import asyncio

from queuety.errors import ConfigurationError
from queuety.store import credentials as store_credentials
from queuety_operator.kube.api import SECRETS, Api, ApiError
from queuety_operator.model.meta import Key
from queuety_operator.model.problem import Problem
from queuety_operator.model.secret import Secret
from queuety_operator.model.worker import Worker
from queuety_operator.plan import credentials
from queuety_operator.plan.login import Login, admit

_SHARE_SECONDS = 1.0


class Secrets:
    """Workers that ask for one Secret at about the same time share a request."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._reads: dict[Key, asyncio.Task[Secret | ApiError | None]] = {}

    async def login(self, worker: Worker) -> Login:
        """Raises Problem if the Secrets are at fault, and ApiError if the API server is."""
        database, namespace = worker.spec.database, worker.metadata.namespace
        names = dict.fromkeys(source.secret for source in credentials.sources(database))
        data = {name: (await self._read(Key(namespace, name))).data for name in names}
        files = credentials.files(database, data)
        try:
            return admit(store_credentials.parameters(files), files, namespace)
        except (ConfigurationError, Problem) as error:
            why = error.message if isinstance(error, Problem) else error
            raise Problem("SecretInvalid", f"Secret {database.secret_ref.name}: {why}") from None

    async def _read(self, key: Key) -> Secret:
        if key not in self._reads:
            self._reads[key] = asyncio.create_task(self._get(key))
        secret = await asyncio.shield(self._reads[key])
        if secret is None:
            raise Problem("SecretMissing", f"there is no Secret {key.name} in {key.namespace}")
        if isinstance(secret, ApiError):
            raise Problem("SecretMissing", str(secret)) if secret.status == 403 else secret
        return secret

    async def _get(self, key: Key) -> Secret | ApiError | None:
        try:
            return await self._api.get(SECRETS, key)
        except ApiError as error:
            return error
        finally:
            asyncio.get_running_loop().call_later(_SHARE_SECONDS, self._reads.pop, key)
