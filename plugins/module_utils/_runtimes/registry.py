"""Which runtime a job's settings choose."""

from __future__ import annotations

from .._job.settings import Settings
from .base import Runtime


def runtime_for(settings: Settings) -> Runtime:
    return Runtime()
