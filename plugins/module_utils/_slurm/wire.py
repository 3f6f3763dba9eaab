"""What the batch script and the nodes' agents tell each other, over srun's standard input and output.

So a Slurm job needs no port but its rendezvous, and no node polls the shared filesystem.
"""

from __future__ import annotations

import json
import queue
import re
from dataclasses import dataclass
from typing import IO, Dict, Iterator, Optional

from .._job.addressing import Candidate
from .._job.codec import decode, encode
from .._job.model import Cause, Launch
from .._keeper.loop import Loop
from .._keeper.protocol import Order, Report
from .._node.processes import uptime

PULSE = 1.0

# srun keeps the lines of different tasks apart only up to 1,024 bytes.
_PIECE = 900
_FRAME = re.compile(rb"@muster ([0-9]+) ([+.]) (.*)\n")
_LONGEST_TICK = 3.0


@dataclass(frozen=True)
class Hello:
    node: Candidate
    procs: int = 1
    port: int = 0
    problem: Optional[Cause] = None
    versions: Optional[Dict[str, str]] = None
    """From the first node alone."""


@dataclass(frozen=True)
class Up:
    hello: Optional[Hello] = None
    report: Optional[Report] = None
    clock: float = 0
    progress: int = 0
    signal: int = 0
    """One that reached the agent, and perhaps not the batch script."""


@dataclass(frozen=True)
class Halt:
    signal: int
    grace: float


@dataclass(frozen=True)
class Down:
    order: Order
    launch: Optional[Launch] = None
    """In the first message alone."""
    halt: Optional[Halt] = None


def pack_up(task: int, message: Up) -> bytes:
    text = json.dumps(encode(message)).encode()
    return b"".join(
        b"@muster %d %s %s\n" % (task, b"+" if start + _PIECE < len(text) else b".", text[start : start + _PIECE])
        for start in range(0, len(text), _PIECE)
    )


def pack_down(message: Down) -> bytes:
    return json.dumps(encode(message)).encode() + b"\n"


def unpack_down(line: bytes) -> Down:
    return decode(Down, json.loads(line))


class Unpacker:
    def __init__(self) -> None:
        self._begun: dict[int, bytes] = {}

    def feed(self, line: bytes) -> tuple[int, Up] | str:
        """A task's message, or else the text of a line that is srun's own. Nothing while a message is incomplete."""
        frame = _FRAME.search(line)
        if frame is None:
            return line.decode(errors="replace")
        task = int(frame.group(1))
        text = self._begun.pop(task, b"") + frame.group(3)
        if frame.group(2) == b"+":
            self._begun[task] = text
            return ""
        try:
            return task, decode(Up, json.loads(text))
        except ValueError:
            return line.decode(errors="replace")


class Inbox:
    """The lines of a pipe, read in a thread."""

    def __init__(self, loop: Loop, pipe: IO[bytes]) -> None:
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

        def read() -> None:
            for line in pipe:
                if line.endswith(b"\n"):
                    self._lines.put(line)
                    loop.wake()

        self._ended = loop.aside(read)

    def lines(self) -> Iterator[bytes]:
        while not self._lines.empty():
            yield self._lines.get()

    @property
    def closed(self) -> bool:
        return self._ended.is_set() and self._lines.empty()


class AwakeClock:
    """Stands still while Slurm has the job suspended, so that no silence or stall is found on resuming."""

    def __init__(self) -> None:
        self._last, self._now = uptime(), 0.0

    def now(self) -> float:
        earlier, self._last = self._last, uptime()
        self._now += min(self._last - earlier, _LONGEST_TICK)
        return self._now
