"""Who is in the launch that follows a heal, whether the controller or the standbys decide it. Pure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Dict, Mapping, Sequence, Tuple

from .._job.model import Cause, Launch, Refusal, name_some
from .._job.reasons import BREAKS_A_NODE, MISSING_PACKAGE
from .._job.self_healing import size_for
from .._job.settings import Settings

UNREACHABLE = "was unreachable"


@dataclass(frozen=True)
class Regrouping:
    hosts: Tuple[str, ...]
    """The master first."""
    passed_over: Dict[str, str]
    faulty: Tuple[str, ...]
    news: str

    def applied_to(self, launch: Launch, earlier: Launch) -> Launch:
        """A new launch of these hosts, with all that it inherits."""
        kept = {name: getattr(earlier, name) for name in ("origin", "owner", "revision", "pool", "after", "full_size")}
        kept["self_heals"] = earlier.self_heals
        news = self.news if launch.standbys else ""
        return replace(
            launch, heals=earlier.heals + 1, passed_over=self.passed_over, faulty=self.faulty, news=news, **kept
        )


def fault_of(cause: Cause) -> str:
    if cause.reason == MISSING_PACKAGE:
        return "lacks a package"
    return f"has a GPU fault ({cause.reason})" if cause.reason in BREAKS_A_NODE else f"has a fault ({cause.reason})"


def regroup(
    launch: Launch, settings: Settings, missing: Mapping[str, str], faulty: Mapping[str, str], free: Sequence[str]
) -> Regrouping:
    """The members in `missing` and `faulty` go, each for its reason. Raises Refusal if too few hosts are left."""
    out = {**faulty, **missing}
    kept = [host for host in launch.hosts if host not in out]
    size = size_for(len(kept) + len(free), launch, settings)
    if not size:
        host = list({**missing, **faulty})[len(free)]
        summary = f"the node {out[host].replace(UNREACHABLE, 'is unreachable')}, and no spare is left to take its place"
        raise Refusal(summary, "Bring it back, or add a host to the spares group.", host=host)
    kept, coming = kept[:size], list(free[: max(size - len(kept), 0)])
    swaps = dict(zip({**missing, **faulty}, coming))
    hosts = [swaps.get(host, host) for host in launch.hosts if host in kept or host in swaps] + coming[len(swaps) :]

    news = [f"{swaps[host]} takes the place of {host}, which {why}" for host, why in out.items() if host in swaps]
    news += [f"{host} {why}" for host, why in out.items() if host not in swaps]
    news += [f"the job takes in {name_some(coming[len(swaps) :])}"] if coming[len(swaps) :] else []
    news += [f"the job goes on with {size} of {launch.full_size} nodes"] if size != len(launch.members) else []
    reasons = {host: f"{why}; {swaps[host]} took its place" if host in swaps else why for host, why in out.items()}
    back = {*hosts, *free}
    return Regrouping(
        tuple(hosts),
        {host: why for host, why in {**launch.passed_over, **reasons}.items() if host not in back},
        tuple(host for host in dict.fromkeys([*launch.faulty, *faulty]) if host not in back),
        "; ".join(news) or "every member is back",
    )
