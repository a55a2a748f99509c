import asyncio

import pytest

from queuety import Heartbeat, InvalidValue, Queuety, testing


def count(state):
    for i in range(Heartbeat.last_progress().get("processed", 0), state["to"]):
        Heartbeat.beat({"processed": i + 1})
    return {"done": True}


async def acount(state):
    await asyncio.sleep(0)
    return count(state)


class Resumable:
    def stream(self, state, existing_chunks=()):
        yield from "abc"[len(existing_chunks) :]

    def on_complete(self, chunks, state):
        return "".join(chunks)


async def forgetful(state):
    yield "new"


def arun(*arguments, **scenario):
    return asyncio.run(testing.arun(*arguments, **scenario))


@pytest.mark.parametrize("run", [testing.run, arun])
@pytest.mark.parametrize("handler", [count, acount])
def test_a_handler_is_interrupted_at_a_beat_and_resumed(run, handler):
    first = run(handler, {"to": 3}, interrupt_at=2, reason="cancelled")
    assert (first.interrupted, first.result, first.progress) == (
        "cancelled",
        None,
        {"processed": 2},
    )
    second = run(handler, {"to": 3}, progress=first.progress)
    assert (second.beats, second.result) == ([{"processed": 3}], {"done": True})
    assert Heartbeat.current_job_id() is None


def test_a_stream_continues_or_starts_over_as_in_production():
    first = testing.run(Resumable, interrupt_at=2)
    assert (first.chunks, first.progress) == (["a", "b"], {"streaming_chunks": 2})
    assert testing.run(Resumable, chunks=first.chunks).result == "abc"
    assert testing.run(forgetful, chunks=["old"]).chunks == ["new"]


def test_the_apps_settings_apply():
    app = Queuety()
    app.handler(forgetful, resume=True)
    for handler in (forgetful, "forgetful"):
        assert testing.run(handler, chunks=["old"], app=app).chunks == ["old", "new"]


def test_a_decorator_that_hides_a_stream_is_named():
    with pytest.raises(InvalidValue, match="any decorator around it"):
        testing.run(lambda state: Resumable().stream(state))


def test_errors_and_bad_values_surface():
    with pytest.raises(KeyError):
        testing.run(count)
    with pytest.raises(InvalidValue, match=r"progress\['x'\]"):
        testing.run(lambda state: Heartbeat.beat({"x": object()}))
    with pytest.raises(InvalidValue, match="did you mean 'interrupt_at'"):
        testing.run(count, interupt_at=1)
