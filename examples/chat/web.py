"""Relays a job's tokens as server-sent events. Run it with `python web.py PORT`.

POST /answers with {"prompt": ...} gives a URL for an EventSource. It sends `token` events, a
`reset` when the page must discard its text, and `done`. Put your own login in front of it.
"""

import json
import sys

from aiohttp import web
from jobs import Answer, app

from queuety import Chunk, Reset


async def ask(request):
    job_id = await app.adispatch(Answer, {"prompt": (await request.json())["prompt"]})
    return web.json_response({"events": f"/answers/{job_id}"})


async def relay(request):
    # A browser that reconnects sends the id of the last event that it saw.
    generation, start = map(int, request.headers.get("Last-Event-ID", "0:0").split(":"))
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)

    async def send(name, data, position=""):
        await response.write(f"event: {name}\ndata: {json.dumps(data)}\n{position}\n".encode())

    async for event in app.afollow(int(request.match_info["id"]), start, generation=generation):
        if isinstance(event, Chunk):
            await send("token", event.content, f"id: {event.generation}:{event.index + 1}\n")
        elif isinstance(event, Reset):
            await send("reset", None, f"id: {event.generation}:0\n")
        else:
            await send("done", event.status)
    return response


server = web.Application()
server.add_routes([web.post("/answers", ask), web.get(r"/answers/{id:\d+}", relay)])

if __name__ == "__main__":
    web.run_app(server, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True)
