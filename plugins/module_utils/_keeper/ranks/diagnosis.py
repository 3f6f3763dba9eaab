"""Why a process ended, from its exit status and the end of its output."""

from __future__ import annotations

import contextlib
import re
import signal
from dataclasses import replace
from typing import Sequence

from ..._job.model import Cause, Kind
from ..._job.reasons import COLLECTIVE_TIMEOUT, CONNECTION, EXCEPTION, OF_A_VICTIM, PEER, REASONS, USAGE, Origin
from ..._job.terminal import printable
from ..protocol import Weight
from . import crashes, tracebacks
from .messages import recognise, with_telling
from .tracebacks import LAST_FEW, Raised, Role

_CHATTER = re.compile(r"^(?:frame #\d+: |Exception raised from |#\d+ )| NCCL INFO ")
_ABORTED = (-signal.SIGABRT, 128 + signal.SIGABRT)
_LONGEST_LINE = 1000
_DETAIL_LINES = 40
_LINES_BEFORE, _LINES_AFTER = 60, 8
_LONGEST_SUMMARY = 300

# argparse, click and their like print the usage and then complain.
_COMPLAINT = re.compile(r"(\S+: )?error: |Error: (No such|Missing|Invalid value|Got unexpected)")
# transformers, Hydra, absl and Fire.
_BAD_OPTION = re.compile(
    r"ValueError: Some (specified arguments|keys) are not used by the HfArgumentParser|Could not override '"
    r"|FATAL Flags parsing error|ERROR: Could not consume arg"
)
_OF_BEING_STOPPED = re.compile(r"KeyboardInterrupt|SignalException|SystemExit|killed by signal: Terminated")
_LIGHTNING_GOT_TERM = re.compile(r"Received SIGTERM: 15\b")


def mentions_term(output: str) -> bool:
    """Lightning exits with 0 on TERM. This line is the only sign that the training has not finished."""
    return bool(_LIGHTNING_GOT_TERM.search(output))


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with {code}"
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"was killed by signal {-code}"


def diagnose(
    who: str, code: int, output: str, *, oom_killed: bool = False, last_seen: Sequence[str] = ()
) -> tuple[Cause, Weight]:
    """`last_seen` is the main thread's stack shortly before, for a crash in a thread that runs no Python."""
    lines, raised = _last_words(who, output, aborted=code in _ABORTED)
    raised = raised or (tracebacks.headless(lines) if code > 0 else None)
    said = with_telling(raised.text, _around(raised, lines)) if raised else _without_source(lines)[-LAST_FEW:]
    reason, words = recognise(said)
    # A process that was killed from outside had no last words: what it printed earlier is not why it ended.
    spoke = code >= 0 or code in _ABORTED or (code == -signal.SIGSEGV and bool(raised and reason))
    usage = _usage_error(lines[raised.end :] if raised else lines) if code in (1, 2) else ""
    if usage:
        reason, words, raised = USAGE, usage, None
    elif not spoke:
        reason, words = None, ""
    elif raised and raised.of_rank not in ("", who):
        reason, words = PEER, f"{raised.of_rank} raised {raised.text}"
    elif raised:
        reason, words = reason or EXCEPTION, words or raised.text
    elif code > 0 and not reason and lines:
        words = lines[-1]
    shown = lines[raised.start : raised.end + _LINES_AFTER] if spoke and raised else lines[-10:]
    if oom_killed and code in (-signal.SIGKILL, 128 + signal.SIGKILL):
        reason, words = "oom_killer", "the kernel's OOM killer ended it"
    fallback = "See its log." if spoke else "See its log, and the kernel's (dmesg) on that node."
    summary = f"{who} {describe_exit(code)}" + (f": {_shortened(words)}" if words else "")
    if (not reason or code == 1) and crashes.has_crashed(code, output):
        summary, shown = crashes.with_stack(summary, shown, output, last_seen)
    cause = Cause(
        Kind.EXIT if code >= 0 else Kind.SIGNAL,
        summary,
        reason=reason,
        exit_code=code,
        remedy=REASONS[reason].remedy if reason else fallback,
        detail="\n".join(shown[-_DETAIL_LINES:]),
    )
    # A broken connection may have led to another rank, so a failure of any other kind is the likelier cause.
    return cause, Weight.COLLATERAL if reason in (*OF_A_VICTIM, CONNECTION) else Weight.PRIMARY


