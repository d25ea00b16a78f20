"""Reads on the search path: bounded by the deadline, retried at once, and hedged when slow.

Each attempt has a thread of its own and not a place in a pool, so one that is left over from an
earlier invocation holds up nothing. Attempts never log.
"""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

from twinrank.calls import time_left
from twinrank.errors import BackendUnavailable

T = TypeVar("T")

RETRY_PAUSES = (0.0, 0.04)  # the first failure is most often a connection that went stale
HEDGE_SHARE = 0.08  # the most extra calls, as a share of reads, in the long run
HEDGE_BURST = 10.0
TIMEOUTS_TO_SUSPECT = 2
PROBE_EVERY = 10
SHORT_PATIENCE = 0.3


def spawn(call: Callable[[], T]) -> Future[T]:
    """Run a call in a new thread, under the deadline in force."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


class Reader:
    """Makes one kind of read from one service, and learns how long it usually takes.

    A read slower than usual is sent a second time, and the first answer wins (Dean and Barroso,
    "The Tail at Scale", 2013). A service that keeps timing out is still asked, but is waited for
    only briefly: it costs little while it is down, and counts again with its first answer.
    """

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._seconds: deque[float] = deque(maxlen=64)
        self._hedges = HEDGE_BURST
        self._timeouts = 0

    def __call__(self, call: Callable[[], T]) -> T:
        try:
            return self._race(call)
        except BackendUnavailable as error:
            self._timeouts += error.timeout
            raise

    def _race(self, call: Callable[[], T]) -> T:
        slow = self._slow()
        start = time.monotonic()
        end = start + self._patience(slow)
        hedge_at = start + slow if slow else end
        self._hedges = min(HEDGE_BURST, self._hedges + HEDGE_SHARE)
        pauses = list(RETRY_PAUSES)
        running = {self._attempt(call)} if end > start else set()
        while (now := time.monotonic()) < end:
            if now >= hedge_at:
                hedge_at = end
                if self._hedges >= 1:
                    self._hedges -= 1
                    running.add(self._attempt(call))
            done, running = wait(running, min(hedge_at, end) - now, FIRST_COMPLETED)
            for attempt in sorted(done, key=lambda attempt: attempt.exception() is not None):
                error = attempt.exception()
                if error is None:
                    return attempt.result()
                if running:
                    continue
                if not (isinstance(error, BackendUnavailable) and error.retryable and pauses and time_left()):
                    raise error
                running.add(self._attempt(call, pauses.pop(0)))
        raise BackendUnavailable(self._backend, "no answer in time", retryable=True, timeout=True)

    def _attempt(self, call: Callable[[], T], pause: float = 0.0) -> Future[T]:
        def timed() -> T:
            if pause:
                time.sleep(pause)
            start = time.monotonic()
            result = call()
            self._seconds.append(time.monotonic() - start)
            self._timeouts = 0
            return result

        return spawn(timed)

    def _slow(self) -> float:
        """The seconds after which a read is unusually slow, or 0 until there are enough to tell."""
        seconds = sorted(self._seconds.copy())
        if len(seconds) < 8:
            return 0.0
        return max(1.25 * seconds[len(seconds) // 2] + 0.005, seconds[int(len(seconds) * 0.85)])

    def _patience(self, slow: float) -> float:
        # Now and then a suspect gets the full time, in case it is back but slower than it was.
        if self._timeouts < TIMEOUTS_TO_SUSPECT or self._timeouts % PROBE_EVERY == 0:
            return time_left()
        return min(time_left(), max(SHORT_PATIENCE, 3 * slow))


def directly(call: Callable[[], T]) -> T:
    """What stands in for a `Reader` where the store is in this process."""
    return call()
