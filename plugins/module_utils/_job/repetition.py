"""Which training a later attempt has repeated, judged by the steps that each has logged. Pure."""

from __future__ import annotations

import math
from typing import Sequence

from .model import State
from .record import PastAttempt, Record
from .steps import Steps

_SLACK_SECONDS = 10.0


def redone(attempts: Sequence[PastAttempt]) -> float | None:
    """Seconds of training at steps that later attempts have gone through again, or that the last one has to."""
    trained = [past for past in attempts if _training(past) or (past.steps and past.steps.is_sure)]
    if len(trained) < 2:
        return 0
    logged = [(past, past.steps) for past in trained if past.steps]
    if len({steps.counter for _past, steps in logged}) != 1 or not counts_on(trained):
        return None
    # An attempt may end before it logs a step. But one that has trained for longer than that takes is a gap.
    interval = max(max(steps.before, steps.seconds / max(steps.count - 1, 1)) for _past, steps in logged)
    unlogged = [past for past in trained if not past.steps]
    if any(_training(past) > 2 * interval + _SLACK_SECONDS for past in unlogged):
        return None
    seconds = sum(_training(past) for past in unlogged if past is not trained[-1] and past.state is not State.STOPPED)
    later: list[tuple[int, int, float]] = []
    for past, steps in reversed(logged):
        seconds += _repeated(steps, _training(past), later)
        later.append((_beginning(past, steps), steps.first, steps.last if later else math.inf))
    return seconds


def counts_on(attempts: Sequence[PastAttempt]) -> bool:
    """False if the program counts from 0 in each epoch, or after it has resumed. Its steps then place nothing."""
    for at, past in enumerate(attempts):
        steps = past.steps
        before = [each.steps for each in attempts[:at] if each.steps and steps and each.steps.counter == steps.counter]
        if steps is None:
            continue
        if not steps.rises or (at and steps.says_resumed and _is_at_start(steps, attempts[:at])):
            return False
        if any(steps.first <= each.first and (steps.epoch or 0) > (each.epoch or 0) for each in before):
            return False
    return True


def started_over(record: Record) -> str:
    """What to tell the user if this restart has not resumed from the checkpoint that it was given, or else ''."""
    given, steps = record.checkpoints.resumed, record.watched.steps if record.watched else None
    if given is None or record.is_first:
        return ""
    earlier = record.earlier.all if record.earlier else ()
    if steps and _is_behind(steps, given.step, earlier) and counts_on([*earlier, PastAttempt.of(record)]):
        found = f"trains from step {steps.first} again"
    elif not steps and (saved := record.checkpoints.setback) is not None:
        found = f"has saved step {saved}, so it has started over"
    else:
        return ""
    of_step = "" if given.step is None else f" of step {given.step}"
    remedy = (
        "Check that job_resume_args holds the arguments with which the program resumes."
        if record.settings.options.get("job_resume_args")
        else "Set job_resume_args to the arguments with which the program resumes, "
        "such as --resume_from_checkpoint @{MUSTER_CHECKPOINT}."
    )
    return f"Attempt {record.attempt} {found}, although there was the checkpoint {given.path}{of_step}. {remedy}"


def _is_behind(steps: Steps, saved: int | None, earlier: Sequence[PastAttempt]) -> bool:
    reached = [past.steps.last for past in earlier if past.steps and past.steps.counter == steps.counter]
    may_jump = steps.first == 0 and steps.count < 3
    if may_jump or not (reached or steps.is_sure) or (saved is not None and saved <= steps.first + 1):
        return False
    if _is_at_start(steps, earlier):
        return max(reached) > steps.first if reached else saved is not None
    # A number in a checkpoint's name that is far beyond the logged steps counts something else, such as tokens.
    return saved is not None and saved <= 2 * max(reached, default=0)


def _is_at_start(steps: Steps, earlier: Sequence[PastAttempt]) -> bool:
    """Whether it begins no later than an attempt that had nothing to resume from."""
    fresh = [past.steps for past in earlier[:1] if past.steps and not (past.resumed or past.steps.says_resumed)]
    return steps.first <= max([1, *(each.first for each in fresh if each.counter == steps.counter)])


def _beginning(past: PastAttempt, steps: Steps) -> int:
    """The checkpoint's step is more exact than the first logged one, where the two agree."""
    saved = past.resumed.step if past.resumed else None
    return saved if saved is not None and 0 <= steps.first - saved <= max(steps.stride, 1) else steps.first


def _repeated(steps: Steps, training: float, later: Sequence[tuple[int, int, float]]) -> float:
    """`later` has the beginning, the first logged step and the last one of each later attempt."""
    covered, reached = 0.0, float(steps.first)
    for begin, _first, last in sorted(later):
        end = min(last, steps.last)
        covered += max(end - max(begin, reached), 0)
        reached = max(reached, end)
    between = max(training - steps.before - steps.after, 0)
    share = covered / (steps.last - steps.first) if steps.last > steps.first else 0
    before = steps.before * any(first <= steps.first <= last for _begin, first, last in later)
    after = steps.after * any(begin <= steps.last <= last for begin, _first, last in later)
    return min(before + between * share + after, training)


def _training(past: PastAttempt) -> float:
    return past.spent.get("training", 0)
