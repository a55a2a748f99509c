"""A long job that carries on from its last heartbeat: it counts the primes below a limit."""

from math import isqrt

from queuety import Heartbeat, Queuety

app = Queuety()

BLOCK = 100_000


@app.handler
class CountPrimes:
    def handle(self, state):
        limit = state["below"]
        progress = Heartbeat.last_progress()  # {} on the first attempt
        resumed_at = progress.get("checked", 0)
        primes = progress.get("primes", 0)
        for start in range(resumed_at, limit, BLOCK):
            stop = min(start + BLOCK, limit)
            primes += count_primes(start, stop)
            Heartbeat.beat({"checked": stop, "total": limit, "primes": primes})
        return {"primes": primes, "resumed_at": resumed_at}


def count_primes(start, stop):
    """Sieves one block of numbers."""
    start = max(start, 2)
    sieve = bytearray([1]) * (stop - start)
    for factor in range(2, isqrt(stop) + 1):
        first = max(factor * factor, start + -start % factor)
        sieve[first - start :: factor] = bytes(len(range(first, stop, factor)))
    return sum(sieve)
