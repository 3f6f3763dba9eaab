"""Staging a data set ahead of any job, which then finds the copy in place."""

from __future__ import annotations

import os
from dataclasses import dataclass

from .._job.model import Staged
from .._job.placeholders import expand_path
from .._node.mirror import Mirror, require_source
from .base import Operation


@dataclass(frozen=True)
class Stage(Operation[Staged]):
    source: str
    scratch: str
    keep_free: int
    check_mode: bool

    def perform(self) -> Staged:
        home = os.path.expanduser("~")
        source = expand_path(self.source, os.environ, "stage_source", home, home)
        require_source(source)
        mirror = Mirror(source, expand_path(self.scratch, os.environ, "stage_dir", home, home), self.keep_free)
        return mirror.stage(check_mode=self.check_mode)
