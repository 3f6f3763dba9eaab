"""Which environment variables the imports read. A value that a module has taken in cannot be changed in a fork."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Collection, Iterator


class _Traced(str):
    """A value that changes from rank to rank or from attempt to attempt."""


class EnvironmentReads:
    """A loop over all variables is no read, unless it keeps a value: torch has one that only looks for its own."""

    def __init__(self, varying: Collection[str], on_varying: Callable[[str, str], None]) -> None:
        """`on_varying` gets the variable that differs between the ranks, and the file that reads it."""
        self._varying, self._on_varying = varying, on_varying
        self._listed: dict[int, object] = {}
        self._traced: list[weakref.ref[_Traced]] = []
        self.readers: dict[str, str] = {}
        """For each variable, the import that read it first."""

    @contextlib.contextmanager
    def watching(self, current_import: Callable[[], str]) -> Iterator[None]:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        def listing(environ: Any) -> Iterator[Any]:
            for key in iterate(environ):
                self._listed[id(key)] = key
                yield key

        def reading(environ: Any, key: Any) -> Any:
            name = os.fsdecode(key) if isinstance(key, bytes) else key
            if id(key) in self._listed:
                return self._trace(name, get(environ, key))
            self.readers.setdefault(name, current_import())
            if name in self._varying:
                self._on_varying(name, _reading_file())
            return get(environ, key)

        kind.__getitem__, kind.__iter__ = reading, listing
        try:
            yield
        finally:
            kind.__getitem__, kind.__iter__ = get, iterate
            self._listed.clear()

    def has_been_copied(self) -> bool:
        if any(value() is not None for value in self._traced):
            gc.collect()
        return any(value() is not None for value in self._traced)

    def _trace(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and (name in self._varying or name == "MUSTER_ATTEMPT"):
            value = _Traced(value)
            self._traced.append(weakref.ref(value))
        return value


def _reading_file() -> str:
    frame = sys._getframe(2)  # pylint: disable=protected-access
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
        frame = frame.f_back
    return frame.f_code.co_filename
