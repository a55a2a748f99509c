"""From the SIGKILL of a worker to its job's first line on a worker that was standing by."""

import time

from benchmarks.model import Benchmark, Figure, expect, scaled

PEER_TIMEOUT = 3
BEAT_CYCLE = 2.4  # the longest that a peer waits between writing two beats


async def restart(contestant, scale):
    arena, kills, delays = contestant.arena, scaled(5, scale), []
    await contestant.warm_up(["hold"], peer_timeout=PEER_TIMEOUT)
    for number in range(kills):
        contestant.start_workers(["hold"], peer_timeout=PEER_TIMEOUT)
        arena.settle()
        standing_by = {process.pid: process for process in arena.processes()}
        job = await contestant.dispatch("hold", {"marker": str(arena.site.folder / str(number))})
        victim = standing_by.pop(arena.hear()["pid"])
        expect("the first attempt's word", arena.hear(), {"holding": True})
        # A timeout counts from the last beat, so the kills are spread over the cycle.
        time.sleep((number + 0.5) / kills * BEAT_CYCLE * min(scale, 1))
        killed = time.monotonic()
        victim.kill()
        successor = arena.hear()
        delays.append((successor["started"] - killed) * 1000)
        expect("a restart on a worker that stood by", successor["pid"] in standing_by, True)
        await contestant.finish(job)
    return {"delay": delays}


PEERS = ("pgqueuer", "temporal")
FIGURE = Figure("delay", "ms", limit=100, times=dict.fromkeys(PEERS, 25))
BENCHMARKS = [Benchmark("restart", "SIGKILL to restart", restart, (FIGURE,), PEERS, once=True)]
