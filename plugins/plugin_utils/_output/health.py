"""A job's health and its ranks' stacks, as a result and for people. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._job.goodput import TimeSpent, goodput
from ...module_utils._job.health import Condition, Health
from ...module_utils._job.model import name_some
from ...module_utils._job.result import Job
from .._launch.answers import Answer
from .text import duration, indent, spans

_STACKS_SHOWN, _FRAMES_SHOWN = 8, 25
_NO_NEWS = Health(summary="the master knows of no collective of torch.distributed")
USES = {"redone": "repeated", "startup": "start-up", "restarts": "restarts", "hangs": "hangs", "waiting": "waiting"}


def describe_health(health: Health) -> list[str]:
    suspects = (f"    {each.host}: rank {each.rank} {each.why}, at {each.where}" for each in health.suspects)
    return [f"Health: {health.verdict.value}" + (f": {health.summary}" if health.summary else ""), *suspects]


def describe_losses(spent: TimeSpent) -> str:
    return ", ".join(f"{words} {duration(lost)}" for use, words in USES.items() if (lost := spent[use] or 0) >= 0.5)


def in_brief(job: Job) -> list[str]:
    """For a job's status. What is not known takes no line."""
    health, share = job.health, goodput(job.time_spent)
    lines = describe_health(health) if health.verdict is not Condition.UNKNOWN or health.suspects else []
    if share is not None and job.time_spent:
        lines.append("; ".join(filter(None, (f"Goodput: {share:.0%}", describe_losses(job.time_spent)))))
    elif job.time_spent and job.time_spent["redone"] is None:
        lines.append("Goodput: unknown, since the logged steps do not show how much training was repeated")
    return lines


def grouped_stacks(job: Job, answers: Sequence[Answer]) -> list[dict[str, Any]]:
    """Ranks that agree share an entry. The suspects come first, and then the smallest groups."""
    groups: dict[tuple[str, ...], list[Any]] = {}
    for answer in answers:
        record = answer.view and answer.view.record
        is_current = record and (record.launch.id, record.attempt) == (job.record.launch.id, job.record.attempt)
        for stack in answer.notes.get("stacks", ()) if is_current else ():
            groups.setdefault(tuple(stack["frames"]), []).append(stack)
    entries = [
        {
            "ranks": sorted(each["rank"] for each in own),
            "hosts": list(dict.fromkeys(each["host"] for each in own)),
            "frames": list(frames),
        }
        for frames, own in groups.items()
    ]
    suspects = {each.rank for each in job.health.suspects}
    return sorted(entries, key=lambda each: (suspects.isdisjoint(each["ranks"]), len(each["ranks"]), each["ranks"]))


def describe_diagnosis(job: Job, stacks: Sequence[Mapping[str, Any]], unreachable: Sequence[str]) -> str:
    lines = [f"{job.record.settings.name}: {job.state.value}, attempt {job.record.attempt}"]
    if job.state.active:
        lines += describe_health(job.health if job.health.summary else _NO_NEWS)
    else:
        lines += [f"Cause: {job.cause}"] if job.cause else []
        lines += ["It has ended, so these are the last stacks that were seen."] if stacks else []
    lines += [f"No answer from {name_some(unreachable)}."] if unreachable else []
    for stack in stacks[:_STACKS_SHOWN]:
        who = f"Rank{'s' * (len(stack['ranks']) > 1)} {spans(stack['ranks'])} on {name_some(stack['hosts'])}"
        lines += [f"\n{who}:", indent("\n".join(stack["frames"][:_FRAMES_SHOWN]))]
    if stacks[_STACKS_SHOWN:]:
        lines.append(f"\nThe result has {len(stacks) - _STACKS_SHOWN} more stacks.")
    if not stacks:
        lines.append("No rank has shown its stack. That takes a Python rank, and job_watch_ranks.")
    return "\n".join(lines)
