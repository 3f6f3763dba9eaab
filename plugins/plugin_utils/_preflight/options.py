"""The `preflight_` variables."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ...module_utils._job.settings import Settings
from ...module_utils._operations.preflight.reach import CALLS_AT_ONCE
from .._variables.definitions import DEFINITIONS
from .._variables.reader import Variables
from .model import Check


@dataclass(frozen=True)
class PreflightOptions:
    all_reduce: bool = DEFINITIONS["preflight_all_reduce"].default_value
    all_reduce_mb: int | None = None
    all_reduce_timeout: float = DEFINITIONS["preflight_all_reduce_timeout"].default_value
    slow_percent: int = DEFINITIONS["preflight_slow_percent"].default_value
    connect_timeout: float = DEFINITIONS["preflight_connect_timeout"].default_value
    max_skew: float = DEFINITIONS["preflight_max_skew"].default_value
    ignore: tuple[str, ...] = ()
    forks: int = 5

    @classmethod
    def read(cls, variables: Variables) -> PreflightOptions:
        given = variables.given(name for name in DEFINITIONS if name.startswith("preflight_"))
        own = {name.removeprefix("preflight_"): value for name, value in given.items()}
        options = cls(**own, forks=variables.get("ansible_forks", int, cls.forks))
        return replace(options, ignore=(*options.ignore, Check.GPUS_IN_USE)) if variables.force else options

    def turns(self, hosts: int) -> int:
        """How many hosts one of Ansible's forks serves, one after another."""
        return math.ceil(hosts / self.forks)

    def listening_seconds(self, hosts: int, settings: Settings) -> float:
        """Long enough for the slowest inspection, and then for calls that all time out."""
        calling = math.ceil(3 * hosts / CALLS_AT_ONCE) * self.connect_timeout
        return settings.start_timeout + self.turns(hosts) * (calling + 15)
