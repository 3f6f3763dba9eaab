"""A runtime says what the ranks run inside. The base class is the plain host."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
import sys
from dataclasses import dataclass, field
from typing import Any

from .._job.folder import JobFolder
from .._job.image import Image
from .._job.model import Refusal
from .._job.plan import NodePlan
from .._job.settings import Settings
from .._node import limits, software
from .._node.storage import is_noexec

CALLS_A_LAUNCHER = r"^[^#]*(torchrun|torch\.distributed\.(run|launch)|bind_launch|accelerate launch|deepspeed )"
"""For a line of a shell script. Python and `grep -E` read it alike."""


@dataclass(frozen=True)
class Starter:
    """A process that the keeper starts, with variables beyond the plan's."""

    name: str
    argv: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)
    input: bytes = b""


PULL_SECONDS = 2 * 3600


class Runtime:
    default_ulimits = (("memlock", "max"),)

    def find_image(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> Image | None:
        """What the plan's site should know about the job's image. It may take a pull and a container's start."""
        return None

    def program(self, name: str, plan: NodePlan) -> str | None:
        """Where the job finds this executable, if it does."""
        if "/" in name:
            return shutil.which(os.path.normpath(os.path.join(plan.workdir, name)))
        folders = (os.path.join(plan.workdir, folder) for folder in plan.environ.get("PATH", os.defpath).split(":"))
        return shutil.which(name, path=":".join(folders))

    def has_file(self, path: str, plan: NodePlan) -> bool:
        return os.path.isfile(os.path.join(plan.workdir, path))

    def first_line(self, program: str, plan: NodePlan) -> str:
        with contextlib.suppress(OSError), open(os.path.join(plan.workdir, program), "rb") as file:
            return os.fsdecode(file.readline(512)).rstrip("\n")
        return ""

    def is_barred(self, path: str, plan: NodePlan) -> bool:
        """Whether the file would run, were its filesystem not mounted noexec."""
        path = os.path.join(plan.workdir, path)
        return os.path.isfile(path) and bool(os.stat(path).st_mode & stat.S_IXUSR) and is_noexec(path)

    def starts_ranks(self, program: str, plan: NodePlan) -> bool:
        """Whether this is a script that calls a launcher of its own."""
        with contextlib.suppress(OSError), open(os.path.join(plan.workdir, program), "rb") as file:
            text = file.read(1 << 16).decode(errors="replace")
            return "LOCAL_RANK" not in text and any(re.search(CALLS_A_LAUNCHER, line) for line in text.splitlines())
        return False

    def has_torch(self, python: str, plan: NodePlan) -> bool:
        return software.has_torch(python, plan.environ)

    def environ(self, plan: NodePlan) -> dict[str, str]:
        """What a rank gets on top of the variables that its shim was started with."""
        return plan.env

    def rank_limits(self, plan: NodePlan) -> list[tuple[int, int, int]]:
        """Where two name one resource, `job_ulimits` beats `job_setup`, and that beats the default."""
        given = plan.settings.ulimits
        default = limits.resolve(dict(self.default_ulimits) if given is None else {})
        ranked = (*default, *plan.site.shell.limits, *limits.resolve(given or {}))
        return list({which: (which, soft, hard) for which, soft, hard in ranked}.values())

    def shim(self, plan: NodePlan, folder: JobFolder) -> tuple[str, ...]:
        """The command that stands in for a rank and asks the keeper what to run."""
        return (sys.executable, "-IS", "-Xutf8", folder.shim)

    def enter(self, plan: NodePlan, folder: JobFolder) -> tuple[str, ...]:
        """The words before a shim that a launcher on the host starts, and whose variables it needs."""
        return ()

    def around(self, plan: NodePlan, folder: JobFolder) -> tuple[str, ...]:
        """The words before a command that is to run where ranks do, in a container of its own if they have one."""
        return ()

    def start_dir(self, plan: NodePlan) -> str:
        """Where on the host the starters run."""
        return plan.workdir

    def start_environ(self, plan: NodePlan) -> dict[str, str]:
        return plan.environ

    def check(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> dict[str, Any]:
        """Raise Refusal if the job cannot run in this runtime. Returns facts for the controller."""
        if not os.path.isdir(plan.workdir) and plan.workdir != plan.output_dir:
            raise Refusal(f"the working directory {plan.workdir} was not found", "Create it, or correct job_workdir.")
        return {}

    def equip(self, plan: NodePlan, folder: JobFolder) -> None:
        """Lay out what `wrap` and `release` rely on. Check mode does without."""

    def wrap(self, starters: list[Starter], plan: NodePlan, folder: JobFolder) -> list[Starter]:
        return starters

    def release(self, settings: Settings, folder: JobFolder) -> None:
        """End whatever an attempt left outside the keeper's process tree. It may be called any number of times."""
