"""Stands in for a rank under its launcher, and runs what the keeper says as its child.

It stays until the keeper lets it go, so the launcher never sees a rank end and never tears down the others by its own
rules. If the keeper vanishes, it kills the rank. A launcher starts it once for each rank, so it imports little.

With arguments it forks a shim for each. An argument has that rank's own variables, as NAME=value,NAME=value.
"""

# A program of its own, which has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import array
import contextlib
import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import socket
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, _PR_SET_PTRACER = 1, 36, 0x59616D61
ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
FORWARDED = (*ENDING, signal.SIGUSR1, signal.SIGUSR2)
GUEST = "import sys; sys.path.insert(0, sys.argv[1]); from muster_node._inside.guest import main; main()"
"""The program that runs a command of the user's beside the ranks."""
_SLURM_SECONDS = 2
"""How far apart Slurm's TERM may reach the processes of a job."""
# An operation imports this file from memory, and needs no path.
_CODE = os.path.abspath(globals().get("__file__", "")).rpartition("/muster_node/")[0]


def _load(name: str) -> Any:
    if _CODE not in sys.path:
        sys.path.insert(0, _CODE)
    return __import__(f"muster_node.{name}", fromlist=["*"])


def connect(sock: socket.socket, path: str) -> None:
    """By way of the open folder, since a socket's path has about a hundred bytes at most."""
    folder = os.open(os.path.dirname(path), os.O_PATH)
    sock.connect(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
    os.close(folder)


def first_environ() -> dict[str, str]:
    """As it was given, before Python added its locale."""
    with open("/proc/self/environ", "rb") as file:
        entries = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0") if entry]
    return {name: value for name, _sign, value in entries}


def exit_code(status: int) -> int:
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def take_on(order: Any, output: int) -> None:
    """Give this process all that a rank starts with, but for its command and environment."""
    for number in (*FORWARDED, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(order["workdir"])
    for which, soft, hard in order["limits"]:
        resource.setrlimit(which, (soft, hard))
    shell = order["shell"]
    if shell["umask"] is not None:
        os.umask(shell["umask"])
    if shell["nice"] is not None:
        os.setpriority(os.PRIO_PROCESS, 0, shell["nice"])
    if shell["cpus"]:
        os.sched_setaffinity(0, shell["cpus"])


def _start_guest(order: Any, visitor: int) -> None:
    """If it cannot start, the visitor hears why, and the rank does not notice."""
    with contextlib.suppress(OSError):
        if not os.fork():
            try:
                os.setsid()
                os.set_blocking(visitor, True)
                take_on(order, visitor)
                os.dup2(visitor, 0)
                flags = "-ISB" if sys.dont_write_bytecode else "-IS"
                os.execve(sys.executable, [sys.executable, flags, "-Xutf8", "-c", GUEST, _CODE], order["environ"])
            except Exception as error:  # noqa: BLE001 - the child must not go on as a second shim
                os.write(visitor, os.fsencode(f"{error}\n"))
            finally:
                os._exit(127)
    os.close(visitor)


class Shim:
    def __init__(self, environ: dict[str, str]) -> None:
        self._environ = environ
        self._alarm, self._bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._libc = ctypes.CDLL(None)
        self._libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._sock = socket.socket(socket.AF_UNIX)
        self._buffer = b""
        self._visitors: list[int] = []
        self._child = self._outside_signal = self._kill_pipe = 0
        self._code: int | None = None
        self._recipients: list[Any] = []
        self._group = self._slurm = self._awaits_slurm = self._told = self._gone = self._released = False

    def run(self) -> int:
        output, alarm = self._introduce(), self._alarm
        while True:
            watches_group = self._code is not None and not self._gone
            ready = select.select([self._sock.fileno(), alarm], [], [], 0.05 if watches_group else None)[0]
            if alarm in ready:
                os.read(alarm, 4096)
            if not self._reap() and self._released:
                return 0
            for message in self._receive() if self._sock.fileno() in ready else ():
                self._obey(message, output)
                os.write(self._bell, b"\0")

    def _introduce(self) -> int:
        connect(self._sock, f"{os.path.dirname(_CODE)}/ranks.sock")
        reader, writer = os.pipe()
        self._kill_pipe, kept = os.pipe()
        self._sock.sendmsg([b" "], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [reader, kept]))])
        os.close(reader)
        os.close(kept)
        self._say(environ=self._environ)
        return writer

    def _say(self, **message: object) -> None:
        self._sock.sendall(json.dumps(message).encode() + b"\n")

    def _receive(self) -> list[Any]:
        data, extras, _flags, _address = self._sock.recvmsg(1 << 16, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC)
        self._visitors += [array.array("i", payload)[0] for _level, _kind, payload in extras]
        if not data:
            raise ConnectionResetError
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        return [json.loads(line) for line in lines]

    def _obey(self, message: Any, output: int) -> None:
        if "argv" in message:
            self._start(message, output)
        elif "guest" in message:
            _start_guest(message["guest"], self._visitors.pop(0))
        elif "signal" in message:
            self._told = True
            if message.get("from_slurm"):
                self._await_slurm()
            else:
                self._halt(message["signal"])
        else:
            self._released = True
            if self._reap():
                self._signal_descendants(signal.SIGTERM, signal.SIGCONT)

    def _start(self, order: Any, output: int) -> None:
        self._group, self._slurm = order["group"], order["slurm"]
        failed, failure = os.pipe()
        self._child = os.fork()
        if not self._child:
            try:
                self._become(order, output)
            except Exception as error:  # noqa: BLE001 - the child must not go on as a second shim
                with contextlib.suppress(OSError, ValueError):
                    os.write(failure, os.fsencode(f"{order['argv'][0]}: {error}"))
            os._exit(127)
        os.close(failure)
        os.close(output)
        self._watch_signals()
        self._say(started=True, error=os.fsdecode(os.read(failed, 4096)))
        os.close(failed)

    def _watch_signals(self) -> None:
        """Only after the fork, so that a rank which runs no new program inherits none of it."""
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_arguments: None)
        for number in FORWARDED:
            signal.signal(number, self._forward)

    def _become(self, order: Any, output: int) -> None:
        self._bind_to_shim()
        take_on(order, output)
        os.execvpe(order["argv"][0], order["argv"], order["environ"])

    def _bind_to_shim(self) -> None:
        os.setpgid(0, 0)
        # When the keeper's end of this pipe closes, the kernel kills the rank's group, even if the shim is frozen.
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._kill_pipe, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(self._kill_pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(self._kill_pipe, fcntl.F_SETFL, os.O_ASYNC)
        self._libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        # Under Yama, as on Ubuntu, only an ancestor may read a process, and the keeper's py-spy is none.
        keeper = array.array("i", self._sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        self._libc.prctl(_PR_SET_PTRACER, keeper, 0, 0, 0)

    def _forward(self, number: int, _frame: object) -> None:
        if number in ENDING:
            self._outside_signal = number
        if number == signal.SIGTERM and self._slurm:
            self._await_slurm()
        else:
            self._signal(number)

    def _await_slurm(self) -> None:
        """Slurm sends TERM to every process of a job, or only to each node's task, depending on its settings.

        If both the keeper and this shim have had it, so has the rank, and another would interrupt its handler.
        """

        def decide(_number: int, _frame: object) -> None:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            if not (self._told and self._outside_signal):
                self._halt(signal.SIGTERM)

        if not self._awaits_slurm:
            self._awaits_slurm = True
            signal.signal(signal.SIGALRM, decide)
            signal.alarm(_SLURM_SECONDS)

    def _halt(self, number: int) -> None:
        if self._child and not self._gone and (self._group or number != signal.SIGTERM):
            self._recipients = _load("_keeper.ranks.recipients").choose(self._child, number, group=self._group)
        if self._recipients:
            _load("_node.processes").send(self._recipients, number, signal.SIGCONT)
        else:
            self._signal(number)

    def _signal(self, number: int) -> None:
        if self._child and not self._gone:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.killpg if self._group else os.kill)(self._child, number)
                os.killpg(self._child, signal.SIGCONT)

    def _reap(self) -> bool:
        """Whether any child is left."""
        left = False
        with contextlib.suppress(ChildProcessError):
            while not left:
                pid, status = os.waitpid(-1, os.WNOHANG)
                left = not pid
                if pid and pid == self._child:
                    self._code = exit_code(status)
                    self._say(exit=self._code, told=self._told, outside_signal=self._outside_signal)
        if self._code is not None and not self._gone and not (self._told and self._still_saving()):
            self._gone = True
            self._say(gone=True)
        return left

    def _still_saving(self) -> bool:
        """A wrapper script dies of a signal at once, while the program under it still writes its checkpoint."""
        if self._recipients:
            return any(map(_load("_node.processes").is_alive, self._recipients))
        try:
            os.killpg(self._child, 0)
        except OSError:
            return False
        return self._group

    def kill_all(self) -> None:
        self._signal(signal.SIGKILL)
        self._signal_descendants(signal.SIGKILL)

    @staticmethod
    def _signal_descendants(*numbers: int) -> None:
        processes = _load("_node.processes")
        processes.send([process.id for process in processes.descendants(os.getpid())], *numbers)


def serve_rank(shim: Shim) -> int:
    try:
        return shim.run()
    except OSError as error:
        shim.kill_all()
        print(f"muster: no keeper answers for this rank: {error}", file=sys.stderr)
        return 1


def serve_ranks(environs: list[dict[str, str]]) -> int:
    """Forks share most of their memory. This process stays as long as they do, since a container ends with it."""
    shims = set()
    for environ in environs:
        pid = os.fork()
        if not pid:
            os.setsid()
            os._exit(serve_rank(Shim(environ)))
        shims.add(pid)

    def pass_on(number: int, _frame: object) -> None:
        for shim in shims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(shim, number)

    for number in FORWARDED:
        signal.signal(number, pass_on)
    code = 0
    while shims:
        pid, status = os.wait()
        shims.discard(pid)
        code = code or exit_code(status)
    return code if code >= 0 else 128 - code


def main() -> int:
    shared = first_environ()
    environs = [{**shared, **dict(pair.split("=") for pair in own.split(","))} for own in sys.argv[1:]]
    return serve_ranks(environs) if environs else serve_rank(Shim(shared))


if __name__ == "__main__":
    sys.exit(main())
