import time


def until(probe, timeout=20, what=None):
    """Polls until `probe` returns something truthy, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            code = getattr(probe, "__code__", None)
            where = f"{code.co_filename}:{code.co_firstlineno}" if code else probe
            raise AssertionError(f"waited {timeout} s for {what or where}")
        time.sleep(0.01)
    return value


def throughout(seconds, probe):
    """Asserts that `probe` stays truthy: for promises that something does not happen."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert probe()
        time.sleep(0.02)
