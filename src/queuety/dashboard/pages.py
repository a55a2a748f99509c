"""What each address shows or does."""

import asyncio
from collections.abc import Collection
from typing import cast

import msgspec
from aiohttp import web

from queuety import options
from queuety.client.following import Cursor, Page
from queuety.dashboard.access import local_path, redirect
from queuety.dashboard.census import Census
from queuety.dashboard.rendering import render
from queuety.display import explanations, text
from queuety.errors import InvalidValue, NotFound
from queuety.records import JOB_STATUSES, WORKFLOW_STATUSES
from queuety.store import history, listing, overview, steering
from queuety.store.credentials import Credentials
from queuety.store.session import Session

PAGE_SIZE = 50
MOST_RUNNING = 25

_ID = r"{id:\d{1,18}}"


class Pages:
    def __init__(self, credentials: Credentials) -> None:
        # Apart, so that neither a long count nor a locked row holds up a page.
        self._reads, self._writes, self._counts = (Session(credentials) for _ in range(3))
        self._census = Census(self._counts)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.overview),
            web.get("/jobs", self.jobs),
            web.get("/go", self.go),
            web.get(f"/jobs/{_ID}", self.job),
            web.get(f"/jobs/{_ID}.json", self.job_json),
            web.get(f"/jobs/{_ID}/stream", self.stream),
            web.get("/workflows", self.workflows),
            web.get(f"/workflows/{_ID}", self.workflow),
            web.get("/workers", self.workers),
            web.post(f"/jobs/{_ID}/{{action:retry|cancel}}", self.steer),
            web.post("/queues/{action:pause|resume}", self.pause),
        ]

    async def close(self, _app: web.Application) -> None:
        await asyncio.gather(self._reads.close(), self._writes.close(), self._counts.close())

    async def overview(self, request: web.Request) -> web.Response:
        force = await overview.workforce(self._reads)
        running = await listing.running(self._reads, listing.Filter(), MOST_RUNNING)
        await self._census.refresh()
        tally = self._census.tally
        queues = overview.queues(tally, force) if tally else []
        return render(
            request,
            "overview",
            force=force,
            running=running,
            queues=queues,
            trends=overview.trends(tally, queues) if tally else None,
            census=self._census,
        )

    async def jobs(self, request: web.Request) -> web.Response:
        status = _choice(request, "status", JOB_STATUSES)
        words = {key: request.query.get(key) or None for key in ("queue", "handler", "error")}
        wanted = listing.Filter(
            (status,) if status else (), words["queue"], words["handler"], words["error"]
        )
        before = _integer(request, "before")
        found = await listing.find(self._reads, wanted, PAGE_SIZE, before)
        return render(
            request,
            "jobs",
            jobs=await history.summaries(self._reads, found.ids),
            filters={"status": status, **words},
            statuses=JOB_STATUSES,
            before=before,
            next=found.next,
            full=len(found.ids) == PAGE_SIZE,
        )

    async def go(self, request: web.Request) -> web.Response:
        return redirect(f"/jobs/{_integer(request, 'id') or 0}")

    async def job(self, request: web.Request) -> web.Response:
        job = await history.story(self._reads, _id(request), whole=False)
        if job is not None:
            obstacle = explanations.obstacle(job, await overview.workforce(self._reads))
            return render(request, "job", job=job, obstacle=obstacle)
        if await listing.workflow(self._reads, _id(request), whole=False):
            return redirect(f"/workflows/{_id(request)}")
        raise NotFound(f"there is no job or workflow {_id(request)}")

    async def job_json(self, request: web.Request) -> web.Response:
        if job := await history.story(self._reads, _id(request), whole=True):
            return _json(job)
        raise NotFound(f"there is no job {_id(request)}")

    async def stream(self, request: web.Request) -> web.Response:
        """The chunks from `start` on, or from 0 if the stream is past `generation`."""
        start, generation = (_integer(request, key) or 0 for key in ("start", "generation"))
        cursor = msgspec.json.encode(Cursor(_id(request), start, generation))
        page = msgspec.json.decode(await self._reads.call("page", cursor), type=Page | None)
        if page is None:
            raise NotFound(f"there is no job {_id(request)}")
        return _json(
            {
                "generation": page.generation,
                "next": (page.start or 0) + len(page.chunks),
                "text": text.printable("".join(page.chunks)),
                "ended": page.is_last,
            }
        )

    async def workflows(self, request: web.Request) -> web.Response:
        status, before = _choice(request, "status", WORKFLOW_STATUSES), _integer(request, "before")
        flows = await listing.workflows(self._reads, status, PAGE_SIZE + 1, before)
        return render(
            request,
            "workflows",
            flows=flows[:PAGE_SIZE],
            chosen=status,
            statuses=WORKFLOW_STATUSES,
            before=before,
            next=flows[PAGE_SIZE - 1].id if len(flows) > PAGE_SIZE else None,
        )

    async def workflow(self, request: web.Request) -> web.Response:
        flow = await listing.workflow(self._reads, _id(request), whole=False)
        if flow is None:
            raise NotFound(f"there is no workflow {_id(request)}")
        jobs = {job.id: job for job in await history.summaries(self._reads, flow.job_ids)}
        return render(request, "workflow", flow=flow, jobs=jobs)

    async def workers(self, request: web.Request) -> web.Response:
        return render(request, "workers", force=await overview.workforce(self._reads))

    async def steer(self, request: web.Request) -> web.Response:
        action = cast(steering.Action, request.match_info["action"])
        async for batch in steering.steer(self._writes, action, [_id(request)]):
            if batch.refused:
                raise web.HTTPConflict(text=batch.refused[0].reason)
        return await _back(request)

    async def pause(self, request: web.Request) -> web.Response:
        queue = options.name("queue", request.query.get("queue"))
        await steering.set_paused(self._writes, queue, request.match_info["action"] == "pause")
        return await _back(request)


async def _back(request: web.Request) -> web.Response:
    return redirect(local_path((await request.post()).get("back")))


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


def _id(request: web.Request) -> int:
    return int(request.match_info["id"])


def _integer(request: web.Request, key: str) -> int | None:
    given = request.query.get(key, "").strip().removeprefix("#")
    if given and not (given.isdecimal() and len(given) <= 18):
        raise InvalidValue(f"{key} must be a whole number, not {given!r:.80}")
    return int(given) if given else None


def _choice(request: web.Request, key: str, known: Collection[str]) -> str | None:
    given = request.query.get(key) or None
    if given is not None and given not in known:
        raise InvalidValue(f"{key} must be one of {', '.join(known)}, not {given!r:.80}")
    return given
