"""The rules of self-healing that keepers, standbys and the controller must agree on. Pure."""

from __future__ import annotations

from typing import Collection, Sequence

from .model import Cause, Kind, Launch, State
from .reasons import GROWTH, Origin
from .record import NodeView, Record
from .settings import Settings


def goes_to_standbys(record: Record, state: State, cause: Cause | None) -> bool:
    """Whether a launch that has ended like this is followed by another, if the standbys can make one."""
    launch = record.launch
    if not (launch.standbys and cause) or state.active or state is State.SUCCEEDED:
        return False
    if state is not State.FAILED or cause.kind is Kind.LOST:
        return state is not State.STOPPED or cause.reason == GROWTH
    if cause.kind in (Kind.START, Kind.REFUSED):  # the user sees the first start fail, and can correct it
        return bool(launch.heals) or record.attempt > launch.first_attempt
    is_final = cause.kind is Kind.FATAL or cause.exit_code in record.settings.no_retry_codes
    return cause.origin is Origin.NODE and not is_final


def is_quorum(launch: Launch, hosts: Collection[str]) -> bool:
    """A majority of the members. Of two equal halves, the master's counts."""
    twice = 2 * sum(member.host in hosts for member in launch.members)
    return twice > len(launch.members) or (twice == len(launch.members) and launch.master.host in hosts)


def may_heal_on(launch: Launch, views: Sequence[NodeView]) -> list[str]:
    """The hosts that cannot be asked, if they are enough to have gone on with the job.

    A quorum of a launch's members always has one that has voted for its successor, if there is any.
    """
    reached = [view.host for view in views if not view.unreachable]
    own = [view.standby for view in views if view.standby and view.standby.launch.origin == launch.origin]
    later = [each for it in own for each in (it.launch, it.accepted) if each and each.heals > launch.heals]
    unreached = next((each for each in (launch, *later) if not is_quorum(each, reached)), None)
    return [host for host in unreached.hosts if host not in reached] if unreached else []


def size_for(available: int, launch: Launch, settings: Settings) -> int:
    """The most members that the job may have out of so many hosts. 0 if they are too few."""
    full = launch.full_size or len(launch.members)
    listed = settings.value("job_node_counts") or ()
    least = settings.value("job_min_nodes") or min(listed, default=full)
    allowed = {full, *(size for size in listed or range(least, full) if least <= size < full)}
    return max((size for size in allowed if size <= available), default=0)


def next_heal_id(launch: Launch) -> str:
    return f"{launch.id.partition('_')[0]}_{launch.heals + 1}"
