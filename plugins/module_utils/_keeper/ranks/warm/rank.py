"""The steps that turn a fork of the warm process into what a cold rank is after the same imports."""

from __future__ import annotations

import contextlib
import os
import signal
import sys

from ...health.in_rank import _muster_changes, _muster_store
from ...health.in_rank._muster_probe import Probe
from . import appearance, binding
from .appearance import raw
from .imports import Imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class WarmRank:
    def __init__(self, request: Any, order: Any, imports: Imports) -> None:
        """`request` is what the warm process was started with, and `order` is this rank's."""
        self._request, self._imports = request, imports
        self._binder, self._argv = order["argv"][: request["binder_words"]], order["argv"][request["binder_words"] :]
        self._environ: dict[str, str] = order["environ"]

    def start(self, printed: bytes) -> None:
        """`printed` is the output of the imports."""
        if self._binder:
            self._bind()
        appearance.show(self._argv, self._environ)
        self._set_environment()
        self._set_arguments()
        self._imports.seeds.renew()
        # A folder of the search path may have been made since.
        for folder in [folder for folder, finder in sys.path_importer_cache.items() if finder is None]:
            del sys.path_importer_cache[folder]
        while printed:
            printed = printed[os.write(2, printed) :]
        if self._request["probe"]:
            with contextlib.suppress(Exception):  # the program must not notice
                Probe(self._request["probe"]).start()
            if "_MUSTER_AGENT_PORTS" in self._environ:
                _muster_changes.install(_muster_store)
        if self._imports.has_moved_program_folder:
            _drop_next_path_entry()

    def _bind(self) -> None:
        cpus = os.sched_getaffinity(0)
        self._environ = binding.bind([*map(raw, self._binder)], self._raw_environ())
        conflict = self._imports.conflict_with(self._environ)
        if os.sched_getaffinity(0) != cpus and not self._threads_are_fixed():
            conflict = "the imports sized their thread pools for other cores. Set OMP_NUM_THREADS, and no OMP_PROC_BIND"
        if conflict:
            self._start_cold(f"after the binder, {conflict}")

    def _threads_are_fixed(self) -> bool:
        threads = self._environ.get("OMP_NUM_THREADS", "")
        are_placed = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"} & {*self._environ}
        return threads.isdecimal() and int(threads) <= len(os.sched_getaffinity(0)) and not are_placed

    def _start_cold(self, why: str) -> NoReturn:
        os.write(2, raw(f"[preload] this rank starts cold: {why}\n"))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.chdir(raw(self._request["order"]["workdir"]))
        os.execve(raw(self._argv[0]), [*map(raw, self._argv)], self._raw_environ())

    def _raw_environ(self) -> dict[bytes, bytes]:
        return {raw(name): raw(value) for name, value in self._environ.items()}

    def _set_environment(self) -> None:
        """The differences alone, so that what the imports have set stays."""
        first = self._request["order"]["environ"]
        for name in {*first} - {*self._environ}:
            os.environb.pop(raw(name), None)
        for name, value in self._environ.items():
            if first.get(name) != value:
                os.environb[raw(name)] = raw(value)

    def _set_arguments(self) -> None:
        if self._argv != self._request["order"]["argv"][len(self._binder) :]:
            words = [os.fsdecode(raw(word)) for word in self._argv]
            sys.argv[1:] = words[self._request["head_words"] :]
            getattr(sys, "orig_argv", [])[:] = words


def _drop_next_path_entry() -> None:
    """Python is about to put the program's folder first, but an import has already placed it behind its own entry."""
    length = len(sys.path)

    def drop(*_event: object) -> None:
        if len(sys.path) > length:
            del sys.path[0]
            sys.setprofile(None)

    if not getattr(sys.flags, "safe_path", False):
        sys.setprofile(drop)
