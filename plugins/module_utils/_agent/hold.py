"""How long a launch holds its ranks back, so that none runs beside those of the launch before. Pure."""

from __future__ import annotations

from .._job.record import Machine, Record
from .._keeper.protocol import FENCE, SLACK
from .model import Plan


def hold_until(plan: Plan, earlier: Record | None, machine: Machine, now: float) -> float:
    """Until which uptime ranks of the earlier launch may live on a machine that this launch does not reach."""
    if plan.hold:
        return now + plan.hold + SLACK + FENCE
    if earlier is None or earlier.waiting:
        return 0
    final, is_here = earlier.verdict, earlier.machine == machine
    inherited = earlier.held_until if is_here else 0
    doubted = set(plan.doubted) & set(final.unconfirmed if final else earlier.launch.hosts)
    if not doubted and (final or earlier.machine.name == machine.name):
        return inherited
    if earlier.fence and is_here:
        return max(inherited, earlier.fence.of(doubted))
    since = earlier.ended_uptime if final and is_here else None
    return max(inherited, (since or now) + earlier.settings.lease + SLACK + FENCE)
