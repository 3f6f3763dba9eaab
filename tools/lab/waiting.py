"""Waiting for a condition, with a deadline."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(condition: Callable[[], T | None], seconds: float = 120) -> T:
    """Return the condition's first true value. The deadline only ends a test that has failed, so it is generous."""
    asked = time.monotonic()
    deadline = asked + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {seconds} s: {inspect.getsource(condition).strip()}")
        # A costly condition is asked less often, since the job that we wait for needs the processor more.
        time.sleep(min(max(0.1, 10 * (time.monotonic() - asked)), 1))
        asked = time.monotonic()
    return value
