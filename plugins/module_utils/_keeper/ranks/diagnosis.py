"""Why a process ended, from its exit status and the end of its output."""

from __future__ import annotations

import contextlib
import re
import signal

from ..._job.model import Cause, Kind
from ..._job.terminal import printable
from ..protocol import Weight

_TRACEBACK = "Traceback (most recent call last):"
_TORCH_PREFIX = re.compile(r"^\[rank\d+\]: ?")
_NATIVE_FRAME = re.compile(r"frame #\d+: |Exception raised from ")
_UNCAUGHT = "  what():"
"""How C++ reports an exception that aborts the process, as one in NCCL's watchdog thread does."""
_DETAIL_LINES = 40
_LONGEST_SUMMARY = 300

_KNOWN = (
    ("cuda_oom", r"CUDA out of memory|CUDA error: out of memory|OutOfMemoryError|CUBLAS_STATUS_ALLOC_FAILED"),
    ("disk_full", r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing"),
    (
        "collective_timeout",
        (
            r"Watchdog caught collective operation timeout|Timed out waiting \d+ms for|wait timeout after \d+ms"
            r"|Timed out after \d+ seconds waiting for clients|client socket has timed out"
        ),
    ),
    (
        "peer",
        (
            r"(?i)(gloo|nccl|c10d|TCPStore|DistNetworkError|DistStoreError).*"
            r"(closed by (remote )?peer|reset by peer|broken pipe|connection refused|failed to recv|socket closed"
            r"|remote process exited)|RendezvousConnectionError|ncclRemoteError"
        ),
    ),
)
_REMEDIES = {
    "cuda_oom": "Lower the batch size, shard the model further, or free the GPU.",
    "disk_full": "Free space on that node, or move job_output_dir.",
    "collective_timeout": "Another rank hung or the network failed. Set job_stall_timeout to see where ranks wait.",
    "peer": "It lost a peer. Look at the other ranks' logs and at the network.",
    "oom_killer": "The node ran out of memory. Use fewer loader workers or a smaller batch.",
    "exception": "Fix the program and launch again.",
}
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
    lines = _lines(output)
    start, error = _last_exception(lines)
    # A process that was killed from outside had no last words: what it printed earlier is not why it ended.
    spoke = code >= 0 or code == -signal.SIGABRT
    reason, words = _recognise([error] if error else lines[-15:]) if spoke else (None, "")
    if spoke and error:
        reason, words = reason or "exception", error
    elif code > 0 and not reason and lines:
        words = lines[-1]
    if oom_killed and code in (-signal.SIGKILL, 128 + signal.SIGKILL):
        reason, words = "oom_killer", "the kernel's OOM killer ended it"
    fallback = "See its log." if spoke else "See its log, and the kernel's (dmesg) on that node."
    cause = Cause(
        Kind.EXIT if code >= 0 else Kind.SIGNAL,
        f"{who} {describe_exit(code)}" + (f": {words.strip()[:_LONGEST_SUMMARY]}" if words else ""),
        reason=reason,
        exit_code=code,
        remedy=_REMEDIES.get(reason or "", fallback),
        detail="\n".join(lines[start if spoke and error else -10 :][-_DETAIL_LINES:]),
    )
    return cause, Weight.COLLATERAL if reason in ("peer", "collective_timeout") else Weight.PRIMARY


def diagnose_halted(who: str, output: str) -> Cause | None:
    """The error, if any, that a rank had already met when we ended it."""
    cause, weight = diagnose(who, 1, output)
    error = _last_exception(_lines(output))[1]
    if not error or weight is Weight.COLLATERAL or _OF_BEING_STOPPED.search(error):
        return None
    summary = f"{who} raised {error[:_LONGEST_SUMMARY]}"
    return Cause(Kind.EXIT, summary, reason=cause.reason, remedy=cause.remedy, detail=cause.detail)


def _lines(output: str) -> list[str]:
    """Without torch's C++ stacks, which would push the error out of view."""
    lines = (_TORCH_PREFIX.sub("", printable(line))[:1000] for line in output.splitlines())
    return [line for line in lines if line.strip() and not _NATIVE_FRAME.match(line)]


def _last_exception(lines: list[str]) -> tuple[int, str]:
    """Where the last exception's report starts, and its text. One that much output follows was handled."""
    starts = [number for number, line in enumerate(lines) if line.rstrip().endswith(_TRACEBACK)]
    for number in range(starts[-1] + 1, len(lines)) if starts else ():
        if lines[number][:1].strip():
            if len(lines) - number <= _DETAIL_LINES:
                return starts[-1], _with_nccl_detail(lines[number:])
            break
    for number in range(max(len(lines) - _DETAIL_LINES, 0), len(lines)):
        if lines[number].startswith(_UNCAUGHT):
            return number, _with_nccl_detail(lines[number:])[len(_UNCAUGHT) :].strip()
    return 0, ""


def _with_nccl_detail(lines: list[str]) -> str:
    """The first line of an NCCL error has only its class. What went wrong comes a few lines later."""
    following = [after for line, after in zip(lines[:4], lines[1:]) if line == "Last error:"]
    return f"{lines[0]} ({following[0]})" if following else lines[0]


def _recognise(lines: list[str]) -> tuple[str | None, str]:
    for reason, pattern in _KNOWN:
        for line in lines:
            if re.search(pattern, line):
                return reason, line
    return None, ""


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it booted."""
    with contextlib.suppress(OSError), open("/proc/vmstat", "rb") as file:
        return next((int(line.split()[1]) for line in file if line.startswith(b"oom_kill ")), 0)
    return 0
