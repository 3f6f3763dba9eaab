"""Which hosts of a one-task launch can wait for the verdict without keeping another from getting a fork. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._job.model import Refusal


@dataclass(frozen=True)
class Turns:
    reporter: str = ""
    """It hears the decision from its node. Empty while hosts are left for a later play."""
    waiters: tuple[str, ...] = ()
    """They stay until the reporter has the verdict. The others return as soon as they have joined."""


def take_turns(master: str, batch: Sequence[str], forks: int, *, in_loop: bool, is_last_batch: bool) -> Turns:
    """`batch` has the job's hosts that run this task now, in the order in which Ansible starts them."""
    if master in batch[forks:]:
        summary = f"the master comes after other hosts in the play, and the {forks} forks would all wait for it"
        raise Refusal(summary, "Name it first in the play's hosts.", host=master)
    if not is_last_batch:
        return Turns()
    # A host that returned early would keep its fork while it waits for the master's next item.
    room = 1 if in_loop and forks < len(batch) else forks
    reporter = master if master in batch and room > 1 else batch[-1]
    others = [host for host in batch if host != reporter]
    return Turns(reporter, tuple(others[max(len(others) - room + 1, 0) :]))
