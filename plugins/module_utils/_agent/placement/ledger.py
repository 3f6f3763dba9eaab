"""The decrees that an agent knows, and the state of the job that follows from them. Pure."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Sequence

from ..._job.model import Launch, Peer
from ..._job.record import Placement, Waiting
from ..._job.successor import REPEATED
from ..._keeper.protocol import BEAT, SLACK, patience
from .protocol import Act, Decree

_MOST_NEWS = 64


class Ledger:
    def __init__(self, launch: Launch, terms: Waiting | None, peers: Sequence[Peer], lease: float) -> None:
        """`peers` are the agents that the launch does not list as standbys."""
        self.log: list[Decree] = []
        self.gang, self.peers = launch, (*launch.standbys, *peers)
        """The members of this launch vote."""
        self.terms = terms
        """Set while the job, or the sweep, waits for nodes."""
        self.unplaced = dict(terms.attempts) if terms else {}
        """The runs that wait, each with the number of its next attempt."""
        self.runs: dict[str, Decree] = {}
        self.stopped_runs: tuple[str, ...] = ()
        self.out: dict[str, str] = {}
        """The hosts that get no more runs of the sweep, and why."""
        self._fences: dict[str, float] = {}
        self._lease = lease

    @property
    def beat(self) -> float:
        """Hundreds of jobs may wait on a node, so their agents speak less often."""
        return 4 * BEAT if self.terms else min(patience(BEAT, self._lease), 4 * BEAT)

    @property
    def redial(self) -> float:
        """After this long, a connection that has brought nothing is dialled again."""
        return patience(16 * BEAT if self.terms else 4 * BEAT, self._lease)

    @property
    def silence(self) -> float:
        """After this long, an agent that has not spoken is counted as away."""
        return patience(2 * SLACK if self.terms else SLACK, self._lease)

    def add(self, decree: Decree, now: float) -> None:
        act, run, launch = decree.act, decree.run, decree.launch
        self.log.append(decree)
        self._fences[run] = max(self._fences.get(run, 0), now + decree.hold)
        if act in (Act.WAIT, Act.END):
            return
        self.runs[run] = decree
        self.unplaced.pop(run, None)
        if act is Act.REQUEUE:
            self.unplaced = {run: launch.first_attempt, **self.unplaced}
        if act in (Act.REQUEUE, Act.CLOSE):
            self._count_faults()
        elif launch.standbys and (act is Act.STARTED or not self.terms):
            self.gang, self.peers, self.terms = launch, launch.standbys, None

    def _count_faults(self) -> None:
        """A broken GPU puts a node out at once. Any other fault may be the run's, so it takes a second run."""
        launches = [each.launch for each in self.runs.values() if each.launch.passed_over]
        counts = Counter(host for launch in launches for host in launch.passed_over)
        self.out = {
            host: why
            for launch in launches
            for host, why in launch.passed_over.items()
            if host in launch.faulty or counts[host] >= REPEATED
        }

    def hold_until(self, run: str) -> float:
        """No rank of this run starts sooner, on this node's clock."""
        return max(self._fences.get(run, 0), self._fences.get("", 0))

    def news(self, known: int, now: float) -> tuple[Decree, ...]:
        """For an agent that knows so many decrees. Each has only what is left of its hold."""
        missed = self.log[known : known + _MOST_NEWS]
        return tuple(replace(it, hold=max(self._fences[it.run] - now, 0)) if it.hold else it for it in missed)


def journal_line(decree: Decree) -> Placement:
    hosts = () if decree.act is Act.REQUEUE else decree.launch.hosts
    is_over = decree.act in (Act.STARTED, Act.CLOSE)
    return Placement(decree.run, decree.launch.first_attempt, hosts, is_over, decree.outcome)
