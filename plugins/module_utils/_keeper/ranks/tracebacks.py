"""Which error in a process's last output is the one that ended it. Pure."""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import Callable, Iterator, NamedTuple

_HEADER = re.compile(r"Traceback \(most recent call last\):(?: \(RANK (?P<rank>\d+)\))?\s*$")
_EXCEPTION = re.compile(r"[^\W\d][\w.<>]*(?:: |:?\s*$)")
_NAMED_AN_ERROR = re.compile(r"[\w.]*(?:Error|Exception): ")
_OUTERMOST = re.compile(r"  File .*, in (<module>|_run_module_as_main)$")
_RANK_PREFIX = r"(?:\[(?:rank|default)\d+\]:)+"
_UNCAUGHT = "what():"
_ABORT = re.compile(
    rf"^\s*{re.escape(_UNCAUGHT)}|\[F[\d :.]+ \S+:\d+\] |^Memory access fault by GPU"
    r"|\[E[\d :.]+ \S+:\d+\] .*(?:Aborting process|CUDA error during|watchdog thread terminated with exception"
    r"|Watchdog caught collective operation timeout|Operation timed out after|watchdog caught exception)"
)
"""How C++ reports an uncaught exception, and what torch logs when a watchdog thread gives the process up."""
_LAST_ERROR = re.compile(r"\s*(?:NCCL )?Last [Ee]rror:\s*(.*)")
_GOES_ON = re.compile(r"\w: \S.*(?::\s*|\([^)]*)$")
_DETAIL = 4
_RAISED_FROM = "The above exception was the direct cause"
_CHAINED = ("During handling of the above exception", _RAISED_FROM)
_BEFORE_A_HOOKS = re.compile(r"Exception ignored |Error in atexit|Error in sys\.excepthook")
_FRAME_OF_A_HOOK = re.compile(r"  File .*, in (_exitfunc|_run_finalizers)$")
_OF_A_THREAD = "Exception in thread "
_OF_TORCHRUN = "ChildFailedError"
FAILED_PYTHON = (
    r"[\w.]*CalledProcessError: Command '(?:\[')?(?:\S*/)?(?:python|torchrun|deepspeed|accelerate|mpirun)[\d.]*[' ]"
)
"""How a launcher that is written with subprocess ends."""
LAST_FEW = 15
_RECENT = 40
"""An exception that more lines follow was handled."""


class Role(Enum):
    """What an error's text says about its part in the failure."""

    FAULT = auto()
    VAGUE = auto()
    """A library has failed, and does not say why."""
    UNRECOGNISED = auto()
    VICTIM = auto()
    """It may only follow from another rank's failure."""
    STOPPED = auto()


class Raised(NamedTuple):
    start: int
    end: int
    """The line that names the exception."""
    text: str
    chained: bool = False
    on_the_side: bool = False
    """Python prints what an exit hook or a destructor raises, and goes on."""
    in_thread: bool = False
    of_rank: str = ""
    """torch's distributed checkpoint raises each rank's exception on all ranks."""
    explains: bool = False
    """It was raised `from` the one before it."""


def without_prefixes(lines: list[str]) -> list[str]:
    """Less what torch, a nested launcher or a logger puts before each line. A traceback shows what that is."""
    prefixes = set()
    for line, after in zip(lines, lines[1:]):
        header = _HEADER.search(line)
        if header and header.start():
            shape = re.sub(r"\d+", r"\\d+", re.escape(line[: header.start()].rstrip()))
            if re.match(shape, after):
                prefixes.add(shape)
    prefix = re.compile("^(?:{}) ?".format("|".join([*sorted(prefixes, key=len, reverse=True), _RANK_PREFIX])))
    return [prefix.sub("", line) for line in lines]


def without_echoes(lines: list[str]) -> tuple[list[str], bool]:
    """The lines less what exit hooks raised, and whether a nested launcher has summed up below them."""
    reports = list(_reports(lines))
    launchers = [each for each in reports if _OF_TORCHRUN in "".join(lines[each.start : each.end + 1])]
    launchers += [each for each in reports[-1:] if re.match(FAILED_PYTHON, each.text)]
    summing_up = launchers[0] if launchers else None
    dropped = {at for each in reports if each.on_the_side for at in range(each.start, each.end + 1)}
    dropped |= {at for at, line in enumerate(lines) if _BEFORE_A_HOOKS.match(line)}
    end = summing_up.start if summing_up else len(lines)
    return [line for at, line in enumerate(lines[:end]) if at not in dropped], summing_up is not None


