"""Reaches the pod's attempts from any of its processes."""

import atexit
import os
import sys
import threading

import msgspec

from queuety import protocol as p
from queuety.errors import ConfigurationError, Unavailable
from queuety.pod.attempt import Attempt
from queuety.pod.link import Link, open_links

CONNECT_TIMEOUT = 5.0
ATTACH_TIMEOUT = 30.0

_opening = threading.Lock()


def socket_path(path: str | os.PathLike[str] | None = None) -> str:
    if chosen := os.fspath(path or os.environ.get("QUEUETY_SOCKET", "").strip()):
        return chosen
    raise ConfigurationError("QUEUETY_SOCKET is not set; it names the sidecar's socket")


def shared_link(path: str) -> Link:
    """This process's link for beats and calls. It takes no jobs."""
    with _opening:
        for link in list(open_links):
            if type(link) is Link and link.path == path:
                return link
        link = Link(path)
        link.open()
    atexit.register(_say_goodbye, link)
    if util := sys.modules.get("multiprocessing.util"):  # its children skip atexit
        util.Finalize(None, _say_goodbye, (link,), exitpriority=0)
    return link


def find(job_id: int, link: Link | None) -> Attempt:
    """The attempt that the pod runs for a job."""
    for candidate in [link] if link else list(open_links):
        for attempt in reversed(list(candidate.attempts.values())):
            if attempt.job_id == job_id and attempt.interruption is None:
                return attempt
    link = link or shared_link(socket_path())
    link.wait_until_connected(CONNECT_TIMEOUT)
    try:
        answer = link.ask(lambda request: p.Attach(job_id, request), ATTACH_TIMEOUT)
    except TimeoutError:
        raise Unavailable(f"the sidecar cannot tell yet whether it holds job {job_id}") from None
    attached = msgspec.json.decode(answer, type=p.Attached)
    return link.join(job_id, attached.lease, attached.progress)


def rejoin(path: str, job_id: int, lease: str) -> Attempt:
    """The attempt with this lease. It never waits: if the lease is gone, a later beat raises."""
    for link in list(open_links):
        if attempt := link.attempts.get(lease):
            return attempt
    return shared_link(path).join(job_id, lease)


def _say_goodbye(link: Link) -> None:
    """A short-lived child may beat and exit before its connection is even made."""
    if link in open_links:
        try:
            link.wait_until_connected(1 if link.attempts else 0)
        except Unavailable:
            return
        link.close()


def _reset_in_child() -> None:
    global _opening
    _opening = threading.Lock()


os.register_at_fork(after_in_child=_reset_in_child)
