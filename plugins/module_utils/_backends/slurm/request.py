"""What a job's `sbatch_` variables ask of Slurm."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass

from ..._job.settings import Settings

PLAIN_OPTIONS = (
    "nodes", "partition", "account", "qos", "time", "gpus_per_node", "gres", "cpus_per_task", "mem", "constraint",
    "reservation", "nodelist", "exclude",
)  # fmt: skip
"""Each is the variable `sbatch_NAME`, whose text goes to sbatch as it is."""

_NOTICE = 300
_LONGEST_NOTICE = 65535
_TIME = re.compile(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})")
_SIGNAL = re.compile(r"(?:B:)?(?:SIG)?([A-Z0-9]+)(?:@([0-9]{1,5}))?")


def parse_time(text: str) -> int | None:
    """The seconds of a time limit, in the whole minutes that Slurm rounds up to. None stands for no limit."""
    if text.upper() in ("-1", "INFINITE", "UNLIMITED"):
        return None
    match = _TIME.fullmatch(text)
    if not match:
        raise ValueError("a time as sbatch takes it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S")
    parts = [int(part) for part in match.group(2).split(":")]
    units = (3600, 60, 1) if match.group(1) or len(parts) == 3 else (60, 1)
    seconds = int(match.group(1) or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units))
    return -(-seconds // 60) * 60 or None


def parse_signal(text: str) -> tuple[signal.Signals, int | None]:
    match = _SIGNAL.fullmatch(text.upper())
    known = {key: each for each in signal.Signals for key in (each.name[3:], str(each.value))}
    if not match or match.group(1) not in known or not 0 < int(match.group(2) or 1) <= _LONGEST_NOTICE:
        raise ValueError(f"a signal and up to {_LONGEST_NOTICE} seconds, like USR1@300")
    return known[match.group(1)], int(match.group(2)) if match.group(2) else None


def ranks_per_node(settings: Settings) -> int:
    """As far as it is known before the allocation."""
    gres = [each for each in settings.options.get("sbatch_gres", "").split(",") if each.startswith("gpu")]
    asked = [*settings.options.get("sbatch_gpus_per_node", "").split(","), *gres]
    counts = [each.rpartition(":")[2] for each in asked if each]
    gpus = sum(int(count) if count.isdecimal() else 1 for count in counts)
    return settings.procs_per_node or len(settings.gpus or ()) or gpus or 1


@dataclass(frozen=True)
class SlurmRequest:
    time_limit: int | None
    warning: signal.Signals
    notice: int
    """Seconds from the warning to the time limit."""
    requeue: bool
    """Else each job is followed by a dependent one."""
    max_requeues: int
    exclude_after: int

    @classmethod
    def of(cls, settings: Settings) -> SlurmRequest:
        option = settings.options.get
        limit = parse_time(option("sbatch_time", "0"))
        warning, notice = parse_signal(option("sbatch_signal", "USR1"))
        return cls(
            time_limit=limit,
            warning=warning,
            notice=notice or min(_NOTICE, limit // 4 if limit else _NOTICE),
            requeue=settings.value("sbatch_requeue"),
            max_requeues=settings.value("sbatch_max_requeues"),
            exclude_after=settings.value("sbatch_exclude_after"),
        )

    @property
    def grace(self) -> float:
        """The ranks' share of the notice. The rest is for recording the attempt and requeueing."""
        return self.notice - min(self.notice / 4, 15)
