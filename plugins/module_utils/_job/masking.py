"""Secrets out of a stream that arrives in arbitrary pieces."""

from __future__ import annotations

import json
import os
import re
from typing import Iterable

MASK = b"********"
SHORTEST = 4
"""Masking a value such as `1` would garble the log, and show by the gaps what the value is."""
_SHORTEST_WORD = 16


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        parts = {part for secret in secrets for part in _parts(secret) if len(part) >= SHORTEST}
        # Also as Python and JSON would print it, since programs dump their environment that way.
        forms = {form for text in parts for form in (text, repr(text)[1:-1], json.dumps(text)[1:-1])}
        self._secrets = sorted((os.fsencode(form) for form in forms), key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self.held = b""

    def feed(self, data: bytes) -> bytes:
        """What can be passed on. An ending that may be the start of a secret is held back."""
        if not self._secrets:
            return data
        data = self.held + data
        cut = min(_open_end(data, secret) for secret in self._secrets)
        for match in self._pattern.finditer(data):
            if match.start() < cut < match.end():
                cut = match.end()
        self.held = data[cut:]
        return self._pattern.sub(MASK, data[:cut])

    def finish(self) -> bytes:
        held, self.held = self.held, b""
        return self._pattern.sub(MASK, held) if held else b""


def _parts(secret: str) -> list[str]:
    """A logger puts a prefix before each line of a value, and pprint also breaks a long line between words."""
    words = [word for word in secret.split() if len(word) >= _SHORTEST_WORD]
    return [secret, secret.strip(), *map(str.strip, secret.splitlines()), *words]


def _open_end(data: bytes, secret: bytes) -> int:
    start = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
    while start >= 0 and not secret.startswith(data[start:]):
        start = data.find(secret[:1], start + 1)
    return len(data) if start < 0 else start


def mask(text: str, secrets: Iterable[str]) -> str:
    masker = Masker(secrets)
    return os.fsdecode(masker.feed(os.fsencode(text)) + masker.finish())
