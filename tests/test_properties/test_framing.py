"""The parser gives the same frames however the bytes arrive, and only one kind of error."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuety import ProtocolError, protocol
from tests.test_properties import frames
from tests.test_properties.search import examples

leases = st.uuids().map(str)
conversations = st.lists(frames.hellos(leases) | frames.requests(leases), min_size=1, max_size=5)
streams = conversations.map(lambda sent: b"".join(map(frames.line, sent)))


def parse(pieces, limit=protocol.MAX_LINE_BYTES):
    """The frames, and whether an error ended them."""
    parser, parsed = protocol.Parser(protocol.ToSidecar), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(protocol, "MAX_LINE_BYTES", limit)
        try:
            for piece in pieces:
                for frame in parser.feed(piece):
                    parsed.append(frame)
        except ProtocolError:
            return parsed, True
    return parsed, False


def split(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


cuts = st.lists(st.integers(0, 2000), max_size=8)


@examples(50)
@given(conversations)
def test_frames_survive_a_split_at_every_byte(sent):
    data = b"".join(map(frames.line, sent))
    whole, failed = parse([data])
    assert not failed
    assert [type(frame).__name__.lower() for frame in whole] == [one["op"] for one in sent]
    assert parse(data[n : n + 1] for n in range(len(data))) == (whole, False)


@examples(50)
@given(conversations, cuts)
def test_what_is_encoded_is_parsed_back(sent, cuts):
    parsed, _ = parse(map(frames.line, sent))
    encoded = protocol.encode(parsed)
    assert parse(split(encoded, cuts)) == (parsed, False)
    for original, line in zip(sent, encoded.split(b"\n")[:-1], strict=True):
        assert json.loads(line).items() <= original.items()  # defaults are left out


@examples(150)
@given(streams.flatmap(frames.damaged) | st.binary(), cuts, st.sampled_from([60, 10_000]))
def test_damaged_bytes_have_the_same_fate_however_they_are_split(data, cuts, limit):
    assert parse(split(data, cuts), limit=limit) == parse([data], limit=limit)


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_a_line_is_refused_as_soon_as_it_passes_the_limit(step):
    def pieces(length):
        data = b'{"op": "pong"}'.ljust(length)
        return [data[n : n + step] for n in range(0, length, step)]

    assert parse([*pieces(100), b"\n"], limit=100) == ([protocol.Pong()], False)
    assert parse(pieces(101), limit=100) == ([], True)
