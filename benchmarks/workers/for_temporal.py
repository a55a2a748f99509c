import contextvars
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.workers import work


@workflow.defn
class OneActivity:
    @workflow.run
    async def run(self, name: str, state: dict, timeout: int) -> None:
        await workflow.execute_activity(
            name,
            state,
            start_to_close_timeout=timedelta(minutes=2),
            heartbeat_timeout=timedelta(seconds=timeout),
            retry_policy=RetryPolicy(timedelta(milliseconds=1), maximum_attempts=2),
        )


async def hold(state):
    await work.hold(state, activity.heartbeat)


def beat_sync(state):
    work.beat_blocking(activity.heartbeat, state)


async def beat_async(state):
    await work.beat_on_loop(activity.heartbeat, state)


def beat_bound(state):
    work.on_another_thread(partial(contextvars.copy_context().run, beat_sync, state))


async def main(address):
    handlers = work.chosen({one.__name__: one for one in (hold, beat_sync, beat_async, beat_bound)})
    await Worker(
        await Client.connect(address),
        task_queue="default",
        workflows=[OneActivity],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=0,  # so that no workflow waits for a worker that was killed
        activities=[activity.defn(handler) for handler in handlers.values()],
        activity_executor=ThreadPoolExecutor(4),
        max_concurrent_activities=4,
    ).run()


uvloop.run(main(sys.argv[1]))
