"""Output that would else be lost: on its way to the logs when the keeper dies, or while the disk is full."""

from __future__ import annotations

import array
import contextlib
import json
import os
import socket
import threading
from dataclasses import astuple
from typing import Sequence

from .logfile import LogFile
from .shared_buffer import BATCH, SharedBuffer
from .stream import NO_CARRY, Destination, Stream

_RETRY_SECONDS = 0.25


class LogRecovery:
    """Made before the guardian forks, so that keeper and guardian both have it."""

    def __init__(self) -> None:
        # A descriptor that waits in a socket's queue stays open, so the guardian need do nothing until it is wanted.
        self._inlet, self._outlet = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._retries: list[threading.Thread] = []
        self._giving_up = threading.Event()
        self.buffer = SharedBuffer()

    def hold(self, pipe: int, destination: Destination) -> None:
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [pipe]))
        with contextlib.suppress(OSError):
            self._inlet.sendmsg([json.dumps(astuple(destination)).encode()], [rights])

    def take(self) -> list[tuple[int, Destination]]:
        """Every pipe that is held. The caller closes them."""
        pipes = []
        with contextlib.suppress(BlockingIOError):
            while True:
                data, extras, *_rest = self._outlet.recvmsg(1 << 14, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC)
                pipes += [(array.array("i", extra[2][:4])[0], Destination(*json.loads(data))) for extra in extras]
        return pipes

    def save(self, secrets: Sequence[str]) -> None:
        """Finish a dead keeper's work: first the batch that it had in hand, then all that is still in the pipes."""
        note, batch = self.buffer.recall()
        held = {os.fstat(pipe).st_ino: (pipe, destination) for pipe, destination in self.take()}
        for inode in sorted(held, key=lambda inode: inode != note.pipe):
            pipe, destination = held[inode]
            node_log = LogFile(destination.node_log)
            stream = Stream(destination, node_log, secrets, note.carries.get(inode, NO_CARRY))
            if inode == note.pipe:
                node_log.repeat_from(note.node_position)
                if stream.file:
                    stream.file.repeat_from(note.own_position)
                stream.write(batch, ended=False)
            with open(pipe, "rb", buffering=0) as rest:
                stream.write(rest.read(BATCH) or b"", ended=True)
            node_log.close()
            if stream.file:
                stream.file.close()

    def retry(self, file: LogFile) -> None:
        """Go on trying, also through later attempts, until the disk has room."""

        def insist() -> None:
            while not file.close():
                if self._giving_up.wait(_RETRY_SECONDS):
                    file.mark_as_cut()
                    return

        thread = threading.Thread(target=insist, daemon=True)
        thread.start()
        self._retries = [*filter(threading.Thread.is_alive, self._retries), thread]

    def give_up(self) -> None:
        """Each log that is still incomplete ends with a line that says so."""
        self._giving_up.set()
        for thread in self._retries:
            thread.join()

    @property
    def all_written(self) -> bool:
        return not any(thread.is_alive() for thread in self._retries)
