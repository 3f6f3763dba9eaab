"""A runtime says what the ranks run inside. The base class is the plain host."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass, field
from typing import Any

from .._job.folder import JobFolder
from .._job.model import Refusal
from .._job.plan import NodePlan
from .._job.settings import Settings


@dataclass(frozen=True)
class Starter:
    """A process that the keeper starts, with variables beyond the plan's."""

    name: str
    argv: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)


class Runtime:
    default_ulimits = (("memlock", "max"),)

    def program(self, name: str, plan: NodePlan) -> str | None:
        """Where the job finds this executable, if it does."""
        if "/" in name:
            return shutil.which(os.path.normpath(os.path.join(plan.workdir, name)))
        folders = (os.path.join(plan.workdir, folder) for folder in plan.environ.get("PATH", os.defpath).split(":"))
        return shutil.which(name, path=":".join(folders))

    def has_file(self, path: str, plan: NodePlan) -> bool:
        return os.path.isfile(os.path.join(plan.workdir, path))

    def shim(self, plan: NodePlan, folder: JobFolder) -> tuple[str, ...]:
        """The command that stands in for a rank and asks the keeper what to run."""
        return (sys.executable, "-IS", "-Xutf8", folder.shim)

    def start_dir(self, plan: NodePlan) -> str:
        """Where on the host the starters run."""
        return plan.workdir

    def check(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> dict[str, Any]:
        """Raise Refusal if the job cannot run in this runtime. Returns facts for the controller."""
        if not os.path.isdir(plan.workdir) and plan.workdir != plan.output_dir:
            raise Refusal(f"the working directory {plan.workdir} was not found", "Create it, or correct job_workdir.")
        return {}

    def wrap(self, starters: list[Starter], plan: NodePlan, folder: JobFolder) -> list[Starter]:
        return starters

    def release(self, settings: Settings, folder: JobFolder) -> None:
        """End whatever an attempt left outside the keeper's process tree. It may be called any number of times."""
