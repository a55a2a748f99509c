"""The references and the chart say what the code does."""

from importlib.metadata import version
from typing import get_args

import pytest
import yaml

from queuety_operator.model.problem import Reason
from queuety_operator.settings import from_environment
from tests.cluster.fixtures import CHART
from tests.test_operator.reference import PAGES, render


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_tables_are_current(page):
    assert "<!-- generated: " in page.read_text()
    assert page.read_text() == render(page), "run `python -m tests.test_operator.reference`"


def test_every_problem_is_documented():
    assert [
        reason for reason in get_args(Reason) if f"`{reason}`" not in PAGES[0].read_text()
    ] == []


def test_the_chart_and_the_package_agree():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    defaults = from_environment({}, version("queuety"))
    assert defaults.sidecar.image == f"{values['image']['repository']}:{chart['appVersion']}"
    assert defaults.sidecar.resources == values["sidecar"]["resources"]
    assert defaults.resync_seconds == values["resyncSeconds"]
