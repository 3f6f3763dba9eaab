"""The stack that Python's faulthandler prints as a process dies of a signal. Pure."""

from __future__ import annotations

import re
import signal
from typing import Sequence

from ..._job.terminal import printable

_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_HEADING = re.compile(
    r"Fatal Python error: (Segmentation fault|Bus error|Floating.point exception|Illegal instruction|Aborted)$"
)
_FRAME = re.compile(r'  File "(.*)", line (\S+) in (.*)')
_OF_THE_CRASH = ("Stack (most recent call first)", "Current thread")
_OTHER_LINES = ("Thread 0x", "Extension modules: ", "  ...", "  <", "  Garbage-collecting", "  Binary file ")
_LIBRARIES = re.compile(r"\((<|.*/((site|dist)-packages|lib/python3[^/]*)/)")
_DEEPEST = 25


def split(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """The lines less such dumps, and the frames of the thread that crashed last, innermost first."""
    rest: list[str] = []
    frames: list[str] = []
    in_dump = is_culprit = False
    for line in lines:
        heading, frame = _HEADING.search(line), _FRAME.fullmatch(line)
        if heading:  # it may follow a progress bar on its line
            rest += filter(None, [line[: heading.start()]])
            in_dump, is_culprit, frames = True, False, []
        elif in_dump and frame:
            frames += [f"{frame[3]} ({frame[1]}:{frame[2]})"] * is_culprit
        elif in_dump and line.startswith((*_OF_THE_CRASH, *_OTHER_LINES)):
            is_culprit = line.startswith(_OF_THE_CRASH) or (is_culprit and line.startswith(" "))
        else:
            in_dump = False
            rest.append(line)
    return rest, frames


def has_crashed(code: int, output: str) -> bool:
    """Also below a shell script, or below a launcher of the user's that names its worker's signal."""
    return -code in _SIGNALS or code - 128 in _SIGNALS or (code == 1 and "SIGSEGV" in output[-2000:])


def with_stack(summary: str, detail: list[str], output: str, last_seen: Sequence[str]) -> tuple[str, list[str]]:
    """A cause's summary with the innermost line of the user's own code, and its detail with the stack."""
    dumped = split([line for line in printable(output).splitlines() if line])[1]
    frames = dumped or last_seen
    if not frames:
        return summary, detail
    own = next((frame for frame in frames if not _LIBRARIES.search(frame)), frames[0])
    at, heading = ("at", "Python's stack") if dumped else ("last seen at", "The main thread's last known stack")
    return f"{summary}, {at} {own}", [
        *detail,
        f"{heading}, innermost call first:",
        *(f"  {each}" for each in frames[:_DEEPEST]),
    ]
