import re

from tests.support.processes import ROOT


def test_every_test_that_the_page_cites_exists_in_the_tier_that_it_names():
    existing = {
        (name, "†" if {"test_pods", "on_apiserver"} & set(path.parts) else "")
        for path in (ROOT / "tests").rglob("test_*.py")
        for name in re.findall(r"def (test_\w+)\(", path.read_text())
    }
    cited = set(re.findall(r"`(test_\w+)`(†?)", (ROOT / "docs/failure-modes.md").read_text()))
    assert cited
    assert cited - existing == set()
