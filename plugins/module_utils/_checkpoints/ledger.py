"""What a node must not take for its ranks' next save: the files that an attempt began with, and foreign ones."""

from __future__ import annotations

import contextlib
import hashlib
import json
from dataclasses import dataclass
from typing import Collection, Dict

from .._job.codec import decode, encode
from .._job.folder import write_durably
from .model import File, Found
from .vault import Vault, has

_MOST_DISOWNED = 256


@dataclass(frozen=True)
class Laid:
    file: File
    writer: str
    is_copy: bool
    """We have brought it from another node's disk."""
    is_rewritten: bool
    version: str


@dataclass(frozen=True)
class _Entries:
    files: Dict[str, Laid]
    disowned: Dict[str, str]


class Ledger:
    def __init__(self, vault: Vault) -> None:
        self._vault, self._saved = vault, _Entries({}, {})
        with contextlib.suppress(OSError, ValueError), open(vault.ledger, "rb") as file:
            self._saved = decode(_Entries, json.load(file))
        self.laid, self.disowned = dict(self._saved.files), dict(self._saved.disowned)
        self._released: set[str] = set()

    def has_laid(self, name: str, file: File) -> bool:
        return name in self.laid and self.laid[name].file.stamp == file.stamp

    def is_copy(self, name: str) -> bool:
        laid = self.laid.get(name)
        return bool(laid and laid.is_copy and has(f"{self._vault.root}/{name}", laid.file))

    def hides(self, found: Found) -> bool:
        """Whether it is disowned, or only what was added to a numbered checkpoint that we have laid."""
        if found.key in self.disowned and self.disowned[found.key] == _fingerprint(found):
            return True
        inside = (laid for name, laid in self.laid.items() if name.startswith(f"{found.key}/"))
        is_laid = any(not (laid.is_rewritten or laid.version in self._released) for laid in inside)
        return is_laid and self.laid.keys().isdisjoint(found.files)

    def disown(self, found: Found) -> None:
        self.disowned = dict([*self.disowned.items(), (found.key, _fingerprint(found))][-_MOST_DISOWNED:])

    def release(self, versions: Collection[str]) -> None:
        """Let the node's own files of these versions be found again."""
        self._released.update(versions)
        self.laid = {name: it for name, it in self.laid.items() if it.is_copy or it.version not in versions}

    def save(self) -> None:
        """If the disk takes nothing, the entries last for as long as this launch."""
        entries = _Entries(dict(self.laid), dict(self.disowned))
        if entries != self._saved:
            with contextlib.suppress(OSError):
                self._vault.open()
                write_durably(self._vault.ledger, json.dumps(encode(entries)).encode())
                self._saved = entries


def _fingerprint(found: Found) -> str:
    return hashlib.sha256(ascii(sorted(found.stamps)).encode()).hexdigest()[:16]
