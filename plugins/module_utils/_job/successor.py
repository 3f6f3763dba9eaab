"""Which nodes are out after a failure, and who is in the launch that follows. Pure.

`heal`, the agents and Slurm's exclusions all use this one rule.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Dict, Iterable, Mapping, Sequence, Tuple

from .model import Cause, Kind, Launch, Refusal, name_some
from .reasons import BREAKS_A_NODE, MISSING_PACKAGE, Origin
from .self_healing import size_for
from .settings import Settings

UNREACHABLE = "was unreachable"
REPEATED = 2
"""After this many failures of unknown origin, a node is out."""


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
        kept.update(
            self_heals=earlier.self_heals,
            restarts=earlier.restarts,
            after_outputs=earlier.after_outputs,
            ran=earlier.ran,
            number=earlier.number,
        )
        news = self.news if launch.standbys else ""
        return replace(
            launch, heals=earlier.heals + 1, passed_over=self.passed_over, faulty=self.faulty, news=news, **kept
        )


def faulty_hosts(causes: Iterable[Cause | None], repeated: int = REPEATED) -> dict[str, str]:
    """The nodes that these failures put out, each with the reason.

    A fault of the node counts at once, an error of the program never, and any other failure when it repeats.
    """
    out: dict[str, str] = {}
    blame: Counter[str] = Counter()
    for cause in causes:
        if cause and cause.host and cause.blames_host:
            blame[cause.host] += 1
            fault = _fault_of(cause)
            if fault and not is_shared(cause, out):
                out.setdefault(cause.host, fault)
    counted = {host: f"caused {count} failure{'s' * (count > 1)}" for host, count in blame.items() if count >= repeated}
    return {**counted, **out}


def is_shared(cause: Cause, out: Mapping[str, str]) -> bool:
    """Whether another node is out for the same fault, which all may have, such as a full disk that they share."""
    return cause.reason not in BREAKS_A_NODE and any(why.startswith(_fault_of(cause)) for why in out.values())


def _fault_of(cause: Cause) -> str:
    if cause.reason == MISSING_PACKAGE:
        return "lacks a package"
    if cause.reason in BREAKS_A_NODE:
        return f"has a GPU fault ({cause.reason})"
    if cause.kind in (Kind.START, Kind.REFUSED):
        return f"could not start ({cause.summary})"
    return f"has a fault ({cause.reason})" if cause.origin is Origin.NODE else ""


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
