"""Waiting for a condition, with a deadline."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(condition: Callable[[], T | None], seconds: float = 30) -> T:
    """Return the condition's first true value."""
    asked = time.monotonic()
    deadline = asked + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {seconds} s: {inspect.getsource(condition).strip()}")
        # Asking a node takes a good part of a core, which the job that we wait for needs more.
        time.sleep(min(max(0.1, 3 * (time.monotonic() - asked)), 1))
        asked = time.monotonic()
    return value
