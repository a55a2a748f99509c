"""Stands in for a model server: a token a line, and never the same answer twice.

Run it with `python model.py PORT`.
"""

import asyncio
import itertools
import sys

from aiohttp import web

answers = itertools.count(1)


async def generate(request):
    number = next(answers)
    response = web.StreamResponse()
    await response.prepare(request)
    for word in (await request.json())["prompt"].split():
        await response.write(f"{word}#{number} \n".encode())
        await asyncio.sleep(0.05)
    return response


server = web.Application()
server.add_routes([web.post("/", generate)])

if __name__ == "__main__":
    web.run_app(server, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True)
