"""Which environment variables the imports read. A value that a module has taken in cannot be changed in a fork."""

from __future__ import annotations

import contextlib
import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Collection, Iterator

# Python, the C library and the thread pools read these as they load, where no read can be seen.
_AT_START = re.compile(r"(PYTHON|LD_|GLIBC_|MALLOC_|LC_|OMP_|GOMP_|KMP_|MKL_|OPENBLAS_|PYTORCH_|TORCH_CPP_)\w*|LANG|TZ")
_SEARCHERS = {"torch": r"TORCH\w*", "tqdm": r"TQDM_\w*", "urllib": r"(?i)\w*_proxy"}
"""Packages that go through all variables only to find these. Any other such loop counts as reading them all."""


class EnvironmentReads:
    def __init__(self, varying: Collection[str], on_varying: Callable[[str, str], None]) -> None:
        """`on_varying` gets the variable that differs between the ranks, and the file that reads it."""
        self._varying, self._on_varying = varying, on_varying
        self._readers: dict[str, str] = {}
        """For each variable, the import that read it first."""
        self._searches: dict[str, str] = {}
        """Likewise for each pattern of variables."""
        self.current = ""
        """The import that is running."""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__
        searched: dict[int, object] = {}

        def listing(environ: Any) -> Iterator[Any]:
            pattern = _SEARCHERS.get(_reader().f_globals.get("__name__", "").partition(".")[0])
            self._searches.setdefault(pattern or ".*", self.current)
            for key in iterate(environ):
                if pattern:
                    searched[id(key)] = key
                yield key

        def reading(environ: Any, key: Any) -> Any:
            if id(key) not in searched:
                self.note(os.fsdecode(key) if isinstance(key, bytes) else key, _reader().f_code.co_filename)
            return get(environ, key)

        kind.__getitem__, kind.__iter__ = reading, listing
        try:
            yield
        finally:
            kind.__getitem__, kind.__iter__ = get, iterate

    def note(self, name: str, file: str) -> None:
        self._readers.setdefault(name, self.current)
        if name in self._varying:
            self._on_varying(name, file)

    def reader_of(self, name: str) -> str:
        """The import that would have done something else with another value, or nothing."""
        searchers = (reader for pattern, reader in self._searches.items() if re.fullmatch(pattern, name))
        return self._readers.get(name) or next(searchers, "")


def counts_only_at_start(name: str) -> bool:
    return bool(_AT_START.fullmatch(name))


def _reader() -> FrameType:
    frame = sys._getframe(2)  # pylint: disable=protected-access
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
        frame = frame.f_back
    return frame
