"""A node's side of a placement: it stands in the node's line, offers GPUs, and locks those that are picked. Pure."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Dict, Optional, Protocol, Sequence

from ..._job import notices
from ..._job.model import Launch, Refusal, name_some
from ..._job.notices import Notice
from ..._job.roster import Hello
from ..._job.settings import Settings
from ..._node.gpus import Gpu, obstacle
from ..._node.reservations import require_free
from ..model import RunShare
from .protocol import Ask, Offer

PACE = 0.2
"""Seconds between two looks, for each job that is ahead. So a long line costs a node little more than a short one."""
_SLOWEST_PACE = 20.0
_IDLE_PACE = 2.0
_CHECK_EVERY = 30.0


@dataclass(frozen=True)
class Checkup:
    """A quick check of the node. The launch has made the thorough one."""

    hello: Optional[Hello] = None
    link_port: int = 0
    gpus: Dict[str, Gpu] = field(default_factory=dict)
    unfit: str = ""
    attempt: int = 0
    is_clear: bool = False


class Gpus(Protocol):
    """None of these waits for what it begins."""

    def share(self, run: str) -> RunShare: ...

    def has_room(self, run: str) -> bool:
        """False where something else than GPUs is in the way of one more run."""

    def checkup(self, since: float) -> Checkup | None:
        """One that began at this time or later."""

    def notices(self) -> Sequence[Notice]: ...

    def want(self, gpus: Sequence[str], ticket: int) -> None: ...

    def lock(self, ask: Ask, gpus: Sequence[str]) -> bool: ...

    def unlock(self) -> None: ...


class Offering:
    def __init__(self, node: Gpus, host: str, settings: Settings, own: Notice, *, takes_any: bool = False) -> None:
        """Without a ticket in `own`, the job has run already, and goes before all that wait.

        With `takes_any`, as under `job_force`, busy GPUs are offered where there are too few free ones.
        """
        self._node, self._host, self._count = node, host, settings.value("job_gpus_per_node")
        self._waits, self._takes_any = own.ticket >= 0, takes_any
        self._own = own if self._waits else replace(own, ticket=notices.FRONT + 1)
        self.ask: Ask | None = None
        self._checkup: Checkup | None = None
        self._locked: tuple[str, ...] | None = None
        self._kept: tuple[str, ...] = ()
        self._kept_tag = self._asked_tag = ""
        self._checked_at = -math.inf
        self._check_since = self._asked_at = self._locked_at = self._pause = self.due = 0.0
        self.offer: Offer | None = None
        self.obstacles: tuple[str, ...] = ()
        """What keeps the job from GPUs that no other job holds."""

    def keep(self, launch: Launch | None) -> None:
        """Keep the GPUs of this launch for the next, so that no job that waits takes them in between."""
        self._kept_tag = notices.tag_of(launch.id) if launch else ""
        self._kept = tuple(gpu for each in self._node.notices() if each.tag == self._kept_tag for gpu in each.holds)
        self._node.want(self._kept, notices.FRONT)

    def renew(self, now: float) -> None:
        """Only a checkup from now on answers the leader."""
        self._asked_at = self._check_since = now
        self.offer = self.offer and replace(self.offer, run=None, locked=None, hello=None)

    def release(self, now: float) -> None:
        """After a decree. The ports of a checkup serve only one start."""
        if self._locked is not None:
            self._node.unlock()
            self.renew(now)
        self._locked, self.due = None, now

    def turn(self, ask: Ask | None, now: float) -> None:
        if ask != self.ask:
            if self.ask is None:
                self.renew(now)
            self.ask, self._asked_tag, self.due = ask, notices.tag_of(ask.launch) if ask else "", now
            self._stand_in_line()
        if now >= self.due and self._checkup:
            self._look(self._checkup, now)
        if self._checked_at < self._check_since and (checkup := self._node.checkup(self._check_since)):
            self._checkup, self._checked_at = checkup, self._check_since
            self._look(checkup, now)

    def _stand_in_line(self) -> None:
        ask, is_unfit = self.ask, self.offer and self.offer.unfit
        if self._waits:
            wanted = self._node.share(ask.run).gpus if ask and not (ask.is_aside or is_unfit) else ()
            self._node.want(wanted, self._own.ticket)

    def _look(self, checkup: Checkup, now: float) -> None:
        ask, before = self.ask, self.offer
        share = self._node.share(ask.run if ask else "")
        needed, ours = self._count or len(share.gpus), (self._asked_tag, self._kept_tag)
        posted = [each for each in self._node.notices() if each.tag not in ours] if share.gpus else []
        ahead = notices.ahead_of(self._own, posted, share.gpus)
        kept = [gpu for gpu in self._kept if gpu in share.gpus and not notices.holders(posted, [gpu])]
        unclaimed = {*(self._locked or ()), *kept, *notices.available(self._own, posted, share.gpus)}
        # The order does not depend on what is locked, or the leader's picks would change with every offer.
        devices = [checkup.gpus[gpu] for gpu in dict.fromkeys([*kept, *share.gpus]) if gpu in unclaimed]
        # The start waits for the job's own last processes to leave its GPUs.
        free = [gpu.uuid for gpu in devices if not (gpu.fault or (gpu.holders and gpu.uuid not in kept))]
        is_obstructed = len(devices) >= needed > len(free)
        unfit = checkup.unfit or _too_few([checkup.gpus[gpu] for gpu in share.gpus], needed)
        free += [gpu for gpu in share.gpus if gpu not in free] if self._takes_any and len(free) < needed else []
        has_room = not (unfit or (self._waits and ask and not self._node.has_room(ask.run)))
        free = self._lock(ask, free, now) if has_room else self._lock(None, [], now)
        if not (self._waits or unfit) and len(free) < needed:
            unfit = _why_busy([checkup.gpus[gpu] for gpu in share.gpus], posted, ahead, self._count)
        self.obstacles = (unfit,) if unfit else tuple(filter(None, map(obstacle, devices))) if is_obstructed else ()
        self.offer = self._offer(checkup, share, tuple(free) if has_room and len(free) >= needed else None, unfit)
        if (before and before.unfit) != unfit:
            self._stand_in_line()
        self._plan_checkup(now, is_obstructed=is_obstructed, is_next=bool(unfit) or not ahead)
        self.due = now + (min(PACE * (len(ahead) + 1), _SLOWEST_PACE) if ask else _IDLE_PACE)

    def _lock(self, ask: Ask | None, free: list[str], now: float) -> list[str]:
        """Returns the free GPUs, less those whose locks another job has."""
        picked = ask.picks.get(self._host) if ask else None
        picked = picked if picked is not None and set(picked) <= set(free) else None
        if picked == self._locked:
            return free
        self._node.unlock()
        self._locked = None
        if ask and picked is not None:
            if not (self._node.lock(ask, picked) or self._takes_any):
                self._node.unlock()
                return [gpu for gpu in free if gpu not in picked]
            self._locked = picked
            self._locked_at = self._check_since = now  # the node is checked once more, now that nobody can take them
        return free

    def _offer(self, checkup: Checkup, share: RunShare, free: tuple[str, ...] | None, unfit: str) -> Offer:
        run = self.ask.run if self.ask and self._checked_at >= self._asked_at else None
        machine = checkup.hello.node.network_id if checkup.hello else ""
        offer = Offer(run, free, unfit, machine, checkup.attempt, checkup.is_clear, needs_gpus=bool(share.gpus))
        if self._locked is None or checkup.hello is None or self._checked_at < self._locked_at:
            return offer
        labels = tuple(checkup.gpus[gpu].label for gpu in self._locked) if self._count else None
        hello = replace(checkup.hello, procs=share.procs, gpus=labels)
        return replace(offer, locked=self._locked, hello=hello, link_port=checkup.link_port)

    def _plan_checkup(self, now: float, *, is_obstructed: bool, is_next: bool) -> None:
        """nvidia-smi is slow, so a job with others ahead of it does not call it."""
        self._pause = self._pause if is_obstructed else PACE
        is_due = now - self._checked_at >= (self._pause if is_obstructed else _CHECK_EVERY)
        if is_due and (is_obstructed or is_next) and self._check_since <= self._checked_at:
            self._check_since, self._pause = now, min(2 * self._pause, _CHECK_EVERY / 2)


def _too_few(devices: Sequence[Gpu], needed: int) -> str:
    broken = [obstacle(gpu) for gpu in devices if gpu.fault]
    if len(devices) - len(broken) >= needed:
        return ""
    return name_some(broken, 4) or f"it has {len(devices)} of {needed} GPUs"


def _why_busy(devices: Sequence[Gpu], posted: Sequence[Notice], ahead: Sequence[Notice], count: int | None) -> str:
    try:
        require_free(devices, [each if each in ahead else replace(each, wants=()) for each in posted], count)
    except Refusal as refusal:
        return refusal.cause.summary
    return "another job has taken its GPUs"
