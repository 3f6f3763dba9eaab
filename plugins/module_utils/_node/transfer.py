"""Copying files between the nodes of a launch.

A node only ever pulls, and chooses itself where a file lands. The side that serves answers only those who have the
launch's key, and only for the names that its `locate` knows. A file's bytes travel bare, and its signed hash follows.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
import threading
from typing import IO, Any, Callable

from .._job.codec import FormatError
from . import network
from .channel import Channel

SILENCE_SECONDS = 30
_CHUNK = 1 << 19
_LONGEST_LINE = 1 << 16
_MOST_PEERS = 300


class TransferError(OSError):
    """The peer did not deliver the file. Any other OSError of a pull is the receiver's own."""


class _Line:
    """One connection, with signed messages between the files' bytes."""

    def __init__(self, sock: socket.socket, key: str, *, serves: bool) -> None:
        sock.settimeout(SILENCE_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock, self.reader = sock, sock.makefile("rb")
        self._channel = Channel(f"{key} files", is_master=serves)
        sock.sendall(self._channel.opening)
        self._channel.feed(self._line())

    def say(self, **message: Any) -> None:
        self.sock.sendall(self._channel.frame(message))

    def hear(self) -> dict[str, Any]:
        return self._channel.feed(self._line())[0]

    def _line(self) -> bytes:
        line = self.reader.readline(_LONGEST_LINE)
        if not line.endswith(b"\n"):
            raise ConnectionResetError("it hung up")
        return line

    def close(self) -> None:
        self.reader.close()
        self.sock.close()


class FileServer:
    def __init__(
        self,
        listener: socket.socket,
        key: str,
        locate: Callable[[str], str | None],
        known_hash: Callable[[str], str] = lambda _name: "",
    ) -> None:
        """`locate` gives the path for a name, or None if this node has no such file to give.

        `known_hash` gives the SHA-256 that the file should have, or nothing.
        """
        self._listener, self._key, self._locate, self._known_hash = listener, key, locate, known_hash
        self._room = threading.Semaphore(_MOST_PEERS)
        self.address, self.port = listener.getsockname()[:2]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # which ends the thread's accept

    def _accept(self) -> None:
        with self._listener, contextlib.suppress(OSError):
            while self._room.acquire():
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, sock: socket.socket) -> None:
        try:
            with sock, contextlib.closing(_Line(sock, self._key, serves=True)) as line:
                while True:
                    self._answer(line, line.hear()["name"])
        except (OSError, FormatError):
            return
        finally:
            self._room.release()

    def _answer(self, line: _Line, name: str) -> None:
        path = self._locate(name)
        if path is None:
            line.say(error="it does not have the file")
            return
        with open(path, "rb", buffering=0) as file:
            before, digest = os.fstat(file.fileno()), hashlib.sha256()
            line.say(size=before.st_size)
            left, buffer = before.st_size, memoryview(bytearray(_CHUNK))
            while left:
                count = file.readinto(buffer[:left])
                if not count:
                    raise OSError("the file was cut short")
                digest.update(buffer[:count])
                line.sock.sendall(buffer[:count])
                left -= count
            has_changed = os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns
        if has_changed or self._known_hash(name) not in ("", digest.hexdigest()):
            line.say(error="the file changed meanwhile" if has_changed else "its copy is damaged")
        else:
            line.say(sha256=digest.hexdigest())


class FileClient:
    """A connection to one `FileServer`. After any error it must be closed."""

    def __init__(self, address: tuple[str, int], key: str) -> None:
        try:
            self._line = _Line(socket.create_connection(address, SILENCE_SECONDS), key, serves=False)
        except (OSError, FormatError) as error:
            raise TransferError(f"cannot connect to {network.endpoint(*address)}: {_words(error)}") from None

    def pull(self, name: str, size: int | None, file: IO[bytes], on_bytes: Callable[[int], None]) -> str:
        """Write the peer's file, of `size` if that is given, and return its SHA-256. `on_bytes` may raise to cancel."""
        digest, buffer = hashlib.sha256(), memoryview(bytearray(_CHUNK))
        self._of_peer(lambda: self._line.say(name=name))
        left = self._answer("size")
        if size not in (None, left):
            raise TransferError("its file has another size")
        while left:
            count = self._of_peer(lambda most=left: self._line.reader.readinto(buffer[:most]))
            if not count:
                raise TransferError("it hung up")
            digest.update(buffer[:count])
            file.write(buffer[:count])
            left -= count
            on_bytes(count)
        if self._answer("sha256") != digest.hexdigest():
            raise TransferError("the file was damaged on the way")
        return digest.hexdigest()

    def close(self) -> None:
        self._line.close()

    def _answer(self, key: str) -> Any:
        message = self._of_peer(self._line.hear)
        if "error" in message:
            raise TransferError(message["error"])
        return message[key]

    @staticmethod
    def _of_peer(call: Callable[..., Any]) -> Any:
        try:
            return call()
        except (OSError, FormatError) as error:
            raise TransferError(_words(error)) from None


def _words(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
