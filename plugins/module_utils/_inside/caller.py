"""The user's end of a conversation with a node. It runs in the command, and on a node for a merged `exec`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

from .._job.model import Refusal
from .._keeper.ranks.diagnosis import describe_exit
from .wire import STDERR, STDIN, STDOUT, Wire, in_background

Write = Callable[[bytes], object]


@dataclass(frozen=True)
class Ending:
    code: int
    why: str = ""
    """Words that follow "the command", where it did not end by itself."""

    @property
    def problem(self) -> str:
        """Empty if it has succeeded."""
        return f"the command {self.why or describe_exit(self.code)}" if self.code or self.why else ""


def begin(wire: Wire, **request: Any) -> Any:
    """Returns the node's answer when it is ready, and raises Refusal if it is not."""
    wire.send(**request)
    return _next_message(wire)


def relay(wire: Wire, read: Callable[[], bytes], write: Write, write_errors: Write) -> Ending:
    """Be the standard streams of what `begin` has asked for, until that has ended."""
    in_background(wire.feed, STDIN, read)
    drains = [in_background(wire.drain, *pair) for pair in ((STDOUT, write), (STDERR, write_errors))]
    try:
        message = _next_message(wire)
    finally:
        wire.end_streams()
    for drain in drains:
        drain.join()
    return Ending(message["exit"], message["why"])


def _next_message(wire: Wire) -> Any:
    message = wire.receive()
    if message is None:
        said = f" ({wire.last_words})" if wire.last_words else ""
        raise Refusal(f"the connection to the job was lost{said}", "See the job's status.")
    if "refused" in message:
        raise Refusal(*message["refused"])
    return message
