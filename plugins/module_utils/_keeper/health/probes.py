"""The keeper's end of the probes in an attempt's ranks."""

from __future__ import annotations

import ast
import contextlib
import os
import socket
import struct
import threading
from typing import Any, Sequence

from ..._job.folder import STACKS, JobFolder
from ..._job.health import Stack
from ..._job.masking import mask
from ..._job.plan import NodePlan
from ..._job.settings import Settings
from ..._job.terminal import printable
from ..._node import processes
from ..loop import Loop, Poll
from ..protocol import Sighting
from .files import keep
from .traces import Trace

_TELL_SECONDS = 2.0
_KEEP_SECONDS = 4.0


def is_wanted(settings: Settings, folder: JobFolder) -> bool:
    return bool(settings.value("job_watch_ranks")) and settings.is_gang and ":" not in folder.probe


def with_probe(environ: dict[str, str], settings: Settings, folder: JobFolder) -> dict[str, str]:
    """The probe takes its entry out again."""
    given = environ.get("PYTHONPATH")
    path = f"{folder.probe}:{given}" if given else f"{folder.probe}/."
    return {**environ, "PYTHONPATH": path} if is_wanted(settings, folder) else environ


class Probes:
    def __init__(self, loop: Loop, plan: NodePlan, folder: JobFolder, secrets: Sequence[str]) -> None:
        self._loop, self._plan, self._folder, self._secrets = loop, plan, folder, secrets
        self._binding = loop.aside(self._bind) if is_wanted(plan.settings, folder) else None
        self._sock: socket.socket | None = None
        self._lock = threading.Lock()
        self._traces: dict[int, Trace] = {}
        """By pid. A rank's script may run several Pythons."""
        self._looking: Poll[tuple[Sighting, ...]] = Poll(loop, self._look, (), _TELL_SECONDS)
        self._keeping = Poll(loop, self._keep_stacks, None, _KEEP_SECONDS)
        self._kept: list[Stack] = []

    def sightings(self) -> tuple[Sighting, ...]:
        if self._binding and self._binding.is_set():
            binding, self._binding = self._binding, None
            with contextlib.suppress(OSError):
                self._sock = sock = binding.result()
                self._loop.watch(sock, lambda: self._read(sock))
        if not (self._sock and self._traces):
            return ()
        self._keeping.latest()
        return self._looking.latest()

    def stacks(self) -> list[Stack]:
        with self._lock:
            chosen = sorted(self._chosen().items())
        host = self._plan.site.host
        return [Stack(host, rank, tuple(each.last["stack"].splitlines())) for rank, (_pid, each) in chosen]

    def close(self) -> None:
        self._binding = None
        if self._sock:
            self._loop.close(self._sock)
            self._sock = None

    def _bind(self) -> socket.socket:
        # If the user of a container made this folder, the job's owner could not remove what is in it.
        os.makedirs(f"{self._folder.probe}/__pycache__", exist_ok=True)
        sock = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._folder.bind(sock, self._folder.probe_socket)
        return sock

    def _read(self, sock: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError, SyntaxError), self._lock:
            data, extras, _flags, _address = sock.recvmsg(1 << 18, socket.CMSG_SPACE(12))
            pid, message, now = struct.unpack("3i", extras[0][2])[0], ast.literal_eval(data.decode()), self._loop.now()
            message.update({key: self._fit_to_show(message[key]) for key in ("stack", "where", "work") if message[key]})
            self._traces.setdefault(pid, Trace(message, now)).add(message, now)

    def _fit_to_show(self, text: str) -> str:
        return printable(mask(text, self._secrets)).replace(f"({self._plan.workdir}/", "(")

    def _chosen(self) -> dict[int, tuple[int, Trace]]:
        """For each rank, the Python that trains, or else the newest."""

        def merit(item: tuple[int, Trace]) -> tuple[Any, ...]:
            return not item[1].has_ended, bool(item[1].last["groups"])

        chosen = {trace.last["rank"]: (pid, trace) for pid, trace in sorted(self._traces.items(), key=merit)}
        wanted, now = {pid for pid, _trace in chosen.values()}, self._loop.now()
        self._traces = {pid: each for pid, each in self._traces.items() if pid in wanted or now - each.heard < 60}
        return chosen

    def _look(self) -> tuple[Sighting, ...]:
        with self._lock:
            chosen = sorted(self._chosen().items())
        found = []
        for _rank, (pid, trace) in chosen:
            # A process in a pid namespace that we cannot see has pid 0.
            process, waits_in = processes.read(pid), processes.waits_in(pid)
            with self._lock:
                trace.has_ended |= bool(pid) and process is None
                found.append(trace.sighting(self._loop.now(), process.state if process else "S", waits_in))
        return tuple(found)

    def _keep_stacks(self) -> None:
        stacks = self.stacks()
        if stacks != self._kept and keep(f"{self._folder.log_dir(self._plan.attempt)}/{STACKS}", stacks):
            self._kept = stacks
