import asyncio
import signal

import pytest

from queuety import Chunk, NotFound, Reset
from tests.support import database


@pytest.fixture
def paced(app, work, tmp_path):
    """A job that yields "a" when `first` exists, and "b" when `second` does."""
    work()
    first, second = tmp_path / "first", tmp_path / "second"
    return app.dispatch("paced", {"first": str(first), "second": str(second)}), first, second


def test_chunks_arrive_live_and_the_outcome_last(app, paced):
    job_id, first, second = paced
    events = app.follow(job_id)
    first.touch()
    assert next(events) == Chunk(0, "a", 0)
    second.touch()
    assert list(events) == [Chunk(1, "b", 0), app.job(job_id)]
    assert app.job(job_id).status == "completed"


def test_a_finished_stream_reads_from_any_index_over_many_pages(app, work):
    work()
    text = "abcdefg" * 2000
    job = app.wait(app.dispatch("Letters", {"text": text}), 20)
    for start in (0, 4999, len(text), len(text) + 5):
        *chunks, outcome = app.follow(job.id, start)
        assert [(chunk.index, chunk.content) for chunk in chunks] == list(enumerate(text))[start:]
        assert outcome == job


def test_starting_over_is_an_explicit_reset(app, work, tmp_path, gate):
    work()
    job_id = app.dispatch("reads_nothing", {"marker": str(tmp_path / "marker"), "gate": str(gate)})
    events = app.follow(job_id)
    assert [next(events).content for _ in range(3)] == ["old0", "old1", "old2"]
    gate.touch()
    second_answer = [Reset(1), *(Chunk(i, f"new{i}", 1) for i in range(5))]
    assert list(events)[:-1] == second_answer
    # A reader that was away meanwhile gets it too.
    assert list(app.follow(job_id, 3, generation=0))[:-1] == second_answer


def test_a_continued_stream_has_no_reset(app, work, tmp_path):
    work()
    job_id = app.dispatch("reads_chunks", {"marker": str(tmp_path / "marker"), "gate": "/"})
    *chunks, _ = app.follow(job_id)
    assert [chunk.content for chunk in chunks] == ["old0", "old1", "old2", "new3", "new4"]


def test_a_follower_outlasts_its_connections(app, db, postgres, paced):
    job_id, first, second = paced
    events = app.follow(job_id)
    first.touch()
    next(events)
    database.administer(
        postgres,
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{db.name}'",
    )
    second.touch()
    chunk, outcome = events
    assert (chunk.content, outcome.status) == ("b", "completed")


def test_a_thousand_followers_share_a_few_connections(app, db, site, paced):
    job_id, first, second = paced
    ours = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND application_name = 'queuety'"
    )

    async def main():
        followers = [app.afollow(job_id) for _ in range(1000)]
        first.touch()
        heads = await asyncio.gather(*map(anext, followers))
        connections = db.value(ours, db.name)
        second.touch()
        return heads, connections, await asyncio.gather(*map(anext, followers))

    heads, connections, tails = asyncio.run(main())
    assert (heads, tails) == ([Chunk(0, "a", 0)] * 1000, [Chunk(1, "b", 0)] * 1000)
    assert connections == 2 + 2  # the sidecar's, the dispatch's, and one for all followers


def test_a_cancelled_job_ends_its_followers(app, site, paced):
    job_id, first, _ = paced
    events = app.follow(job_id)
    first.touch()
    next(events)
    site.processes[0].signal_all(signal.SIGSTOP)
    app.cancel(job_id)
    assert [event.status for event in events] == ["cancelled"]


def test_an_unknown_id_raises(app):
    with pytest.raises(NotFound, match="no job or workflow 404"):
        next(app.follow(404))
