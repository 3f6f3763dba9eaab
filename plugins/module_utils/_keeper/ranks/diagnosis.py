"""Why a process ended, from its exit status and the end of its output."""

from __future__ import annotations

import contextlib
import re
import signal
from dataclasses import replace

from ..._job.model import Cause, Kind
from ..._job.reasons import OF_A_VICTIM, REASONS, USAGE
from ..._job.terminal import printable
from ..protocol import Weight
from . import tracebacks
from .messages import recognise, with_earlier
from .tracebacks import Raised

_TORCH_PREFIX = re.compile(r"^\[rank\d+\]: ?")
_NATIVE_FRAME = re.compile(r"frame #\d+: |Exception raised from ")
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


def diagnose(who: str, code: int, output: str, *, oom_killed: bool = False) -> tuple[Cause, Weight]:
    lines, raised = _last_words(output)
    # A process that was killed from outside had no last words: what it printed earlier is not why it ended.
    spoke = code >= 0 or code == -signal.SIGABRT
    said = (
        with_earlier(raised.text, lines[max(raised.start - _LINES_BEFORE, 0) : raised.start]) if raised else lines[-15:]
    )
    reason, words = recognise(said) if spoke else (None, "")
    usage = _usage_error(lines[raised.end :] if raised else lines) if code in (1, 2) else ""
    if usage:
        reason, words, raised = USAGE, usage, None
    elif spoke and raised:
        reason, words = reason or "exception", words or raised.text
    elif code > 0 and not reason and lines:
        words = lines[-1]
    shown = lines[raised.start : raised.end + _LINES_AFTER] if spoke and raised else lines[-10:]
    if oom_killed and code in (-signal.SIGKILL, 128 + signal.SIGKILL):
        reason, words = "oom_killer", "the kernel's OOM killer ended it"
    fallback = "See its log." if spoke else "See its log, and the kernel's (dmesg) on that node."
    cause = Cause(
        Kind.EXIT if code >= 0 else Kind.SIGNAL,
        f"{who} {describe_exit(code)}" + (f": {words.strip()[:_LONGEST_SUMMARY]}" if words else ""),
        reason=reason,
        exit_code=code,
        remedy=REASONS[reason].remedy if reason else fallback,
        detail="\n".join(shown[-_DETAIL_LINES:]),
    )
    return cause, Weight.COLLATERAL if reason in OF_A_VICTIM else Weight.PRIMARY


def diagnose_halted(who: str, output: str) -> Cause | None:
    """The error, if any, that a rank had already met when we ended it."""
    raised = _last_words(output)[1]
    if raised is None or _is_consequence(raised.text):
        return None
    cause, summary = diagnose(who, 1, output)[0], f"{who} raised {raised.text[:_LONGEST_SUMMARY]}"
    return Cause(Kind.EXIT, summary, reason=cause.reason, remedy=cause.remedy, detail=cause.detail)


def diagnose_silent(who: str, output: str) -> Cause | None:
    """The error, if any, after which a rank has printed next to nothing and has not ended."""
    lines, raised = _last_words(output)
    cause = diagnose_halted(who, output) if raised and len(lines) - raised.end <= _LINES_AFTER else None
    return cause and replace(cause, summary=f"{cause.summary}, and then hung")


def _lines(output: str) -> list[str]:
    """Without torch's C++ stacks, which would push the error out of view."""
    lines = (_TORCH_PREFIX.sub("", printable(line))[:1000] for line in output.splitlines())
    return [line for line in lines if line.strip() and not _NATIVE_FRAME.match(line)]


def _last_words(output: str) -> tuple[list[str], Raised | None]:
    """The lines that matter, and the exception among them that ended the process."""
    whole = _lines(output)
    lines, is_nested = tracebacks.without_echoes(whole)
    error = tracebacks.fatal(lines, _is_consequence, of_several=is_nested)
    if is_nested and not error and not _usage_error(lines):  # only the launcher knows, as after a kill
        return whole, tracebacks.fatal(whole, _is_consequence, of_several=True)
    return lines, error


def _is_consequence(error: str) -> bool:
    return recognise([error])[0] in OF_A_VICTIM or bool(_OF_BEING_STOPPED.search(error))


def _usage_error(lines: list[str]) -> str:
    has_usage = any(line.lower().startswith("usage:") for line in lines)
    complaints = (line for line in lines[-15:] if _BAD_OPTION.match(line) or (has_usage and _COMPLAINT.match(line)))
    return next(complaints, "")


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it booted."""
    with contextlib.suppress(OSError), open("/proc/vmstat", "rb") as file:
        return next((int(line.split()[1]) for line in file if line.startswith(b"oom_kill ")), 0)
    return 0
