"""Deadlines and retries, for every call that leaves the process."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from twinrank.errors import BackendUnavailable

T = TypeVar("T")

PATIENCE = 120.0  # seconds for one call when no deadline is in force
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Bound all calls inside. It can only shorten an outer deadline. A new thread starts with none."""
    end, outer = time.monotonic() + seconds, _deadline.get()
    token = _deadline.set(end if outer is None else min(end, outer))
    try:
        yield
    finally:
        _deadline.reset(token)


def time_left() -> float:
    """Seconds until the deadline in force, and never below zero."""
    end = _deadline.get()
    return PATIENCE if end is None else max(0.0, end - time.monotonic())


def retry(call: Callable[[], T], *, attempts: int = 8, first_pause: float = 0.05) -> T:
    """Call until it works, with growing, jittered pauses, while the failure may pass and time remains."""
    for attempt in range(attempts - 1):
        try:
            return call()
        except BackendUnavailable as error:
            pause = first_pause * 2**attempt * random.uniform(0.5, 1)
            if not error.retryable or pause >= time_left():
                raise
            time.sleep(pause)
    return call()
