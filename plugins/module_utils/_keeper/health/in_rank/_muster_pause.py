"""Makes pdb wait for `muster debug` in a rank, whose input is /dev/null. There it would quit, and end the job.

All of `breakpoint()`, `pdb.set_trace()` and `torch.distributed.breakpoint()` come to `Pdb.interaction`.
"""

from __future__ import annotations

import _socket
import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_consoles: dict[tuple[int, int], _Console] = {}
"""By process and thread. One lasts while the user steps through the program."""
warm_process = 0
"""The pid of the process that imports for `job_preload`. It is no rank, and must not wait."""
_OF_TORCH = "/torch/distributed/__init__.py"


class _HaltedError(Exception):
    """The attempt is ending."""


class _Console:
    """pdb's input and output. Users come and go, and the newest has it."""

    encoding = "utf-8"

    def __init__(self) -> None:
        folder = os.open(os.environ["_MUSTER_TREE"], os.O_PATH)
        self._keeper = _socket.socket(_socket.AF_UNIX)
        try:
            self._keeper.settimeout(None)
            self._keeper.connect(f"/proc/self/fd/{folder}/door.sock")
        finally:
            os.close(folder)
        self._user: Any = None
        self._typed, self._where, self._rank = b"", "", _rank()
        self._debugger: Any = None

    def pause(self, debugger: Any, frame: Any) -> None:
        while frame.f_code.co_filename.endswith(_OF_TORCH) and frame.f_back:
            frame = frame.f_back
        self._debugger = debugger
        self._where = f"{frame.f_code.co_name} ({frame.f_code.co_filename}:{frame.f_lineno})"
        self._tell(self._where)
        if not self._user:
            attach = f"muster debug {os.environ.get('MUSTER_JOB')} --rank {self._rank}"
            place = self._where.replace(f"({os.getcwd()}/", "(")
            os.write(2, os.fsencode(f"[muster] rank {self._rank} waits at a breakpoint, at {place}. Run: {attach}\n"))

    def resume(self, *, for_good: bool, ends_job: bool) -> None:
        self._tell(self._where if ends_job else "", quits=ends_job)
        if for_good:
            self._part(f"Rank {self._rank} {'quits, which ends the job' if ends_job else 'runs on'}.\n")
            self._keeper.close()
            del _consoles[os.getpid(), _thread.get_ident()]

    def write(self, text: str) -> int:
        try:
            if self._user:
                self._user.sendall(text.encode(errors="backslashreplace"))
        except OSError:
            self._user.close()
            self._user = None
        return len(text)

    def flush(self) -> None:
        pass

    def isatty(self) -> bool:
        return False

    def readline(self) -> str:
        import select  # noqa: PLC0415 - no import that the program has not asked for

        while b"\n" not in self._typed:
            poll = select.poll()
            for sock in filter(None, (self._keeper, self._user)):
                poll.register(sock, select.POLLIN)
            if self._keeper.fileno() in dict(poll.poll()):
                self._welcome()
            else:
                self._listen()
        line, _end, self._typed = self._typed.partition(b"\n")
        self._tell(self._where)
        return line.decode(errors="replace") + "\n"

    def _listen(self) -> None:
        try:
            data = self._user.recv(1 << 16)
        except OSError:
            data = b""
        if data or self._typed:
            self._typed += data or b"\n"
        else:
            self._part(f"\nRank {self._rank} still waits.\n")

    def _welcome(self) -> None:
        try:
            extras = self._keeper.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)[1]
        except OSError:
            extras = []
        if not extras:
            raise _HaltedError
        self._part("\nAnother debugger has attached.\n")
        self._user = _socket.socket(fileno=int.from_bytes(extras[0][2][:4], sys.byteorder))
        self._user.settimeout(None)
        debugger = self._debugger
        debugger.print_stack_entry(debugger.stack[debugger.curindex])
        if debugger.curframe.f_code.co_filename.endswith(_OF_TORCH):
            self.write("Type up to get to your own code.\n")
        self.write(debugger.prompt)

    def _part(self, words: str) -> None:
        self.write(words)
        if self._user:
            self._user.close()
        self._user, self._typed = None, b""

    def _tell(self, where: str, *, quits: bool = False) -> None:
        try:
            message = {"rank": self._rank, "where": where, "quits": quits}
            self._keeper.sendall(f"{message!a}\n".encode(), _socket.MSG_NOSIGNAL)
        except OSError:
            pass  # `_welcome` finds the keeper gone


class _ForThisThread:
    """In place of a standard stream. The program's other threads keep the real one."""

    def __init__(self, console: _Console, real: Any) -> None:
        self._console, self._real, self._thread = console, real, _thread.get_ident()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._console if _thread.get_ident() == self._thread else self._real, name)


def _rank() -> int:
    """A worker that the program has spawned still has its parent's variables."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank())
    return int(os.environ.get("RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or 0)


def _has_no_input(debugger: Any) -> bool:
    """Remote debuggers, and a pdb that is fed by a script, bring their own."""
    if isinstance(debugger.stdin, _Console):
        return True
    return bool(debugger.use_rawinput) and os.path.samestat(os.fstat(0), os.stat(os.devnull))


def _wait_for_the_user(pdb: Any) -> None:
    if not hasattr(pdb, "Pdb"):  # the program has a module of that name
        return
    interact = pdb.Pdb.interaction

    def interaction(self: Any, frame: Any, traceback: Any) -> None:
        key = os.getpid(), _thread.get_ident()
        is_nested = key in _consoles and isinstance(sys.stderr, _ForThisThread)
        if is_nested or os.getpid() == warm_process or not _has_no_input(self):
            interact(self, frame, traceback)
            return
        try:
            console = _consoles[key] = _consoles.get(key) or _Console()
        except OSError:  # the attempt is ending
            self.set_continue()
            return
        self.stdin = self.stdout = console
        self.use_rawinput, self.nosigint = False, True
        streams = sys.stdin, sys.stdout, sys.stderr
        console.pause(self, frame or _innermost(traceback))
        sys.stdin, sys.stdout, sys.stderr = (_ForThisThread(console, real) for real in streams)
        try:
            interact(self, frame, traceback)
        except _HaltedError:
            self.clear_all_breaks()
            self.set_continue()
        finally:
            sys.stdin, sys.stdout, sys.stderr = streams
            continues = self.stoplineno == -1 and self.stopframe is self.botframe and not self.breaks
            # From Python 3.14 on, q exits at once. After an exception, it only leaves the debugger.
            quits = bool(frame) and (self.quitting or sys.exc_info()[0] is SystemExit)
            console.resume(for_good=continues or quits or not frame, ends_job=quits)

    pdb.Pdb.interaction = interaction


def _innermost(traceback: Any) -> Any:
    """After an exception. From Python 3.13 on, pdb may get the exception itself."""
    traceback = getattr(traceback, "__traceback__", traceback)
    while traceback.tb_next:
        traceback = traceback.tb_next
    return traceback.tb_frame


CHANGES = {"pdb": _wait_for_the_user}