def diagnose_halted(who: str, output: str) -> Cause | None:
    """The error, if any, that a rank had already met when we ended it."""
    raised = _last_words(who, output)[1]
    cause, weight = diagnose(who, 1, output)
    if raised is None or weight is Weight.COLLATERAL or _role(raised.text) is Role.STOPPED:
        return None
    summary = f"{who} raised {_shortened(raised.text)}"
    return Cause(Kind.EXIT, summary, reason=cause.reason, remedy=cause.remedy, detail=cause.detail)


def diagnose_silent(who: str, output: str) -> Cause | None:
    """The error, if any, after which a rank has printed next to nothing and has not ended."""
    lines, raised = _last_words(who, output)
    cause = diagnose_halted(who, output) if raised and len(lines) - raised.end <= _LINES_AFTER else None
    return cause and replace(cause, summary=f"{cause.summary}, and then hung")


def _lines(output: str) -> list[str]:
    """Without torch's C++ stacks and NCCL's running commentary, which would push the error out of view."""
    lines = tracebacks.without_prefixes([printable(line)[:_LONGEST_LINE] for line in output.splitlines()])
    return crashes.split([line for line in lines if line.strip() and not _CHATTER.search(line)])[0]


def _last_words(who: str, output: str, *, aborted: bool = False) -> tuple[list[str], Raised | None]:
    """The lines that matter, and the error among them that ended the process."""
    whole = _lines(output)
    lines, is_nested = tracebacks.without_echoes(whole)
    error = tracebacks.fatal(lines, _role, who, of_several=is_nested, aborted=aborted)
    if is_nested and not error and not _usage_error(lines) and not recognise(lines[-LAST_FEW:])[0]:
        return whole, tracebacks.fatal(whole, _role, who, of_several=True)  # only the launcher knows, as after a kill
    return lines, error


def _around(raised: Raised, lines: list[str]) -> list[str]:
    """Where a library may have warned of the error. What follows a timeout comes from the teardown."""
    before = _without_source(lines[: raised.end])[-_LINES_BEFORE:]
    return before if recognise([raised.text])[0] == COLLECTIVE_TIMEOUT else before + lines[raised.end + 1 :]


def _without_source(lines: list[str]) -> list[str]:
    """Leaves out the program's source, as tracebacks quote it."""
    return [line for line in lines if not line.startswith(("    ", "  File "))]


def _role(error: str) -> Role:
    reason = recognise([error])[0]
    if _OF_BEING_STOPPED.search(error):
        return Role.STOPPED
    if reason in OF_A_VICTIM:
        return Role.VICTIM
    if reason is None:
        return Role.UNRECOGNISED
    return Role.VAGUE if REASONS[reason].origin is Origin.UNKNOWN else Role.FAULT


def _shortened(error: str) -> str:
    """NCCL's own words come last, so a long error loses its middle."""
    error, end = error.strip(), _LONGEST_SUMMARY // 2
    return error if len(error) <= _LONGEST_SUMMARY + end else f"{error[:_LONGEST_SUMMARY]} ... {error[-end:]}"


def _usage_error(lines: list[str]) -> str:
    has_usage = any(line.lower().startswith("usage:") for line in lines)
    complaints = (
        line for line in lines[-LAST_FEW:] if _BAD_OPTION.match(line) or (has_usage and _COMPLAINT.match(line))
    )
    return next(complaints, "")


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it booted."""
    with contextlib.suppress(OSError), open("/proc/vmstat", "rb") as file:
        return next((int(line.split()[1]) for line in file if line.startswith(b"oom_kill ")), 0)
    return 0
