from tests.soak.run import soak


def test_a_short_soak_finds_a_planted_leak_and_no_other(db):
    trends = soak(db, seconds=15, retention=1, extra_handlers=["leak"])

    # Memory, thread pools and file sizes take minutes to level off.
    growing = {
        (trend.kind, trend.subject.split()[0])
        for trend in trends
        if trend.grows and trend.kind in ("descriptors", "connections", "files")
    }
    assert growing == {("descriptors", "worker")}
    kept = next(one for one in trends if (one.kind, one.subject) == ("rows", "queuety_jobs"))
    assert 0 < kept.thirds[2] < db.value("SELECT max(id) FROM queuety_jobs") * 0.6
