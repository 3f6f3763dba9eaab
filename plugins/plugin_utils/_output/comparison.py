"""The shuffle benchmark's runs side by side. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ...module_utils._job.codec import decode
from ...module_utils._job.means import BYTE_UNITS, Measured
from ...module_utils._job.model import Cause, Kind, State, name_some
from ...module_utils._job.record import NodeView
from ...module_utils._job.result import Job
from .._settings.shuffle import BUNDLED
from .._variables.convert import Transport
from .text import table

_LIMITS = ("net.core.rmem_max", "net.core.wmem_max")


@dataclass(frozen=True)
class Tuning:
    """What came of setting, or of restoring, one node's limits."""

    in_force: dict[str, str | None]
    problem: str = ""

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> Tuning:
        in_force = {str(key): value and str(value) for key, value in result.get("in_force", {}).items()}
        done = result.get("status") in ("ok", "changed")
        return cls(in_force, "" if done else str(result.get("msg", "The node gave no answer.")))


@dataclass(frozen=True)
class Row:
    transport: str
    attempt: int
    state: State
    ranks: int
    ucx: dict[str, str]
    """As the master's ranks had them."""
    limits: dict[str, dict[str, str | None]]
    notes: tuple[str, ...] = ()
    seconds: float | None = None
    slowest_seconds: float | None = None
    local_throughput: float | None = None
    global_throughput: float | None = None


def benchmark_of(job: Job) -> str:
    program = job.record.settings.command[0]
    return "the bundled mpi4py shuffle, in host memory" if program == BUNDLED else program


def row_of(
    transport: Transport, job: Job, views: Sequence[NodeView], before: Mapping[str, Tuning], after: Mapping[str, Tuning]
) -> tuple[Row, Cause | None]:
    """Also why a run that succeeded has no figures, if so."""
    launch = job.record.launch
    records = (view.record for view in views if view.record and view.record.launch.id == launch.id)
    kept = {record.node.host: record.extra.get("measured") for record in records}
    measured = {host: decode(Measured, data) for host, data in kept.items() if data}
    failure = _silent_rank(job, measured) if job.state is State.SUCCEEDED else None
    state = State.FAILED if failure else job.state
    means = [each for node in measured.values() for each in node.means.values()] if state is State.SUCCEEDED else []
    missed = "the limits were not raised" if transport is Transport.TCP_TUNED else "earlier tuning may be in force"
    row = Row(
        transport=transport.value,
        attempt=job.record.attempt,
        state=state,
        ranks=sum(member.procs for member in launch.members),
        ucx=measured[launch.master.host].ucx if launch.master.host in measured else {},
        limits={host: tuning.in_force for host, tuning in before.items()},
        notes=(*_problems(missed, before), *_problems("the limits were not restored", after)),
        seconds=fmean(each.seconds for each in means) if means else None,
        slowest_seconds=max((each.seconds for each in means), default=None),
        local_throughput=fmean(each.local_throughput for each in means) if means else None,
        global_throughput=fmean(each.global_throughput for each in means) if means else None,
    )
    return row, failure


def _silent_rank(job: Job, measured: Mapping[str, Measured]) -> Cause | None:
    for node in job.nodes:
        for rank in node.ranks:
            if node.host not in measured or str(rank) not in measured[node.host].means:
                remedy = "See its log. The benchmark prints none where RAPIDSMPF_LOG is NONE."
                return Cause(Kind.UNFINISHED, f"rank {rank} left no `means:` line", node.host, rank, remedy=remedy)
    return None


def _problems(what: str, tunings: Mapping[str, Tuning]) -> list[str]:
    hosts: dict[str, list[str]] = {}
    for host, tuning in tunings.items():
        if tuning.problem:
            hosts.setdefault(tuning.problem, []).append(host)
    return [f"{what} on {name_some(where)}. {problem}" for problem, where in hosts.items()]


def describe_comparison(keys: Mapping[str, Any]) -> str:
    """From the keys `benchmark` and `comparison` of a result."""
    rows = [decode(Row, row) for row in keys["comparison"]]
    first = rows[0].global_throughput
    cells = [
        (
            row.transport + ("*" if row.notes else ""),
            row.attempt,
            row.state.value,
            *(seconds and f"{seconds:.4g} s" for seconds in (row.seconds, row.slowest_seconds)),
            *(rate and f"{size(rate)}/s" for rate in (row.local_throughput, row.global_throughput)),
            first and row.global_throughput and f"{row.global_throughput / first:.2f}",
            *(limit_in_force(row.limits, key) for key in _LIMITS),
        )
        for row in rows
    ]
    header = ("TRANSPORT", "ATTEMPT", "STATE", "MEAN", "SLOWEST", "PER RANK", "TOTAL", "RATIO", "RMEM_MAX", "WMEM_MAX")
    lines = [f"Shuffle on {rows[0].ranks} ranks with {keys['benchmark']}:", table(header, cells)]
    lines += [f"* {row.transport}: {note}" for row in rows for note in row.notes]
    saved = [f"Saved on the master as {keys['comparison_file']}"] if "comparison_file" in keys else []
    return "\n".join([*lines, *saved])


def limit_in_force(by_host: Mapping[str, Mapping[str, str | None]], key: str) -> str:
    """Each different value, smallest first."""
    values = {limits.get(key) or "unknown" for limits in by_host.values()}
    return ",".join(sorted(values, key=lambda value: (len(value), value)))


def size(count: float) -> str:
    power = max((power for power in range(len(BYTE_UNITS)) if count >= 1024**power), default=0)
    return f"{count / 1024**power:.2f} {BYTE_UNITS[power]}"
