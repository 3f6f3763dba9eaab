"""A launch by a module, which may begin in a play for the master and end in a play for the workers."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from ...module_utils._job.codec import decode, encode
from ...module_utils._job.model import State, name_some
from .._ansible import scratch
from .._output.verdict import Verdict
from . import launch
from .crew import Crew
from .joining import Lineup, Meeting


@dataclass(frozen=True)
class _Begun:
    meeting: Meeting
    joined: tuple[str, ...]


def launch_in_plays(crew: Crew, engine: str) -> Verdict:
    first = crew.first
    name, waits = first.job_name(), first.variables.read("job_wait")
    note = scratch.path_of(f"begun-{name}")
    begun = decode(_Begun, json.loads(note.read_text())) if note.exists() else None
    note.unlink(missing_ok=True)
    if begun and begun.meeting.request.hosts[0] not in crew.hosts:
        lineup, meeting, joined = Lineup(engine, begun.meeting.request.hosts), begun.meeting, list(begun.joined)
    else:
        is_masters_play = set(first.play_hosts) <= set(first.groups.get("master", ()))
        gang = first.job_hosts("master", "workers") if first.names_hosts or is_masters_play else first.play_hosts
        lineup, joined = Lineup(engine, gang), []
        if set(gang).isdisjoint(crew.hosts):
            return Verdict({}, "", returned={"started": False}, hosts=gang)
        if gang[0] not in crew.hosts or not _in_later_plays(crew, lineup, joined):
            return replace(launch.launch(crew, lineup, waits=waits), hosts=gang)
        if not (opened := launch.open_meeting(crew, lineup)):
            return launch.see_through(crew, lineup, None, joined, waits=waits)
        meeting = opened
    present = [host for host in lineup.hosts[1:] if host in crew.hosts and host not in joined]
    joined += launch.bring_in(crew, lineup, meeting, present)
    later = _in_later_plays(crew, lineup, joined)
    if not later or any(answer.problem for answer in crew.answers):
        return replace(launch.see_through(crew, lineup, meeting, joined, waits=waits), hosts=lineup.hosts)
    note.write_text(json.dumps(encode(_Begun(meeting, tuple(joined)))))
    result = {"name": name, "engine": engine, "state": State.PENDING.value, "attempt": 0, "nodes": [], "cause": None}
    text = f"{name} waits {first.variables.read('job_start_timeout'):g} s for this task to run on {name_some(later)}."
    return Verdict(result, text, changed=True, returned={"started": True}, hosts=lineup.hosts)


def _in_later_plays(crew: Crew, lineup: Lineup, joined: list[str]) -> list[str]:
    """The hosts that are in another play, or in a later batch of this one. One that was skipped will not come."""
    variables = crew.first.variables
    batch, alive = (variables.get(name, list, ()) for name in ("ansible_play_batch", "ansible_play_hosts"))
    waited_for = [host for host in lineup.hosts[1:] if host not in (*joined, *batch)]
    return [host for host in waited_for if host in alive or host not in crew.first.play_hosts]
