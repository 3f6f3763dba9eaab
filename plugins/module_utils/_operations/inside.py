"""Going into a job: a conversation with the user's terminal, and a command whose output is gathered."""

from __future__ import annotations

import socket
import threading
from dataclasses import dataclass
from typing import Optional, Tuple

from .._backends.registry import backend_for, view_of
from .._inside import caller
from .._inside.visits import refusals_to
from .._inside.wire import BEGINS, CONVERSATION_FD, Wire, in_background, write_all
from .._job.model import Refusal
from .._job.record import NodeView, Record, require_owner
from .base import Operation, Target, controller_left

KEPT_BYTES = 1 << 20
"""Of each stream on each node."""
_AT_ONCE = 32
_ENTERING_SECONDS = 120


def _look(target: Target, owner: str | None) -> tuple[NodeView, Record]:
    view = view_of(target.folder, target.host, history=False)
    if view.record is None:
        raise Refusal(view.damage or f"there is no job named {target.name}", "See the job's status.")
    require_owner(view.record, owner)
    return view, view.record


@dataclass(frozen=True)
class Converse(Operation[bool]):
    target: Target
    owner: Optional[str]
    node: str
    """The target's host, or under Slurm a node of its allocation."""

    def perform(self) -> bool:
        view, record = _look(self.target, self.owner)
        wire = Wire(CONVERSATION_FD, 1)
        write_all(1, BEGINS)
        with refusals_to(wire):
            backend_for(record, self.target.folder, self.target.host).visit(view, record, self.node, wire)
        return True


@dataclass(frozen=True)
class Ran:
    host: str
    exit_code: Optional[int]
    """None if it is not known whether the command ran."""
    stdout: str = ""
    stderr: str = ""
    problem: str = ""


class _Tail:
    def __init__(self) -> None:
        self._kept, self._size = bytearray(), 0

    def write(self, data: bytes) -> None:
        self._kept += data
        self._size += len(data)
        del self._kept[:-KEPT_BYTES]

    def __str__(self) -> str:
        lost = self._size - len(self._kept)
        return f"[muster] the first {lost} bytes are left out\n" * bool(lost) + self._kept.decode(errors="replace")


@dataclass(frozen=True)
class Exec(Operation[Tuple[Ran, ...]]):
    target: Target
    owner: Optional[str]
    nodes: Tuple[str, ...]
    argv: Tuple[str, ...]
    seconds: float
    has_ended: bool

    @property
    def lasts(self) -> float:
        return (self.seconds + _ENTERING_SECONDS) * -(-len(self.nodes) // _AT_ONCE)

    def perform(self) -> Tuple[Ran, ...]:
        """If the controller leaves, this process ends, and the commands end with their conversations."""
        view, record = _look(self.target, self.owner)
        backend, room = backend_for(record, self.target.folder, self.target.host), threading.Semaphore(_AT_ONCE)
        ran: dict[str, Ran] = {}

        def visit(node: str, sock: socket.socket) -> None:
            wire = Wire(sock.fileno(), sock.fileno())
            with sock, refusals_to(wire):
                backend.visit(view, record, node, wire)
                sock.shutdown(socket.SHUT_RDWR)

        def run(node: str) -> None:
            with room:
                ours, theirs = socket.socketpair()
                in_background(visit, node, theirs)
                ran[node] = self._call(node, Wire(ours.fileno(), ours.fileno()))
                ours.shutdown(socket.SHUT_RDWR)

        for thread in [in_background(run, node) for node in self.nodes]:
            while thread.is_alive() and not controller_left():
                thread.join(0.2)
        return tuple(ran[node] for node in self.nodes if node in ran)

    def _call(self, node: str, wire: Wire) -> Ran:
        stdout, stderr = _Tail(), _Tail()
        try:
            caller.begin(wire, argv=self.argv, seconds=self.seconds, has_ended=self.has_ended)
            ending = caller.relay(wire, bytes, stdout.write, stderr.write)
        except Refusal as refusal:
            return Ran(node, None, str(stdout), str(stderr), str(refusal))
        return Ran(node, ending.code, str(stdout), str(stderr), ending.problem)
