"""The `preflight_` variables."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ...module_utils._job.settings import Settings
from ...module_utils._operations.preflight.reach import CALLS_AT_ONCE
from .._launch.settings import read_settings
from .._source.source import Source
from .._variables import convert
from .._variables.reader import Variables
from .model import Check

VARIABLES: dict[str, convert.Converter] = {
    "preflight_all_reduce": convert.flag,
    "preflight_all_reduce_mb": convert.whole(1, 16384),
    "preflight_all_reduce_timeout": convert.seconds(1),
    "preflight_slow_percent": convert.whole(0, 100),
    "preflight_connect_timeout": convert.seconds(0.1),
    "preflight_max_skew": convert.seconds(),
    "preflight_ignore": convert.listed(convert.choice([check.value for check in Check if check is not Check.SSH])),
}


@dataclass(frozen=True)
class PreflightOptions:
    all_reduce: bool = False
    all_reduce_mb: int | None = None
    all_reduce_timeout: float = 60
    slow_percent: int = 50
    connect_timeout: float = 3
    max_skew: float = 1
    ignore: tuple[str, ...] = ()
    forks: int = 5

    @classmethod
    def read(cls, variables: Variables) -> PreflightOptions:
        given = {name.removeprefix("preflight_"): value for name, value in variables.given(VARIABLES).items()}
        options = cls(**given, forks=variables.get("ansible_forks", convert.whole(1), 5))
        return replace(options, ignore=(*options.ignore, Check.GPUS_IN_USE)) if variables.force else options

    def turns(self, hosts: int) -> int:
        """How many hosts one of Ansible's forks serves, one after another."""
        return math.ceil(hosts / self.forks)

    def listening_seconds(self, hosts: int, settings: Settings) -> float:
        """Long enough for the slowest inspection, and then for calls that all time out."""
        calling = math.ceil(3 * hosts / CALLS_AT_ONCE) * self.connect_timeout
        return settings.start_timeout + self.turns(hosts) * (calling + 15)


def read_node_settings(variables: Variables, name: str) -> tuple[Settings, Source | None]:
    """Those of the job. Its source matters only where `job_setup` may read it."""
    settings, source = read_settings(variables, name, "torchrun")
    if settings.setup and variables.get("job_source", convert.text):
        return settings, source
    return replace(settings, source=""), None
