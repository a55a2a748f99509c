"""Tells an out-of-memory kill from any other SIGKILL.

Where the kernel kills only the largest process, the container lives on and its pod's status says
nothing. The cgroup's counter does.
"""

import re
from pathlib import Path
from time import monotonic

# In a container, the root of the hierarchy is its own cgroup. Version 2 first, then version 1.
_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


class OomKills:
    def __init__(self) -> None:
        self._count = _read_counter()
        self._unexplained: list[float] = []

    def look(self) -> None:
        count, now = _read_counter(), monotonic()
        # An old kill took some handler's subprocess, and explains no worker's death.
        self._unexplained = [seen for seen in self._unexplained if seen > now - 5]
        self._unexplained += [now] * (count - self._count)
        self._count = count

    def take(self) -> bool:
        """Whether a recent kill accounts for a death."""
        self.look()
        return bool(self._unexplained and self._unexplained.pop())


def _read_counter() -> int:
    for path in _COUNTERS:
        try:
            if found := re.search(r"^oom_kill (\d+)$", Path(path).read_text(), re.MULTILINE):
                return int(found[1])
        except OSError:
            continue
    return 0
