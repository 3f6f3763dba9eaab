"""What one task hands to the next through `register`.

It travels as one opaque word. So its shape stays private, and no Ansible release templates the user's text in it.
"""

from __future__ import annotations

import base64
import functools
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._agent.model import Heal, Invitation, Plan, Probe, Request
from ...module_utils._job.codec import decode, encode
from ...module_utils._job.model import Cause, Launch
from ...module_utils._job.notices import Notice
from ...module_utils._job.record import Awaited, NodeView
from ...module_utils._operations.decision import Handle

KEY = "_answer"
_LAUNCH = "\0launch"


@dataclass(frozen=True)
class Answer:
    host: str
    name: str = ""
    engine: str | None = None
    problem: Cause | None = None
    view: NodeView | None = None
    views: tuple[NodeView, ...] = ()
    """Of other hosts, as the master's pending keeper has heard them."""
    login: tuple[str, ...] = ()
    launch: str = ""
    request: Request | None = None
    invitation: Invitation | None = None
    handle: Handle | None = None
    probe: Probe | None = None
    plan: Plan | None = None
    heal: Heal | None = None
    awaited: Awaited = Awaited()  # noqa: RUF009 - frozen
    jobs: dict[str, NodeView] | None = None
    notices: tuple[Notice, ...] = ()
    notes: dict[str, Any] = field(default_factory=dict)
    """Encoded, so that a launch need not import what `preflight` and `report` hand on."""
    text: str = ""
    """For people, shown once all hosts have answered."""


def awaited_in(answers: Sequence[Answer]) -> Awaited:
    """The launch that these steps have made, or else the newest that a host had when they began to wait."""
    made = [Awaited(each.plan.launch.origin, each.plan.launch.first_attempt) for each in answers if each.plan]
    return max(made or (each.awaited for each in answers), key=lambda each: each.attempt, default=Awaited())


def seal(answer: Answer) -> str:
    """Every host's record lists every host. So a launch is a word within the word, which is opened once for all."""
    return _packed(encode(answer, {Launch: lambda launch: {_LAUNCH: _packed(encode(launch))}}))


def _packed(data: Any) -> str:
    return base64.b64encode(zlib.compress(json.dumps(data).encode(), 1)).decode()


def unseal(registered: Any) -> Answer | None:
    """None for the result of a task that was skipped."""
    word = registered.get(KEY) if isinstance(registered, Mapping) else None
    return opened(str(word)) if word else None


def opened(word: str) -> Answer:
    text = zlib.decompress(base64.b64decode(word))
    return decode(
        Answer, json.loads(text, object_hook=lambda data: _launch(data[_LAUNCH]) if _LAUNCH in data else data)
    )


@functools.cache
def _launch(word: str) -> Launch:
    return decode(Launch, json.loads(zlib.decompress(base64.b64decode(word))))


def gather(task_vars: Mapping[str, Any], names: Sequence[str]) -> list[Answer]:
    """What the play's hosts have registered under these names, step by step and in the play's order.

    A host that `when` has kept out of this launch still has the answers of an earlier one, and those are left out.
    """
    hosts = [task_vars["hostvars"][host] for host in task_vars["ansible_play_hosts_all"]] if names else []
    results = (variables.get(name) for name in names for variables in hosts)
    # A task that ran once has registered the same result for every host.
    words = dict.fromkeys(str(result[KEY]) for result in results if isinstance(result, Mapping) and KEY in result)
    answers = [opened(word) for word in words]
    own = [answer for answer in answers if answer.host == task_vars.get("inventory_hostname")]
    name, launch = (next(filter(None, (getattr(each, key) for each in own)), "") for key in ("name", "launch"))
    return [each for each in answers if _agree(each.launch, launch) and _agree(each.name, name)]


def _agree(one: str, other: str) -> bool:
    return one == other or not (one and other)