def fatal(
    lines: list[str], role_of: Callable[[str], Role], who: str, *, of_several: bool, aborted: bool = False
) -> Raised | None:
    """The last error, unless that only follows from one before it. `of_several` processes share the lines."""
    chain = _last_chain(lines, of_several=of_several)
    aborts = list(_aborts(lines, 0 if aborted or of_several else max(len(lines) - _RECENT, 0)))
    if chain and not of_several and any(each.start > chain[-1].end for each in aborts) and _was_caught(chain, lines):
        chain = []

    def doubt(error: Raised) -> tuple[bool, ...]:
        role = role_of(error.text)
        says_less = role is Role.VAGUE or (role is Role.UNRECOGNISED and error in aborts)
        is_anothers = role in (Role.VICTIM, Role.STOPPED) or error.of_rank not in ("", who)
        return is_anothers, role is Role.STOPPED, error.in_thread, says_less

    return min([*reversed(_without_wrappers(chain, role_of)), *aborts], key=doubt, default=None)


def headless(lines: list[str]) -> Raised | None:
    """An exception with no traceback of Python's usual form, as after a syntax error or with the library rich."""
    at = next((at for at in reversed(range(len(lines))[-LAST_FEW:]) if _NAMED_AN_ERROR.match(lines[at])), None)
    return None if at is None else Raised(max(at - _DETAIL, 0), at, _with_detail(lines[at : at + _DETAIL]))


def _last_chain(lines: list[str], *, of_several: bool) -> list[Raised]:
    """The last Python exception and those that led to it, oldest first."""
    reports = list(_reports(lines))
    if of_several:
        return reports
    if not reports or len(lines) - reports[-1].end > _RECENT:
        return []
    chain = [reports.pop()]
    while reports and _may_follow(chain[0]) and chain[0].start - reports[-1].end <= _RECENT:
        chain.insert(0, reports.pop())
    return chain


def _may_follow(error: Raised) -> bool:
    return error.chained or error.in_thread or bool(error.of_rank)


def _without_wrappers(chain: list[Raised], role_of: Callable[[str], Role]) -> list[Raised]:
    """Of an error and the one that wraps it, keeps that which the table knows."""
    kept: list[Raised] = []
    for each in chain:
        wraps = each.chained and kept and role_of(kept[-1].text) in (Role.FAULT, Role.VAGUE, Role.VICTIM)
        if each.of_rank:
            kept = [*(other for other in kept if other.of_rank), each]
        elif role_of(each.text) is not Role.UNRECOGNISED:
            if each.explains and kept and role_of(kept[-1].text) is Role.UNRECOGNISED:
                kept.pop()
            kept.append(each)
        elif not wraps:
            kept.append(each)
    return kept


def _was_caught(chain: list[Raised], lines: list[str]) -> bool:
    """A traceback starts at the frame that has caught the exception."""
    return not any(each.in_thread or each.of_rank or _OUTERMOST.match(lines[each.start + 1]) for each in chain)


def _reports(lines: list[str]) -> Iterator[Raised]:
    previous = Raised(0, 0, "")
    starts = [(at, header) for at, header in enumerate(map(_HEADER.search, lines)) if header]
    ends = (at for at, line in enumerate(lines) if _EXCEPTION.match(line))
    for start, header in starts:
        end = next((at for at in ends if at > start), None)  # two processes' tracebacks may be interleaved
        if end is None:
            return
        before = lines[start - 1] if start else ""
        chained = before.startswith(_CHAINED)
        aside = bool(_BEFORE_A_HOOKS.search(before) or _FRAME_OF_A_HOOK.match(lines[start + 1]))
        previous = Raised(
            start,
            end,
            _with_detail(lines[end : end + _DETAIL]),
            chained,
            previous.on_the_side if chained else aside,
            previous.in_thread if chained else _OF_A_THREAD in before,
            f"rank {header['rank']}" if header["rank"] else "",
            before.startswith(_RAISED_FROM),
        )
        yield previous


def _aborts(lines: list[str], first: int) -> Iterator[Raised]:
    for at in range(first, len(lines)):
        if _ABORT.search(lines[at]):
            yield Raised(at, at, _with_detail(lines[at : at + _DETAIL]).rpartition(_UNCAUGHT)[2].strip())


def _with_detail(lines: list[str]) -> str:
    """The first line of an NCCL error has only its class. What went wrong comes a few lines later."""
    for line, after in zip(lines, [*lines[1:], ""]):
        detail = _LAST_ERROR.match(line)
        if detail:
            return f"{lines[0].rstrip()} ({detail[1] or after})"
    return f"{lines[0].rstrip()} {lines[1]}" if _GOES_ON.search(lines[0]) and lines[1:] else lines[0]
