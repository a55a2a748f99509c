"""A running attempt's stored chunks, reached through the sidecar."""

import msgspec

from queuety import protocol as p
from queuety.errors import Unavailable
from queuety.handlers import Handler
from queuety.pod.attempt import Attempt
from queuety.pod.stream import Stream
from queuety.worker.execution import waiter_for

RETRY_INTERVAL = 0.1


class _Page(msgspec.Struct):
    chunks: list[str]


class StoredChunks:
    def __init__(self, handler: Handler, attempt: Attempt, count: int) -> None:
        self._waiter = waiter_for(handler)
        self._attempt = attempt
        self._count = count

    async def load(self) -> list[str]:
        chunks: list[str] = []
        while len(chunks) < self._count:
            self._attempt.beat()
            try:
                page = await self._page(len(chunks))
            except Unavailable:  # an outage is no fault of the job's
                await self._waiter.sleep(RETRY_INTERVAL)
                continue
            if page is None or not page.chunks:
                raise LookupError(f"chunk {len(chunks)} of this job was deleted")
            chunks += page.chunks
        return chunks

    def open(self, *, restart: bool, lag: float) -> Stream:
        start = 0 if restart else self._count
        return Stream(self._attempt, start, restart=restart and self._count > 0, lag=lag)

    async def _page(self, start: int) -> _Page | None:
        cursor = msgspec.Raw(msgspec.json.encode({"id": self._attempt.job_id, "start": start}))
        link = self._attempt.link
        answer = await link.request(lambda n: p.Call(n, "page", cursor), self._waiter, None)
        page: _Page | None = msgspec.json.decode(answer, type=_Page | None)
        return page
