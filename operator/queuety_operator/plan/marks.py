"""The annotations that steer scale-in and node autoscalers away from busy pods."""

from queuety_operator.model.pod import Pod
from queuety_operator.model.worker import Spec
from queuety_operator.plan.scaling import Load

COST = "controller.kubernetes.io/pod-deletion-cost"
PROTECTED = {
    COST: "1000",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
BUSY = {COST: "100"}


def changes(spec: Spec, pod: Pod, load: Load, shrinking: bool) -> dict[str, str | None]:
    """The annotations to set, and as None those to remove."""
    uid, present = pod.metadata.uid, pod.metadata.annotations
    if uid in load.long:
        wanted = PROTECTED
    elif uid in load.busy and (shrinking or present.get(COST) == BUSY[COST]):
        # Short jobs are marked only for the moment of a scale-in, which keeps writes rare.
        wanted = BUSY
    else:
        wanted = {}
    theirs = spec.template.get("metadata", {}).get("annotations", {})
    return {
        name: wanted.get(name)
        for name in PROTECTED
        if name not in theirs and present.get(name) != wanted.get(name)
    }
