"""One process's output goes verbatim to its own file, and line by line, with a prefix, to the node's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence, Tuple

from ..._job.masking import Masker
from .logfile import LogFile

LONGEST_LINE = 64 << 10
_TAIL = 64 << 10

Carry = Tuple[bytes, bytes]
"""What is read and not yet in both logs: an ending that may begin a secret, and the line that has not ended."""
NO_CARRY: Carry = (b"", b"")


@dataclass(frozen=True)
class Destination:
    label: str
    own_log: str
    """Empty for a launcher, which has no file of its own."""
    node_log: str


class Stream:
    def __init__(
        self, destination: Destination, node_log: LogFile, secrets: Sequence[str], carry: Carry = NO_CARRY
    ) -> None:
        self.file = LogFile(destination.own_log) if destination.own_log else None
        self._node_log = node_log
        self._prefix = f"[{destination.label}] ".encode()
        self._masker = Masker(secrets)
        self._masker.held, self._unfinished = carry
        self._recent = b""

    @property
    def carry(self) -> Carry:
        return self._masker.held, self._unfinished

    @property
    def tail(self) -> str:
        return self._recent.decode(errors="replace")

    def write(self, raw: bytes, ended: bool) -> bytes:
        """Returns the lines that this has added to, whole."""
        data = self._masker.feed(raw) + (self._masker.finish() if ended else b"")
        if self.file:
            self.file.write(data)
        if not data and not ended:
            return b""
        self._recent = (self._recent + data)[-_TAIL:]
        text = (self._unfinished + data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        cut = text.rfind(b"\n") + 1
        if (ended and cut < len(text)) or len(text) - cut > LONGEST_LINE:
            text, cut = text + b"\n", len(text) + 1
        self._unfinished = text[cut:]
        if cut:
            self._node_log.write(self._prefix + text[: cut - 1].replace(b"\n", b"\n" + self._prefix) + b"\n")
        return text if data else b""
