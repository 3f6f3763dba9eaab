"""A log's text in blocks that can be read in any order, and on several cores."""

from __future__ import annotations

import os
import re
from typing import IO, Callable, NamedTuple

from .._job.model import Refusal

_BLOCK = 64 << 10
_MARGIN = 4096
"""How far a match, with what it looks at, may reach into the next block."""
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_LINE_END, _WORD_END = re.compile(rb"[\r\n]"), re.compile(rb"[\t ]")
_MOST_PROCESSES = 8
_BLOCKS_WORTH_A_PROCESS = 256


class Block(NamedTuple):
    before: bytes
    own: bytes
    after: bytes

    @property
    def has_whole_lines(self) -> bool:
        return self.before[-1:] in b"\r\n" and (self.own[-1:] in b"\r\n" or not self.after)


def text_of(data: bytes) -> str:
    """Without colours, and with each drawing of a bar as a line."""
    text = data.decode(errors="replace").replace("\r", "\n")
    return _COLOUR.sub("", text) if "\x1b" in text else text


class Blocks:
    """The next `size` bytes of a file."""

    def __init__(self, log: IO[bytes], size: int) -> None:
        self._log, self._start, self._size = log, log.tell(), size
        self.count = -(-size // _BLOCK)

    def read(self, number: int) -> Block:
        first = max(number * _BLOCK - _MARGIN, 0)
        self._log.seek(self._start + first)
        data = self._log.read(min((number + 1) * _BLOCK + 2 * _MARGIN, self._size) - first)
        start, end = number and _border(data, number * _BLOCK - first), _border(data, (number + 1) * _BLOCK - first)
        return Block(data[:start], data[start:end], data[end:])

    def share_out(self, count: int, work: Callable[[int], object]) -> None:
        """Calls `work` with each number below `count`. For a large log that is in forks, which yield to the job."""
        processes = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES, self.count // _BLOCKS_WORTH_A_PROCESS)
        if processes < 2:
            for number in range(count):
                work(number)
            return

        def do_share(first: int) -> None:
            os.nice(10)
            with open(f"/proc/self/fd/{self._log.fileno()}", "rb") as self._log:  # with a position of its own
                for number in range(count * first // processes, count * (first + 1) // processes):
                    work(number)

        import multiprocessing  # noqa: PLC0415 - few logs are that large

        forks = [multiprocessing.get_context("fork").Process(target=do_share, args=[at]) for at in range(processes)]
        for fork in forks:
            fork.start()
        for fork in forks:
            fork.join()
        if any(fork.exitcode for fork in forks):
            raise Refusal(f"a process that read {self._log.name} has failed", "Check that node's memory and disk.")


def _border(data: bytes, at: int) -> int:
    """After a line if one ends soon, else after a word."""
    found = _LINE_END.search(data, at, at + _MARGIN) or _WORD_END.search(data, at, at + _MARGIN)
    return found.end() if found else at
