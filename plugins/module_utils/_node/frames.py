"""Bytes that an operation sends ahead of its reply, on the same standard output.

A start-up file may print there too, so each frame has a line before it, with its size, and a line after it.
"""

from __future__ import annotations

import base64
import re
import signal
import sys
import zlib
from typing import IO, Callable, NamedTuple

from .._job.model import Refusal

_HEADER = re.compile(rb"muster-frame ([0-9]+) ([0-9]+) (raw|zlib)(,base64)?\r?\n")
_END = b"muster-end"
_SAMPLE = 4096


class Frame(NamedTuple):
    number: int
    """What the bytes belong to. The operation gives it its meaning."""
    data: bytes


def send(frame: Frame, *, as_text: bool = False) -> None:
    """Text is compressed on the way. Weights are not, since that is slower than most networks and gains little."""
    data, coding = frame.data, b"raw"
    sample = data[len(data) // 2 : len(data) // 2 + _SAMPLE]
    if 2 * len(zlib.compress(sample, 1)) < len(sample):
        data, coding = zlib.compress(data, 1), b"zlib"
    if as_text:
        data, coding = base64.b64encode(data), coding + b",base64"
    seconds_left = signal.alarm(0)  # a slow reader does not count against the operation's deadline
    sys.stdout.buffer.writelines([b"\nmuster-frame %d %d %s\n" % (frame.number, len(data), coding), data, _END, b"\n"])
    sys.stdout.buffer.flush()
    signal.alarm(seconds_left)


def receive(output: IO[bytes], take: Callable[[Frame], object]) -> str:
    """Hands on each whole frame, and returns all other output."""
    rest = bytearray()
    for line in output:
        header = _HEADER.fullmatch(line)
        if not header:
            rest += line if line.strip() else b""
            continue
        data, end = output.read(int(header[2])), output.readline()
        if not end.endswith(b"\n"):  # the connection is lost, which its exit code tells
            break
        if end.rstrip(b"\r\n") != _END:
            remedy = "A start-up file of the shell may have left a program there that prints. Silence it."
            raise Refusal("other output got between the bytes that the node sent", remedy)
        data = base64.b64decode(data) if header[4] else data
        take(Frame(int(header[1]), zlib.decompress(data) if header[3] == b"zlib" else data))
    return rest.decode(errors="replace")
