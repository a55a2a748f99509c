"""Every run tries the same examples. QUEUETY_TEST_SEARCH=20 tries 20 times as many, at random."""

import os

from hypothesis import HealthCheck, Phase, settings

SEARCH = int(os.environ.get("QUEUETY_TEST_SEARCH") or 0)


def examples(count, *, shrink=True, **more):
    """Only a search shrinks a failure, which can take minutes."""
    return settings(
        max_examples=count * (SEARCH or 1),
        derandomize=not SEARCH,
        phases=[Phase.generate, Phase.shrink] if shrink and SEARCH else [Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **more,
    )
