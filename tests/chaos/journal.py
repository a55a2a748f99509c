"""How every process of a run records what it does: one JSON line per note, in one file."""

import functools
import json
import os
import time
from pathlib import Path

VARIABLE = "QUEUETY_TEST_RECORDS"


class Journal:
    def __init__(self, folder):
        self._fd = os.open(Path(folder, "journal.jsonl"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(self, what, **fields):
        """One unbuffered append, so that a SIGKILL loses nothing."""
        os.write(self._fd, json.dumps({"what": what, "at": time.time(), **fields}).encode() + b"\n")

    def close(self):
        os.close(self._fd)


@functools.cache
def _inherited():
    return Journal(os.environ[VARIABLE])


def note(what, **fields):
    _inherited().note(what, **fields)
