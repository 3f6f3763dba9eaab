"""The link's framing. Each side opens with a nonce; every later line is signed over both, its sender and its number."""

from __future__ import annotations

import binascii
import hmac
import json
import os
import zlib
from typing import Any

from .._job.codec import FormatError

_NONCE_SIZE = 32
_MAX_FIRST_LINE = 1024
_MOST_PLAIN_BYTES = 16 << 10
"""A longer message is compressed. It then fits a busy peer's buffer, and the sender's kernel does not give up on it."""
MAX_LINE = 64 << 20
"""For a peer that has proved the key. The answer to a launch holds every node's record."""


class Channel:
    def __init__(self, key: str, *, is_master: bool) -> None:
        self._key = key.encode()
        self._role, self._peer_role = (b"master", b"worker") if is_master else (b"worker", b"master")
        self._nonce = os.urandom(_NONCE_SIZE // 2).hex().encode()
        self._peer_nonce = b""
        self._buffer = b""
        self._sent = self._received = 0

    @property
    def opening(self) -> bytes:
        return self._nonce + b"\n"

    @property
    def is_open(self) -> bool:
        return bool(self._peer_nonce)

    def frame(self, message: dict[str, Any]) -> bytes:
        body = json.dumps(message).encode()
        if len(body) > _MOST_PLAIN_BYTES:
            body = binascii.b2a_base64(zlib.compress(body, 1), newline=False)
        self._sent += 1
        return self._sign(self._role, self._nonce + self._peer_nonce, self._sent, body) + b" " + body + b"\n"

    def feed(self, data: bytes) -> list[dict[str, Any]]:
        """The messages that this data completes. Raises FormatError for anything that a peer would not send."""
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        messages = []
        for line in lines:
            if self.is_open:
                messages.append(self._verified(line))
            elif len(line) == _NONCE_SIZE:
                self._peer_nonce = line
            else:
                raise FormatError("not a keeper")
        # Only the master hears from strangers, and its own first line may hold a roster.
        if len(self._buffer) > (MAX_LINE if self._received or self._role == b"worker" else _MAX_FIRST_LINE):
            raise FormatError("the line is too long")
        return messages

    def _verified(self, line: bytes) -> dict[str, Any]:
        signature, _space, body = line.partition(b" ")
        expected = self._sign(self._peer_role, self._peer_nonce + self._nonce, self._received + 1, body)
        if not hmac.compare_digest(signature, expected):
            raise FormatError("wrong signature")
        self._received += 1
        message: dict[str, Any] = json.loads(body if body[:1] == b"{" else zlib.decompress(binascii.a2b_base64(body)))
        return message

    def _sign(self, role: bytes, nonces: bytes, number: int, body: bytes) -> bytes:
        return hmac.digest(self._key, b"%s %s %d %s" % (role, nonces, number, body), "sha256").hex().encode()
