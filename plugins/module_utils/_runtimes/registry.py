"""Which runtime a job's settings choose. A container's code is compiled only for a job that has one."""

from __future__ import annotations

from .._job.settings import Settings
from .base import Runtime


def runtime_for(settings: Settings) -> Runtime:
    if settings.runtime == "apptainer":
        from .apptainer import Apptainer  # noqa: PLC0415

        return Apptainer()
    if settings.runtime == "docker":
        from .docker import Docker  # noqa: PLC0415

        return Docker()
    return Runtime()
