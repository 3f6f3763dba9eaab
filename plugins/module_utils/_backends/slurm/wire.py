"""What the batch script and the nodes tell each other, over srun's standard input and output.

So a Slurm job needs no port but its rendezvous, and no node polls the shared filesystem.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import re
from dataclasses import dataclass, field
from typing import IO, Dict, Iterator, Optional, Tuple

from ..._job.codec import decode, encode
from ..._job.model import Cause
from ..._job.roster import Hello, Roster
from ..._keeper.loop import Loop
from ..._keeper.protocol import Order, Report
from ..._node.gpus import Gpu
from ..._node.processes import uptime

PULSE = 1.0

# srun keeps the lines of different tasks apart only up to 1,024 bytes.
_PIECE = 900
_FRAME = re.compile(rb"@muster ([0-9]+) ([+.]) (.*)\n")
_LONGEST_TICK = 3.0


@dataclass(frozen=True)
class Introduction:
    hello: Hello
    problem: Optional[Cause] = None
    versions: Dict[str, str] = field(default_factory=dict)
    """From the first node alone."""
    gpus: Tuple[Gpu, ...] = ()


@dataclass(frozen=True)
class Up:
    introduction: Optional[Introduction] = None
    report: Optional[Report] = None
    clock: float = 0
    progress: int = 0
    signal: int = 0
    """One that reached the node, and perhaps not the batch script."""


@dataclass(frozen=True)
class Down:
    order: Order
    roster: Optional[Roster] = None
    """In the first message alone, like `gpus`."""
    gpus: Dict[str, Tuple[Gpu, ...]] = field(default_factory=dict)
    """By host, as they were before the allocation's first attempt. Empty for that attempt."""
    key: str = ""
    """In the first message too. With it, the nodes ask each other for checkpoints."""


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


class Pipes:
    """One end of srun's pipes. Neither reading nor writing blocks."""

    def __init__(self, loop: Loop, pipe: IO[bytes], output: int) -> None:
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._output, self.unsent = output, b""
        os.set_blocking(output, False)

        def read() -> None:
            for line in pipe:
                if line.endswith(b"\n"):
                    self._lines.put(line)
                    loop.wake()

        self._ended = loop.aside(read)

    def send(self, data: bytes = b"") -> None:
        """What the pipe does not take now goes with the next call."""
        self.unsent += data
        with contextlib.suppress(OSError):
            self.unsent = self.unsent[os.write(self._output, self.unsent) :]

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
