"""Gives the job's other nodes the files of the noted versions, and no others."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Iterable

from .._node import network
from . import copying
from .model import Version
from .vault import Vault

if TYPE_CHECKING:
    from .._node.transfer import FileServer


class Server:
    def __init__(self, key: str) -> None:
        self._key = key
        self._stock: dict[str, tuple[Vault, Version]] = {}
        self._server: FileServer | None = None

    def offer(self, stock: Iterable[tuple[Vault, Version]], address: str) -> int:
        """Returns the port, or 0 if there is none to be had."""
        from .._node.transfer import FileServer  # noqa: PLC0415 - only a job that has checkpoints pays for it

        self._stock = {version.id: (vault, version) for vault, version in stock}
        if self._server and self._server.address != address:
            self.close()
        with contextlib.suppress(OSError):
            self._server = self._server or FileServer(network.listen(address, 0), self._key, self._path, self._hash)
        return self._server.port if self._server else 0

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def _asked_for(self, request: str) -> tuple[Vault, Version, int, str] | None:
        with contextlib.suppress(KeyError, IndexError, ValueError):
            version_id, part, name = request.split("/", 2)
            vault, version = self._stock[version_id]
            return None if version.parts[int(part)].files[name].link else (vault, version, int(part), name)
        return None

    def _path(self, request: str) -> str | None:
        asked = self._asked_for(request)
        return asked and asked[0].locate(*asked[1:])

    def _hash(self, request: str) -> str:
        asked = self._asked_for(request)
        return copying.arrival_hash(*asked) if asked else ""
