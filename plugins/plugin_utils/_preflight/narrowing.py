"""From the all-reduce's groups to the node that fails or is slow. Pure."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._job.model import Member, name_some
from ...module_utils._operations.preflight.all_reduce import Timing, Timings
from .model import AllReducePlan, Check, Finding

_REMEDY = "Check its GPUs, adapters and variables, or leave it out with --limit. job_env_profiles=debug says more."
_PATH_REMEDY = "Check the network between them."


@dataclass(frozen=True)
class Trial:
    hosts: tuple[str, ...]
    ranks: int
    bandwidth: float | None
    """Bus bandwidth in bytes a second, as nccl-tests defines it. None where the group failed."""
    errors: dict[str, str]


def trials(all_reduce: AllReducePlan, members: Mapping[str, Member], timings: Mapping[str, Timings]) -> list[Trial]:
    def timing(host: str, number: int) -> Timing:
        said = timings.get(host, Timings((), "it gave no answer"))
        return next((each for each in said.rounds if each.round == number), Timing(number, error=said.last_words))

    found = []
    for group in all_reduce.groups:
        taken = {host: timing(host, group.round) for host in group.hosts}
        errors = {host: each.error[:300] for host, each in taken.items() if each.seconds is None}
        ranks, seconds = sum(members[host].procs for host in taken), max(each.seconds or 0 for each in taken.values())
        bandwidth = None if errors else (all_reduce.megabytes << 20) * 2 * (ranks - 1) / ranks / max(seconds, 1e-9)
        found.append(Trial(group.hosts, ranks, bandwidth, errors))
    return found


def rate(bandwidth: float) -> str:
    return f"{bandwidth / 1e9:.1f} GB/s" if bandwidth >= 1e9 else f"{bandwidth / 1e6:.1f} MB/s"


def narrow(tried: Sequence[Trial], slow_percent: int) -> list[Finding]:
    alone = [trial for trial in tried if len(trial.hosts) == 1]
    pairs = [trial for trial in tried if len(trial.hosts) == 2]
    found = [_finding(trial.hosts, f"fails on this node alone: {_why(trial)}") for trial in alone if trial.errors]
    found += _slow_alone([trial for trial in alone if trial.bandwidth], slow_percent)
    failed = [pair for pair in pairs if pair.errors]
    for hosts, spoilt in _explain(failed, {host for finding in found for host in finding.hosts}):
        found.append(_finding(hosts, f"fails {_with_whom(hosts, spoilt)}: {_why(spoilt[0], hosts[0])}"))

    working = sorted(pair.bandwidth for pair in pairs if pair.bandwidth)
    # One slow node of three spoils two pairs of the three, so the norm is taken from the faster half.
    usual = statistics.median_high(working[len(working) // 2 :]) if working else 0
    slow = [pair for pair in pairs if pair.bandwidth and pair.bandwidth < usual * slow_percent / 100]
    for hosts, spoilt in _explain(slow, {host for finding in found for host in finding.hosts}):
        best = rate(max(pair.bandwidth or 0 for pair in spoilt))
        found.append(_finding(hosts, f"is slow {_with_whom(hosts, spoilt)}: {best}, where others reach {rate(usual)}"))

    whole = tried[-1]
    if whole.errors and not any(trial.errors for trial in tried[:-1]) and len(whole.hosts) > 2:
        found.append(_finding(tuple(whole.errors), f"fails on all nodes together, but in no pair: {_why(whole)}"))
    return found


def _slow_alone(alone: Sequence[Trial], percent: int) -> Iterator[Finding]:
    for trial in alone:
        usual = statistics.median_high(each.bandwidth or 0 for each in alone if each.ranks == trial.ranks)
        if trial.bandwidth and trial.bandwidth < usual * percent / 100:
            summary = f"is slow among its own GPUs: {rate(trial.bandwidth)}, where others reach {rate(usual)}"
            yield _finding(trial.hosts, summary)


def _explain(bad: Sequence[Trial], known: set[str]) -> Iterator[tuple[tuple[str, ...], list[Trial]]]:
    """Nodes that spoil both their pairs, and then the pairs that no such node accounts for."""
    left = [pair for pair in bad if not known.intersection(pair.hosts)]
    hosts = tuple(dict.fromkeys(host for pair in left for host in pair.hosts))
    spoilt = {host: [pair for pair in left if host in pair.hosts] for host in hosts}
    suspects = [host for host in hosts if len(spoilt[host]) == 2]
    if suspects and len(suspects) == len(hosts):
        yield hosts, left
        return
    yield from (((host,), spoilt[host]) for host in suspects)
    yield from ((pair.hosts, [pair]) for pair in left if not set(suspects).intersection(pair.hosts))


def _with_whom(hosts: Sequence[str], spoilt: Sequence[Trial]) -> str:
    if len(hosts) > 1:
        return "between these two" if len(spoilt) == 1 else "in every pair"
    partners = [host for pair in spoilt for host in pair.hosts if host not in hosts]
    return f"with each of its partners ({name_some(partners)})"


def _why(trial: Trial, suspect: str = "") -> str:
    """A timeout is what a peer of the real failure sees."""
    return trial.errors[min(trial.errors, key=lambda host: (trial.errors[host].endswith("timed out"), host != suspect))]


def _finding(hosts: tuple[str, ...], summary: str) -> Finding:
    return Finding(hosts, Check.ALL_REDUCE, f"the all-reduce {summary}", _PATH_REMEDY if hosts[1:] else _REMEDY)
