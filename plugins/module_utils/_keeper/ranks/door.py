"""The socket on which an attempt lets its user in, and on which its ranks say that they wait at a breakpoint.

The keeper carries none of the traffic. It passes a visitor's connection on to a paused rank, or to a shim, which starts
a guest on it. A shim is already in the job's container, Slurm step and limits, whatever has started it.
"""

from __future__ import annotations

import array
import ast
import contextlib
import json
import math
import re
import socket
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Mapping, Sequence

from ..._job.folder import JobFolder
from ..._job.health import Suspect
from ..._job.masking import mask
from ..._job.model import Cause, Kind, Refusal
from ..._job.plan import NodePlan
from ..._job.terminal import printable
from ..loop import Loop
from .rank import Rank

# With these, a script that the user starts would take a rank's place in the job's rendezvous.
_OF_A_RANK = re.compile(
    r"(LOCAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE)|ROLE_NAME|MASTER_PORT|_MUSTER_AGENT_PORTS|TORCHELASTIC_\w+"
    r"|SLURM_(PROCID|LOCALID|NTASKS|NPROCS)|PMIX?_\w+"
)
_OF_A_LAUNCHER = ("OMPI_", "PRTE_")
_SIGNAL_SECONDS = 3
"""A paused rank runs on this long after it was told to end. By then it has the signal, and may save a checkpoint."""


def without_rank(environ: Mapping[str, str], plan: NodePlan) -> dict[str, str]:
    """A rank's variables, less those that make it one."""
    own = plan.environ
    kept = {
        name: value
        for name, value in environ.items()
        if not (_OF_A_RANK.fullmatch(name) or (name.startswith(_OF_A_LAUNCHER) and name not in own))
    }
    path = [entry for entry in kept.pop("PYTHONPATH", "").split(":") if "/muster_node/" not in entry]
    return {**kept, "PYTHONPATH": ":".join(path)} if any(path) else kept


@dataclass(frozen=True)
class _Pause:
    rank: int
    where: str
    since: float
    """When it began, or the debugger last got a command."""


class Door:
    def __init__(
        self,
        loop: Loop,
        plan: NodePlan,
        folder: JobFolder,
        masks: Sequence[str],
        started: Callable[[], tuple[Rank, Mapping[str, Any]] | None],
    ) -> None:
        """`started` gives a rank whose shim is there, and the message that it was started with."""
        self._loop, self._plan, self._folder, self._masks, self._started = loop, plan, folder, masks, started
        self._binding = loop.aside(self._bind)
        self._listener: socket.socket | None = None
        self._unread: dict[socket.socket, bytes] = {}
        self._pauses: dict[socket.socket, _Pause] = {}
        self._quit: Cause | None = None
        self._closes_at = math.inf

    @property
    def paused(self) -> tuple[Suspect, ...]:
        host = self._plan.site.host
        return tuple(Suspect(host, each.rank, each.where, "waits at a breakpoint") for each in self._pauses.values())

    def update(self, now: float) -> Cause | None:
        """Returns the failure, once a breakpoint has been forgotten or quit. A restart would only stop there again."""
        if now >= self._closes_at:
            self.close()
        elif not self._listener and self._binding.is_set():
            with contextlib.suppress(OSError):
                self._listener = listener = self._binding.result()
                self._loop.watch(listener, partial(self._accept, listener))
        limit = self._plan.settings.value("job_breakpoint_timeout")
        late = next((each for each in self._pauses.values() if now - each.since > limit), None)
        if self._closes_at < math.inf:
            return None
        if late is None:
            return self._quit
        summary = f"rank {late.rank} waited {limit:g} s for a debugger's command, at {late.where}"
        remedy = "Take the breakpoint out, or attach with muster debug within job_breakpoint_timeout."
        return Cause(Kind.FATAL, summary, rank=late.rank, remedy=remedy)

    def close_soon(self, now: float) -> None:
        self._closes_at = min(self._closes_at, now + _SIGNAL_SECONDS)

    def close(self) -> None:
        self._closes_at = 0
        for sock in list(self._unread):
            self._drop(sock)
        if self._listener:
            self._loop.close(self._listener)

    def _bind(self) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        self._folder.bind(listener, self._folder.door)
        listener.listen(socket.SOMAXCONN)
        return listener

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sock = listener.accept()[0]
            self._unread[sock] = b""
            self._loop.watch(sock, partial(self._read, sock))

    def _drop(self, sock: socket.socket) -> None:
        self._unread.pop(sock, None)
        self._pauses.pop(sock, None)
        self._loop.close(sock)

    def _read(self, sock: socket.socket) -> None:
        """A rank may import no json, so each line is a Python literal."""
        try:
            data = sock.recv(1 << 16)
            *lines, self._unread[sock] = (self._unread[sock] + data).split(b"\n")
            for line in lines:
                self._take(sock, ast.literal_eval(line.decode()))
        except Refusal as refusal:
            with contextlib.suppress(OSError):
                _answer(sock, refused=[refusal.cause.summary, refusal.cause.remedy])
            data = b""
        except (OSError, ValueError, SyntaxError, LookupError, TypeError):
            data = b""
        if not data:
            self._drop(sock)

    def _take(self, sock: socket.socket, message: Any) -> None:
        if "run" in message:
            self._let_in(sock)
        elif "attach" in message:
            self._attach(sock, message["attach"])
        elif message["where"]:
            where = printable(mask(message["where"], self._masks)).replace(f"({self._plan.workdir}/", "(")
            self._pauses[sock] = _Pause(int(message["rank"]), where, self._loop.now())
            if message["quits"]:
                rank = self._pauses.pop(sock).rank
                summary = f"rank {rank} was told to quit in the debugger, at {where}"
                self._quit = Cause(Kind.FATAL, summary, rank=rank, remedy="Such a job is not restarted.")
        else:
            self._pauses.pop(sock, None)

    def _let_in(self, visitor: socket.socket) -> None:
        found = self._started()
        if found is None:
            raise Refusal("the job's ranks are starting or ending here", "Try again once they run.")
        rank, message = found
        _answer(visitor, masks=list(self._masks))
        rank.send_with(visitor, guest={**message, "environ": without_rank(message["environ"], self._plan)})
        self._drop(visitor)

    def _attach(self, visitor: socket.socket, rank: int) -> None:
        paused = next((sock for sock, each in self._pauses.items() if each.rank == rank), None)
        if paused is None:
            raise Refusal(f"rank {rank} does not wait at a breakpoint", "The job's status names the ranks that do.")
        _answer(visitor)
        paused.sendmsg([b" "], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [visitor.fileno()]))])
        self._drop(visitor)


def _answer(visitor: socket.socket, **message: object) -> None:
    visitor.sendall(json.dumps(message).encode() + b"\n")
