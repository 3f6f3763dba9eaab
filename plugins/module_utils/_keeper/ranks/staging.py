"""Staging before an attempt, in a thread: it may take an hour, while the keeper must go on answering."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from typing import TYPE_CHECKING

from ..._job.folder import JobFolder
from ..._job.model import Staged
from ..._job.plan import STAGE_KEEP_FREE, NodePlan, plan_node
from ..logs.logfile import LogFile
from ..loop import Loop

if TYPE_CHECKING:
    from ..._node.mirror import Mirror


class Staging:
    def __init__(self, loop: Loop, plan: NodePlan, folder: JobFolder) -> None:
        self.plan = plan
        """Once staging is over, with the place that the ranks are to read."""
        self.staged: Staged | None = None
        self._log = folder.node_log(plan.attempt)
        self._mirror: Mirror | None = None
        self._over = None
        if plan.stage_source:
            from ..._node import mirror  # noqa: PLC0415 - a keeper that does not stage stays small

            keep_free = plan.settings.options.get("stage_keep_free", STAGE_KEEP_FREE)
            self._mirror = own = mirror.Mirror(plan.stage_source, plan.stage_dir, keep_free)
            self._over = loop.aside(lambda: self._stage(own))

    @property
    def over(self) -> bool:
        return self._over is None or self._over.is_set()

    def release(self) -> None:
        if self._mirror:
            self._mirror.release()

    def _stage(self, mirror: Mirror) -> None:
        plan = self.plan
        with contextlib.closing(LogFile(self._log)) as log:
            log.write(os.fsencode(f"[stage] mirroring {plan.stage_source} in {plan.stage_dir}\n"))
            staged = mirror.stage()
            log.write(os.fsencode(f"[stage] {plan.site.host} {staged}\n"))
        self.plan = plan_node(plan.settings, plan.launch, replace(plan.site, staged_dir=staged.path), plan.attempt)
        self.staged = staged
