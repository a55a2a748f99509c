import json
import subprocess
import sys

import pytest

from tests.chaos import checker, schedule
from tests.chaos.checker.history import History, read
from tests.chaos.faults import KINDS
from tests.chaos.forgeries import FORGERIES
from tests.chaos.run import run
from tests.chaos.schedule import Strike
from tests.support.processes import ROOT

pytestmark = pytest.mark.timeout(300)

# A pod comes back with writes for jobs that have moved on.
ZOMBIE = [Strike(0.5, "lose_node", 0, 6)]
# The sweepers are back from an outage before one of the pods is.
STRAGGLER = [Strike(0.5, "outage", 0, 9), Strike(9, "refuse", 0, 3)]


def test_the_promises_hold_and_the_checker_rejects_forgeries(tmp_path):
    brief = [name for name, kind in KINDS.items() if max(kind.seconds) < 10]
    afterwards = schedule.draw(seed=1, count=len(brief), seconds=7, kinds=brief)
    strikes = STRAGGLER + [strike._replace(at=strike.at + 12) for strike in afterwards]
    run(tmp_path, strikes, seed=1, jobs=2000, seconds=20, pods=4)
    assert not checker.report(tmp_path)

    assert {name for name, _ in FORGERIES} == checker.PROPERTIES.keys()
    records = json.dumps(read(tmp_path))
    for name, forge in FORGERIES:
        history = History(json.loads(records))
        forge(history)
        assert list(checker.PROPERTIES[name](history)), f"{forge} went unnoticed"


@pytest.mark.parametrize(
    ("mutant", "strikes", "broken"),
    [
        ("no-fencing", ZOMBIE, "no superseded write"),
        ("no-grace", STRAGGLER, "no requeue without a fault"),
    ],
    ids=["no-fencing", "no-grace"],
)
def test_the_checker_catches_a_broken_product(tmp_path, mutant, strikes, broken):
    # More jobs than one pod has slots, so that both are busy when the fault strikes.
    run(tmp_path, strikes, seed=1, jobs=36, seconds=0.1, pods=2, mix="steady", mutant=mutant)
    assert broken in checker.report(tmp_path)


def test_the_checker_shares_no_code_with_the_product():
    probe = "import sys, tests.chaos.checker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], cwd=ROOT, text=True).split()
    assert "tests.chaos.checker.blame" in loaded
    assert not [name for name in loaded if name.startswith("queuety")]
