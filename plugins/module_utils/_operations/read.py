"""Sending files to the controller."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Dict, Optional, Tuple
from urllib.parse import unquote_to_bytes

from .._node import frames
from .base import Operation

_FRAME_BYTES = 1 << 20
_MOST_AS_TEXT = 8 << 20
"""A connection that cannot stream holds all of a command's output in memory."""


@dataclass(frozen=True)
class Part:
    """The rest of a file."""

    quoted: str
    """Its path as in a URL, since a request can hold only UTF-8."""
    start: int = 0
    size: Optional[int] = None
    """Of the whole file. By default, what it has when it is opened."""
    modified_ns: Optional[int] = None
    """With it, the file must not change. Without, it may grow."""


@dataclass(frozen=True)
class Sent:
    failures: Dict[str, str] = field(default_factory=dict)
    """Why, by the number of the part."""
    sizes: Dict[str, int] = field(default_factory=dict)
    """Of the file that did not fit."""


@dataclass(frozen=True)
class ReadFiles(Operation[Sent]):
    """Each frame has the number of its part. An empty one says that the file is whole."""

    parts: Tuple[Part, ...]
    as_text: bool

    def perform(self) -> Sent:
        sent, room = Sent(), _MOST_AS_TEXT if self.as_text else float("inf")
        for number, part in enumerate(self.parts):
            try:
                with open(unquote_to_bytes(part.quoted), "rb", buffering=0) as file:
                    size = os.fstat(file.fileno()).st_size if part.size is None else part.size
                    done = file.seek(part.start)
                    while room > 0:
                        data = file.read(min(size - done, _FRAME_BYTES))
                        if (done < size and not data) or _has_changed(part, file.fileno()):
                            sent.failures[str(number)] = "it changed while it was fetched"
                            break
                        frames.send(frames.Frame(number, data), as_text=self.as_text)
                        if not data:
                            break
                        done, room = done + len(data), room - len(data)
                    else:
                        return Sent(sent.failures, {str(number): size})
            except BrokenPipeError:
                raise
            except OSError as error:
                sent.failures[str(number)] = error.strerror or str(error)
        return sent


def _has_changed(part: Part, descriptor: int) -> bool:
    now = os.fstat(descriptor)
    return part.modified_ns is not None and (now.st_size, now.st_mtime_ns) != (part.size, part.modified_ns)
