"""Every fault. Each does its harm, waits, and puts right what Kubernetes or a network would."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from typing import NamedTuple

import psutil

DEADLINE = 60


class Kind(NamedTuple):
    inflict: Callable  # (target, seconds) -> the ids of the worker processes that it hit, if any
    target: str
    parts: tuple[str, ...]  # two faults never act on one part of a target at once
    weight: float
    seconds: tuple[float, float]


KINDS = {}


def fault(target, *parts, weight, seconds=(0, 0)):
    def register(inflict):
        KINDS[inflict.__name__] = Kind(inflict, target, parts or (target,), weight, seconds)
        return inflict

    return register


def send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    return [process.pid for process in processes]


async def freeze(processes, seconds):
    send(processes, signal.SIGSTOP)
    await asyncio.sleep(seconds)
    return send(processes, signal.SIGCONT)


async def until(probe):
    async with asyncio.timeout(DEADLINE):
        while not (value := probe()):
            await asyncio.sleep(0.02)
    return value


async def a_child(container):
    return (await until(container.children))[:1]


async def start_sidecar(pod):
    """A sidecar's fault lasts until the next one listens, however slow the machine is."""
    pod.start_sidecar()
    await until(pod.listening)


async def end(container, number):
    """SIGKILL reaches all of a container, and SIGTERM only its first process."""
    family = container.family()
    assert family, f"{container.log.name} ended by itself"
    send(family if number == signal.SIGKILL else family[:1], number)
    await until(lambda: container.popen.poll() is not None)
    return [process.pid for process in family]


# Workers.


@fault("pod", "worker", weight=10)
async def kill_worker(pod, seconds):
    return send(await a_child(pod.worker), signal.SIGKILL)


@fault("pod", "worker", weight=4, seconds=(0, 1))
async def kill_worker_container(pod, seconds):
    pids = await end(pod.worker, signal.SIGKILL)
    await asyncio.sleep(seconds)
    pod.start_worker()
    return pids


@fault("pod", "worker", weight=8, seconds=(0.2, 6))
async def freeze_worker(pod, seconds):
    return await freeze(await a_child(pod.worker), seconds)


@fault("pod", "worker", weight=4)
async def drain_worker(pod, seconds):
    pids = await end(pod.worker, signal.SIGTERM)
    pod.start_worker()
    return pids


# Sidecars.


@fault("pod", "sidecar", weight=10)
async def kill_sidecar(pod, seconds):
    (sidecar,) = await a_child(pod.sidecar)
    sidecar.kill()
    await until(lambda: not sidecar.is_running() and pod.listening())


@fault("pod", "sidecar", weight=3, seconds=(0, 3))
async def kill_sidecar_container(pod, seconds):
    await end(pod.sidecar, signal.SIGKILL)
    await asyncio.sleep(seconds)
    await start_sidecar(pod)


@fault("pod", "sidecar", weight=3)
async def restart_sidecar(pod, seconds):
    await end(pod.sidecar, signal.SIGTERM)
    await start_sidecar(pod)


@fault("pod", "sidecar", weight=6, seconds=(0.2, 5))
async def freeze_sidecar(pod, seconds):
    await freeze(await a_child(pod.sidecar), seconds)


# Connections.


@fault("pod", "network", weight=8)
async def cut(member, seconds):
    member.network.cut()


@fault("pod", "network", weight=10, seconds=(1, 1))
async def lose_reply(pod, seconds):
    """Cuts between a commit and its reply."""
    pod.network.lose_reply(request=b'"results"')
    await asyncio.sleep(seconds)
    pod.network.lose_reply(request=b"no request says this")


@fault("pod", "network", weight=6, seconds=(1, 3))
async def delay(pod, seconds):
    pod.network.latency = 0.1
    await asyncio.sleep(seconds)
    pod.network.latency = 0


@fault("pod", "network", weight=3, seconds=(0.5, 4))
async def refuse(pod, seconds):
    pod.network.refuse()
    await asyncio.sleep(seconds)
    pod.network.restore()


@fault("pod", "network", weight=4, seconds=(0.5, 5))
async def silence(member, seconds):
    member.network.silence()
    await asyncio.sleep(seconds)
    member.network.restore()
    member.network.cut()


@fault("pod", "network", weight=1, seconds=(12, 12))
async def silence_open_connections(pod, seconds):
    """Only the sidecar's own deadline gets it out of this."""
    pod.network.silence_existing()
    await asyncio.sleep(seconds)
    pod.network.cut()


# Pods and nodes.


@fault("pod", "network", weight=2, seconds=(4.5, 7))
async def lose_node(pod, seconds):
    """The pod is given up, works on, and comes back with its old writes."""
    pod.set_verdict("node_lost")
    await silence(pod, seconds)
    pod.set_verdict("alive")


@fault("pod", "network", weight=0.7, seconds=(10, 40))
async def isolate_pod(pod, seconds):
    """No sweeper knows anything about the pod."""
    pod.set_verdict("")
    await silence(pod, seconds)
    pod.set_verdict("alive")


@fault("pod", "worker", "sidecar", weight=2, seconds=(0, 1))
async def kill_containers(pod, seconds):
    _, pids = await asyncio.gather(
        kill_sidecar_container(pod, seconds), kill_worker_container(pod, seconds)
    )
    return pids


@fault("pod", "worker", "sidecar", "network", weight=2)
async def destroy_pod(pod, seconds):
    _, pids = await asyncio.gather(*(end(one, signal.SIGKILL) for one in (pod.sidecar, pod.worker)))
    pod.set_verdict("pod_lost")
    pod.create()
    return pids


# Sweepers.


@fault("sweeper", weight=4, seconds=(0, 5))
async def kill_sweeper(sweeper, seconds):
    await end(sweeper.process, signal.SIGKILL)
    await asyncio.sleep(seconds)
    sweeper.start()


@fault("sweeper", weight=4, seconds=(0.5, 8))
async def freeze_sweeper(sweeper, seconds):
    await freeze(sweeper.process.family(), seconds)


@fault("sweeper", weight=2, seconds=(0.5, 8))
async def silence_sweeper(sweeper, seconds):
    await silence(sweeper, seconds)


# PostgreSQL.


@fault("postgres", weight=1)
async def crash_postgres(server, seconds):
    server.stop(signal.SIGQUIT)
    await asyncio.sleep(seconds)
    server.start()  # on this thread, since the server ends with the thread that started it


@fault("postgres", weight=0.6, seconds=(9, 11))
async def outage(server, seconds):
    await crash_postgres(server, seconds)
