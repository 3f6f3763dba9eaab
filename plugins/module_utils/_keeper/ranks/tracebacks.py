"""Which exception in a process's last output is the one that ended it. Pure."""

from __future__ import annotations

import re
from typing import Callable, Iterator, NamedTuple

_HEADER = "Traceback (most recent call last):"
_UNCAUGHT = "  what():"
"""How C++ reports an exception that aborts the process, as one in NCCL's watchdog thread does."""
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_BEFORE_A_HOOKS = re.compile(r"Exception ignored |Error in atexit|Error in sys\.excepthook")
_FRAME_OF_A_HOOK = re.compile(r"  File .*, in (_exitfunc|_run_finalizers)$")
_OF_A_THREAD = "Exception in thread "
_OF_A_LAUNCHER = re.compile(r"ChildFailedError|accelerate/commands/launch\.py.*CalledProcessError")
_RECENT = 40
"""An exception that more lines follow was handled."""


class Raised(NamedTuple):
    start: int
    end: int
    """The line that names the exception."""
    text: str
    chained: bool = False
    on_the_side: bool = False
    """Python prints what an exit hook or a destructor raises, and goes on."""
    in_thread: bool = False


def without_echoes(lines: list[str]) -> tuple[list[str], bool]:
    """The lines less what exit hooks raised, and whether a nested launcher has summed up below them."""
    reports = list(_reports(lines))
    summing_up = next(
        (each for each in reports if _OF_A_LAUNCHER.search("".join(lines[each.start : each.end + 1]))), None
    )
    dropped = {at for each in reports if each.on_the_side for at in range(each.start, each.end + 1)}
    dropped |= {at for at, line in enumerate(lines) if _BEFORE_A_HOOKS.match(line)}
    end = summing_up.start if summing_up else len(lines)
    return [line for at, line in enumerate(lines[:end]) if at not in dropped], summing_up is not None


def fatal(lines: list[str], is_consequence: Callable[[str], bool], *, of_several: bool) -> Raised | None:
    """The last exception, unless that only follows from one before it. `of_several` processes share the lines."""
    reports = list(_reports(lines))
    if not reports or (len(lines) - reports[-1].end > _RECENT and not of_several):
        return _abort(lines)
    candidates = [reports.pop()]
    while reports and (of_several or candidates[-1].chained or candidates[-1].in_thread):
        if not (of_several or candidates[-1].start - reports[-1].end <= _RECENT):
            break
        candidates.append(reports.pop())
    return min(candidates, key=lambda each: (is_consequence(each.text), each.in_thread))


def _reports(lines: list[str]) -> Iterator[Raised]:
    previous = Raised(0, 0, "")
    for start in (at for at, line in enumerate(lines) if line.rstrip().endswith(_HEADER)):
        end = next((at for at in range(start + 1, len(lines)) if lines[at][:1].strip()), None)
        if end is not None:
            before = lines[start - 1] if start else ""
            chained = before.startswith(_CHAINED)
            aside = bool(_BEFORE_A_HOOKS.search(before) or _FRAME_OF_A_HOOK.match(lines[start + 1]))
            previous = Raised(
                start,
                end,
                _with_nccl_detail(lines[end : end + 5]),
                chained,
                previous.on_the_side if chained else aside,
                previous.in_thread if chained else _OF_A_THREAD in before,
            )
            yield previous


def _abort(lines: list[str]) -> Raised | None:
    for at in range(max(len(lines) - _RECENT, 0), len(lines)):
        if lines[at].startswith(_UNCAUGHT):
            return Raised(at, at, _with_nccl_detail(lines[at:])[len(_UNCAUGHT) :].strip())
    return None


def _with_nccl_detail(lines: list[str]) -> str:
    """The first line of an NCCL error has only its class. What went wrong comes a few lines later."""
    following = [after for line, after in zip(lines[:4], lines[1:]) if line == "Last error:"]
    return f"{lines[0]} ({following[0]})" if following else lines[0]
