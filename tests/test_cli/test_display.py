"""Durations and rates, which are plain arithmetic."""

import click
import pytest

from queuety.cli.parameters import Duration
from queuety.display import text
from queuety.display.progress import Meter, measure
from queuety.store.history import Summary


def running(at, processed, idle=0):
    """A job whose progress last changed `at` seconds into its attempt, `idle` seconds ago."""
    known = {
        "status": "processing",
        "heartbeat_data": {"processed": processed, "total": 10_000},
        "start_age": at + idle,
        "progress_age": idle,
    }
    return Summary(**dict.fromkeys(Summary.__struct_fields__) | known)


@pytest.mark.parametrize(
    ("seconds", "written"),
    [(0, "0s"), (0.5, "0.5s"), (59, "59s"), (61, "1m 1s"), (5400, "1h 30m"), (86400 * 7, "7d")],
)
def test_a_duration_is_read_as_it_is_written(seconds, written):
    assert text.duration(seconds) == written
    assert Duration().convert(written, None, None) == seconds


@pytest.mark.parametrize("given", ["", "-1s", "1M", "1h30", "1,5h", "1.2.3", "nan", "99999w"])
def test_a_doubtful_duration_is_refused(given):
    with pytest.raises(click.BadParameter):
        Duration().convert(given, None, None)


def test_the_rate_follows_a_change_of_pace():
    meter = Meter()
    assert meter.read(running(100, 1000)).rate == 10
    readings = [meter.read(running(100 + second, 1000 + second)) for second in range(1, 40)]
    assert (readings[-1].rate, readings[-1].seconds_left) == (1, 10_000 - 1039)


def test_a_count_that_starts_again_gets_a_new_rate():
    meter = Meter()
    meter.read(running(100, 1000))
    assert meter.read(running(101, 0)).rate is None
    assert meter.read(running(111, 30)).rate == 3


def test_slow_steps_are_no_stall_but_a_long_pause_is():
    meter = Meter()
    assert meter.read(running(120, 1, idle=110)).pace == "30/h"
    stalled = meter.read(running(120, 1, idle=300))
    assert (stalled.pace, stalled.left) == ("stalled", "")


@pytest.mark.parametrize(
    ("progress", "fraction"),
    [
        ({"processed": 12, "total": 10}, 1),
        ({"processed": 3, "total": 0, "percent": 50}, 0.5),
        ({"processed": 3, "total": 10**400}, None),
        ({"processed": 3, "total": True}, None),
    ],
)
def test_odd_progress_breaks_no_bar(progress, fraction):
    assert measure(progress).fraction == fraction
