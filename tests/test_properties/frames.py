"""Strategies for what travels over the socket."""

import json

from hypothesis import strategies as st

text = st.text(max_size=12)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)
counts = st.sampled_from([0, 1, 2, 3, 2**31 - 1])
seconds = st.sampled_from([0.5, 2.0, 3e9])
numbers = st.integers(1, 9) | st.just(2**63 - 1)
NAMES = ["name-a", "name-b", "name-c"]
names = st.sampled_from(NAMES)
routines = st.sampled_from(
    ["dispatch", "dispatch_many", "start_workflow", "read", "page", "watch", "cancel", "retry"]
)


def frame(op, optional=None, **required):
    return st.fixed_dictionaries({"op": st.just(op), **required}, optional=optional)


def hellos(leases):
    settings = st.fixed_dictionaries(
        {}, optional={"backoff": seconds, "stale_timeout": seconds, "timeout": seconds}
    )
    optional = {
        "handlers": st.dictionaries(names, settings, max_size=2),
        "defaults": settings,
        "holding": st.dictionaries(leases, numbers, max_size=2),
    }
    return frame(
        "hello",
        optional,
        version=st.just(1),
        name=names,
        queues=st.lists(names, min_size=1, max_size=3),
    )


def requests(leases, arguments=values):
    """Every well-formed frame that may follow a hello."""
    failure = {
        "cause": st.sampled_from(["error", "handoff", "retry_later"]),
        "detail": text,
        "delay": seconds,
        "bury": st.booleans(),
    }
    return st.one_of(
        frame("slots", count=counts),
        frame("beat", {"progress": values, "age": seconds}, lease=leases),
        frame("flush", request=numbers, lease=leases),
        frame(
            "append",
            {"restart": st.booleans()},
            lease=leases,
            index=counts,
            chunks=st.lists(text, max_size=3),
        ),
        frame("complete", {"result": values}, lease=leases),
        frame("fail", failure, lease=leases, message=text),
        frame("stack", {"bystander": st.booleans()}, lease=leases, stack=text),
        frame("attach", {"request": numbers, "lease": leases}, job_id=numbers),
        frame("call", request=numbers, routine=routines, argument=arguments),
        frame("drain", {"request": numbers, "seconds": seconds}, own_workers=st.just(True)),
        frame("supervise", worker=names, seat=numbers, drain_timeout=seconds),
        frame("exited", {"oom": st.booleans()}, worker=names, message=text),
        frame("pong"),
        frame("bye"),
    )


def line(frame):
    return json.dumps(frame, ensure_ascii=False).encode() + b"\n"


@st.composite
def damaged(draw, data):
    """Replaces a stretch of the bytes with others."""
    start = draw(st.integers(0, len(data)))
    end = start + draw(st.integers(0, 4))
    junk = st.sampled_from([b"\n", b'"', b"\\", b"\\ud800", b"\\u0000", b"1e999", b"[", b"-"])
    return data[:start] + draw(junk | st.binary(max_size=4)) + data[end:]
