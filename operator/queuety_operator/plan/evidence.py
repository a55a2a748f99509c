"""What a pod and its node's Lease say about a silent sidecar."""

import re
from datetime import timedelta
from functools import partial

from queuety.store.fleet import OomKill
from queuety.store.sweep import Evidence, SilentSidecar
from queuety_operator.model.lease import Lease
from queuety_operator.model.pod import Pod

# A kubelet renews four times per lease duration, so every 10 s by default.
_RENEWALS = 4
_LATE_SECONDS = 5
_SIDECAR_SILENCE = 10
_TIMESTAMP_PRECISION = timedelta(seconds=1)

# The kubelet's words for a pod above its own limit, or above its request on a full node.
# Every container is above a request of 0, so that shows nothing.
_OWN_USE = re.compile(
    r"\bexceed(s|ed)\b(?! its request of 0\b)|(?<!request is 0), has larger consumption of"
)


def judge(
    sidecar: SilentSidecar, pod: Pod | None, node: Lease | None, api_steady_seconds: float
) -> list[Evidence]:
    """`pod` and `node` were read after the sweep that reported `sidecar`.

    `api_steady_seconds` is how long the API server has been answering without a break.
    """
    evidence = partial(Evidence, sidecar=sidecar.id, seen_at=sidecar.seen_at)
    if pod is None or pod.metadata.uid != sidecar.pod_uid:
        return [evidence(verdict="pod_lost", detail=f"pod {sidecar.pod} is gone")]
    if pod.finished:
        status = pod.status
        guilty = status.reason == "Evicted" and bool(_OWN_USE.search(status.message))
        why = ": ".join(filter(None, (status.reason or status.phase, status.message.strip())))
        detail = f"pod {sidecar.pod} has ended: {why}"
        return [evidence(verdict="pod_lost", charged=guilty, detail=detail)]

    # With no Lease to go by, a pod that looks alive may be on a node that is not.
    verdicts = []
    if node and node.spec.renew_time:
        interval = node.spec.lease_duration_seconds / _RENEWALS
        node_now = sidecar.seen_at + timedelta(
            seconds=sidecar.silent_seconds - sidecar.clock_offset
        )
        # A kubelet is not silent for the time in which it had nobody to talk to.
        silence = min((node_now - node.spec.renew_time).total_seconds(), api_steady_seconds)
        if silence >= interval + _LATE_SECONDS and sidecar.silent_seconds >= _SIDECAR_SILENCE:
            detail = f"node {node.metadata.name} and the sidecar of pod {sidecar.pod} are silent"
            return [evidence(verdict="node_lost", detail=detail)]
        verdicts.append(evidence(verdict="alive"))

    running, ended = pod.worker.state.running, pod.worker.last_exit
    if ended:
        # Times are cut to whole seconds, which must never condemn a claim of the next container.
        finished = ended.finished_at and ended.finished_at + _TIMESTAMP_PRECISION
        if before := running.started_at if running else finished:
            how = f"{ended.reason or 'exit'} ({ended.exit_code})"
            detail = f"the worker container of pod {sidecar.pod} has ended: {how}"
            verdicts.append(evidence(verdict="pod_lost", claimed_before=before, detail=detail))
    return verdicts


def oom_kills(pod: Pod) -> list[OomKill]:
    exits = (pod.worker.state.terminated, pod.worker.last_state.terminated)
    return [
        OomKill(pod.metadata.uid, each.finished_at)
        for each in exits
        if each and each.reason == "OOMKilled" and each.finished_at
    ]
