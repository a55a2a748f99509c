"""The frames of the sidecar's socket: one JSON object per line. See docs/protocol.md.

Bytes go in and frames come out. Nothing here touches a socket or a clock.
"""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from queuety.errors import ProtocolError, Reason
from queuety.options import MAX_NAME_LENGTH, MAX_SECONDS, MIN_STALE_TIMEOUT
from queuety.values import MAX_VALUE_BYTES, MIB

VERSION = 1
MAX_LINE_BYTES = MAX_VALUE_BYTES + MIB
ABSENT = Raw(b"")
NULL = Raw(b"null")

Id = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH, pattern=r"\A[^\x00]+\Z")]
PeerName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]
Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")]
Routine = Literal[
    "dispatch", "dispatch_many", "start_workflow", "read", "page", "watch",
    "cancel", "retry", "pause", "resume",
]  # fmt: skip


class Frame(Struct, tag_field="op", tag=str.lower, omit_defaults=True, gc=False):
    pass


class Settings(Struct, omit_defaults=True, forbid_unknown_fields=True):
    max_attempts: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    backoff: Seconds | None = None
    stale_timeout: Annotated[float, Meta(ge=MIN_STALE_TIMEOUT, le=MAX_SECONDS)] | None = None
    timeout: Seconds | None = None


# To the sidecar.


class Hello(Frame):
    version: int
    name: PeerName
    queues: list[Name] | None = None
    handlers: dict[Name, Settings] | None = None
    defaults: Settings | None = None
    holding: dict[Token, Id] = {}


class Slots(Frame):
    count: Count


class Beat(Frame):
    lease: str
    progress: Raw = ABSENT
    age: Seconds = 0


class Flush(Frame):
    request: int
    lease: str


class Append(Frame):
    lease: str
    index: Count
    chunks: list[str]
    restart: bool = False


class Complete(Frame):
    lease: str
    result: Raw = NULL


class Fail(Frame):
    lease: str
    message: str
    cause: Literal["error", "handoff", "retry_later"] = "error"
    detail: str | None = None
    delay: Seconds | None = None
    bury: bool = False


class Stack(Frame):
    lease: str
    stack: str
    bystander: bool = False


class Attach(Frame):
    job_id: Id
    request: int | None = None
    lease: Token | None = None


class Call(Frame):
    request: int
    routine: Routine
    argument: Raw


class Drain(Frame):
    request: int | None = None
    seconds: Seconds | None = None
    own_workers: bool = False


class Supervise(Frame):
    worker: PeerName
    seat: int
    drain_timeout: Seconds


class Exited(Frame):
    worker: str
    message: str
    oom: bool = False


class Pong(Frame):
    pass


class Bye(Frame):
    pass


# From the sidecar.


class Welcome(Frame):
    version: int


class Job(Frame):
    id: int
    lease: str
    queue: str
    handler: str
    payload: Raw
    attempt: int
    progress: Raw
    chunk_count: int
    workflow_id: int | None
    trace: dict[str, str] | None = None


class Stored(Frame):
    lease: str
    count: int


class Interrupt(Frame):
    lease: str
    reason: Reason


class Ended(Frame):
    lease: str
    accepted: bool


class Superseded(Frame):
    lease: str


class Inspect(Frame):
    lease: str


class Reply(Frame):
    request: int
    result: Raw = NULL


class Error(Frame):
    code: str
    message: str
    request: int | None = None


class Replace(Frame):
    worker: str


class Kill(Frame):
    worker: str


class Ping(Frame):
    pass


class Attached(Struct):
    """The result of an `attach`."""

    lease: str
    progress: Raw


ToSidecar = (
    Hello | Slots | Beat | Flush | Append | Complete | Fail | Stack | Attach | Call | Drain
    | Supervise | Exited | Pong | Bye
)  # fmt: skip
FromSidecar = (
    Welcome
    | Job
    | Stored
    | Interrupt
    | Ended
    | Superseded
    | Inspect
    | Reply
    | Error
    | Replace
    | Kill
    | Ping
)

F = TypeVar("F")

_encoder = msgspec.json.Encoder()


def encode(frames: Iterable[Frame]) -> bytes:
    return _encoder.encode_lines(frames)


class Parser(Generic[F]):
    """Cuts a byte stream into frames, and holds at most one unfinished line."""

    def __init__(self, kinds: Any, *, trusted: bool = False) -> None:
        """A `trusted` sender's lines have no limit, and its unknown frames are passed over."""
        self._decode = msgspec.json.Decoder(kinds).decode
        self._trusted = trusted
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> Iterator[F]:
        *lines, rest = data.split(b"\n")
        if lines and self._unfinished:
            lines[0] = b"".join((self._unfinished, lines[0]))
            self._unfinished.clear()
        for line in lines:
            self._check_length(len(line))
            if line and not line.isspace():
                try:
                    frame = self._decode(line)
                except (ValueError, RecursionError) as error:
                    if self._trusted and str(error).endswith("`$.op`"):
                        continue
                    raise ProtocolError(f"bad frame: {error!s:.200}") from None
                yield frame
        self._check_length(len(self._unfinished) + len(rest))
        self._unfinished += rest

    def _check_length(self, length: int) -> None:
        if length > MAX_LINE_BYTES and not self._trusted:
            raise ProtocolError(f"a line is longer than the limit of {MAX_LINE_BYTES // MIB} MiB")
