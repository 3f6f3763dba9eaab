"""What a step has learnt on one host. A verdict is made from the answers of all steps and hosts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils._agent.model import Plan
from ...module_utils._job.model import Cause
from ...module_utils._job.notices import Notice
from ...module_utils._job.record import Awaited, NodeView


@dataclass(frozen=True)
class Answer:
    host: str
    name: str = ""
    engine: str | None = None
    """Set where a launch needs the host."""
    problem: Cause | None = None
    view: NodeView | None = None
    views: tuple[NodeView, ...] = ()
    """Of other hosts, as the master's agent has heard them."""
    login: tuple[str, ...] = ()
    plan: Plan | None = None
    awaited: Awaited = field(default_factory=Awaited)
    jobs: dict[str, NodeView] | None = None
    notices: tuple[Notice, ...] = ()
    notes: dict[str, Any] = field(default_factory=dict)
    """Encoded: the node's GPUs, or its ranks' stacks."""
    text: str = ""
    """For people, shown once all hosts have answered."""


def views_of(answers: Sequence[Answer]) -> list[NodeView]:
    """Each host's latest."""
    logins = {answer.host: answer.login for answer in answers if answer.login}
    views = {view.host: view for answer in answers for view in (*answer.views, answer.view) if view}
    return [replace(view, login=logins.get(host, ())) for host, view in views.items()]


def plan_in(answers: Sequence[Answer]) -> Plan | None:
    return next((answer.plan for answer in answers if answer.plan), None)


def awaited_in(answers: Sequence[Answer]) -> Awaited:
    """The launch that these steps have made, or else the newest that a host had when they began to wait."""
    if plan := plan_in(answers):
        return Awaited(plan.launch.origin, plan.launch.first_attempt)
    return max((each.awaited for each in answers), key=lambda each: each.attempt, default=Awaited())
