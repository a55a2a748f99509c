"""Random clients on a real sidecar's socket, beside a job that must notice nothing."""

import contextlib
import socket
import uuid

from hypothesis import given
from hypothesis import strategies as st

from tests.support.waiting import until
from tests.support.wire import Wire
from tests.test_properties import frames
from tests.test_properties.search import examples

# Placeholders for the leases that the clients really hold, and one that nobody does.
LEASES = [str(uuid.UUID(int=n)) for n in range(4)]
leases = st.sampled_from(LEASES)
lines = frames.requests(leases, frames.values | frames.numbers).map(frames.line)
# A damaged `drain` can be a sound one for the whole pod, which rightly ends all claims.
damaged_lines = lines.filter(lambda line: b"drain" not in line).flatmap(frames.damaged)
steps = st.tuples(
    st.integers(0, 2),
    st.one_of(
        *[lines] * 6,
        damaged_lines,
        st.just("wait"),
        st.just("hang up"),
        frames.hellos(leases),
    ),
)


def round_trip(wire):
    """Returns once the sidecar has acted on all that was sent, or has dropped the client."""
    wire.socket.sendall(b"\n")
    wire.send("flush", request=-1, lease="none")
    any(frame.get("request") == -1 for frame in wire.frames())


def play(script, app, path):
    """Three clients each claim a job, and then follow the script."""
    prefix = f"{uuid.uuid4().hex}-"  # no name or queue is shared with an earlier script
    with contextlib.ExitStack() as stack:
        wires, real = [], {"name-": prefix}
        for placeholder, lease in zip(frames.NAMES, LEASES, strict=False):
            name = placeholder.replace("name-", prefix)
            app.dispatch_many(name, [{}] * 2, queue=name, max_attempts=1)
            wires.append(stack.enter_context(Wire(path)).hello(name=name, queues=[name]))
            real[lease] = wires[-1].claim()["lease"]

        for who, step in script:
            if isinstance(step, dict):
                wires[who] = stack.enter_context(Wire(path))
                step = frames.line(step)
            with contextlib.suppress(ConnectionError):  # it was dropped
                if step == "hang up":
                    wires[who].socket.shutdown(socket.SHUT_RDWR)
                elif step == "wait":
                    round_trip(wires[who])
                else:
                    for placeholder, value in real.items():
                        step = step.replace(placeholder.encode(), value.encode())
                    wires[who].socket.sendall(step)


def test_no_client_can_crash_the_sidecar_or_hurt_another_job(app, db, site, gate):
    pod = site.worker().pod
    # With an id that no random `cancel` names.
    db.rows("ALTER TABLE queuety_jobs ALTER id RESTART 918273645")
    bystander = app.dispatch("gated", {"gate": str(gate)})
    db.rows("ALTER TABLE queuety_jobs ALTER id RESTART 1")
    db.progress(bystander, "pid")
    serving = pod.sidecar.children()

    @examples(80, shrink=False)  # the sidecar's state outlives an example
    @given(st.lists(steps, min_size=5, max_size=25))
    def converse(script):
        play(script, app, pod.socket)
        until(lambda: db.count("processing") == 1, what="the clients' jobs to be released")
        assert "Traceback" not in pod.sidecar.output
        assert pod.sidecar.children() == serving

    converse()
    gate.touch()
    db.reach(bystander, "completed")
    assert db.causes(bystander) == []
