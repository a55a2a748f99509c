"""Streams a model's answer. Run it with `queuety work jobs:app`."""

import os

import aiohttp

from queuety import Heartbeat, Queuety

app = Queuety()


@app.handler(stale_timeout=30)
class Answer:
    # A model cannot seek, so this never looks at earlier chunks, and a retry starts over.
    async def stream(self, state):
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            with Heartbeat.keepalive(300):  # the first token can take long
                response = await http.post(os.environ["MODEL_URL"], json=state)
            async for line in response.content:
                yield line.decode().removesuffix("\n")

    def on_complete(self, chunks, state):
        return {"answer": "".join(chunks)}
