"""A node's end of `exec`, `shell`, `debug` and `forward`. The caller's first message says which it is."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from typing import Any, Iterator

from .._job.folder import JobFolder
from .._job.model import Refusal
from .._job.record import Record
from .._keeper.ranks.shim import connect
from .tunnel import serve_port
from .wire import CHUNK, STDIN, STDOUT, Wire, in_background, write_all

_DOOR_SECONDS = 20


@contextlib.contextmanager
def refusals_to(wire: Wire) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        wire.send(refused=[refusal.cause.summary, refusal.cause.remedy])
    except OSError as error:
        wire.send(refused=[f"the job cannot be entered: {error}", "See the job's status."])


def serve(wire: Wire, folder: JobFolder, ended: Record | None = None) -> None:
    """Returns when the conversation has ended. `ended` is the job's record, if it has no keeper here."""
    request = wire.receive()
    if request is None:
        return
    if "port" in request:
        serve_port(wire, request["port"])
    elif "rank" in request:
        with _knock(folder, attach=request["rank"])[0] as rank:
            _debug(wire, rank)
    elif ended and request["has_ended"]:  # else the job goes on elsewhere, or is about to heal
        from .ended import start_alone  # noqa: PLC0415 - a running job does not pay for it

        require_guest(folder.code)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                added = start_alone(ended, folder, theirs)
            _hand_over(wire, ours, {**request, **added, "leaves_nothing": True})
    else:
        guest, added = _knock(folder, run=True)
        with guest:
            _hand_over(wire, guest, {**request, **added, "environ": {}, "leaves_nothing": False})


def _knock(folder: JobFolder, **wish: object) -> tuple[socket.socket, Any]:
    """After its answer, the keeper passes the socket on to a guest or to a paused rank."""
    sock, line = socket.socket(socket.AF_UNIX), b""
    sock.settimeout(_DOOR_SECONDS)
    try:
        connect(sock, folder.door)
        sock.sendall(f"{wish!r}\n".encode())
        while not line.endswith(b"\n"):
            line += sock.recv(1) or b"\n"  # no further, since the rest is not the keeper's
        answer = json.loads(line)
    except socket.timeout:
        raise Refusal(f"the job's keeper gave no answer in {_DOOR_SECONDS} s", "See the job's status.") from None
    except (OSError, ValueError):
        require_guest(folder.code)
        raise Refusal("the job has no rank here at the moment", "See its status, and try again once it runs.") from None
    if "refused" in answer:
        raise Refusal(*answer["refused"])
    sock.settimeout(None)
    return sock, answer


def require_guest(code: str) -> None:
    if os.path.isdir(code) and not os.path.exists(f"{code}/muster_node/_inside"):
        raise Refusal("an earlier release of muster.train has launched this job", "Launch it again with this one.")


def _hand_over(wire: Wire, guest: socket.socket, request: Any) -> None:
    """The guest has the rest of the conversation. The caller sends nothing until that is ready."""

    def inward() -> None:
        with contextlib.suppress(OSError):
            _copy(wire.source, guest.fileno())
            guest.shutdown(socket.SHUT_WR)

    Wire(guest.fileno(), guest.fileno()).send(**request)
    in_background(inward)
    _copy(guest.fileno(), wire.sink)


def _copy(source: int, sink: int) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(source, 2 * CHUNK):
            write_all(sink, data)


def _debug(wire: Wire, rank: socket.socket) -> None:
    """The rank closes its end when it runs on, and once the user's input has ended."""

    def inward() -> None:
        wire.drain(STDIN, rank.sendall)
        with contextlib.suppress(OSError):
            rank.shutdown(socket.SHUT_WR)

    wire.send(ready=True)
    in_background(wire.receive)
    in_background(inward)
    wire.feed(STDOUT, lambda: rank.recv(CHUNK))
    wire.send(exit=0, why="")
