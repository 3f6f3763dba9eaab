"""The warm process: it imports the modules, and then forks a shim for each rank that the keeper asks for."""

from __future__ import annotations

import contextlib
import os
import signal
import site
import socket
import sys

from ...._launchers.torchrun_main import open_store
from ...health.in_rank import _muster_pause, _muster_probe
from ..shim import Shim, serve_rank
from . import appearance
from .channel import Channel
from .hazards import descriptors
from .imports import Imports
from .rank import WarmRank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class _IsRank(BaseException):
    """Unwinds the shim's stack in the process that has just been forked from it."""

    def __init__(self, order: Any) -> None:
        self.order = order


class _ForkedShim(Shim):
    def __init__(self, environ: dict[str, str], process: _WarmProcess) -> None:
        super().__init__(environ)
        self._process = process

    def _become(self, order: Any, output: int) -> NoReturn:
        self._bind_to_shim()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.chdir(self._process.imports.workdir)
        self._sock.close()
        raise _IsRank(order)

    def _watch_signals(self) -> None:
        super()._watch_signals()
        self._process.switch_to_our_code()
        signal.pthread_sigmask(signal.SIG_SETMASK, ())


class _WarmProcess:
    def __init__(self, channel: Channel, our_path: list[str], our_modules: dict[str, Any]) -> None:
        self._channel, self._our_path, self._our_modules = channel, our_path, our_modules
        self._request = request = channel.receive()
        appearance.show([f"muster.train warm {request['job']}"])
        _restore_python_path(request["order"]["environ"].get("PYTHONPATH"), request["probe"])
        if request["probe"]:
            _muster_pause.warm_process = os.getpid()
            _muster_probe.prepare_for_trouble()
        self.imports = Imports(request, channel)

    def serve(self) -> None:
        """Returns in a rank."""
        self.imports.run(_customize)
        # No handler of an import may run here or in a shim. Each rank gets them all.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self._channel.send(ready=True)
        while True:
            message = self._channel.receive()
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            change = self.imports.outdated_by(message["order"])
            if change:
                self._channel.send(outdated=change)
                continue
            failure = message["store_port"] and self._fork_store(message["store_port"], message["order"])
            if failure:
                self._channel.send(no_store=failure)
                continue
            shims = []
            for environ in message["fork"]:
                shims.append(os.fork())
                if not shims[-1]:
                    order = self._be_shim(environ)
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                    WarmRank(self._request, order, self.imports).start(message["printed"].encode("latin-1"))
                    return
            self._channel.send(forked=shims)

    def switch_to_our_code(self) -> None:
        """For a shim, which imports some of it late."""
        sys.path[:], sys.dont_write_bytecode = self._our_path, True
        sys.modules.update(self._our_modules)

    def _fork_store(self, port: int, order: Any) -> str:
        """Returns once the store listens, or with why it does not. It is killed with the rest of the attempt."""
        reader, writer = os.pipe()
        if not os.fork():
            try:
                self._channel.sock.close()
                appearance.show([f"muster.train store {self._request['job']}"])
                _store = open_store(order["environ"]["MASTER_ADDR"], port)
                os.write(writer, b"open")
                os.close(writer)
                signal.pause()
            except Exception as error:  # noqa: BLE001 - the fork must not go on as a second warm process
                os.write(writer, str(error).partition("\n")[0].encode(errors="replace"))
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader, "rb") as pipe:
            said = pipe.read().decode()
        return "" if said == "open" else said or "its process died"

    def _be_shim(self, environ: dict[str, str]) -> Any:
        """Returns in the rank, with its order. The shim leaves without the exit hooks, which are the rank's."""
        self._channel.sock.close()
        os.setsid()
        appearance.show([f"muster.train shim {self._request['job']}"])
        of_the_imports, order = descriptors(), None
        try:
            os._exit(serve_rank(_ForkedShim(environ, self)))
        except _IsRank as forked:
            order = forked.order
        for fd in descriptors().keys() - of_the_imports:
            os.close(fd)
        return order


def _restore_python_path(given: str | None, probe: str) -> None:
    """As a cold rank has it, once the probe has taken its entry out."""
    if given is None:
        del os.environ["PYTHONPATH"]
    else:
        os.environb[b"PYTHONPATH"] = os.environb[b"PYTHONPATH"].partition(b":")[2]
    if probe:
        _muster_probe.restore_python_path(probe)
        sys.path.remove(probe)


def _customize() -> None:
    """The steps of Python's start that the hook has come before."""
    site.execsitecustomize()
    if site.ENABLE_USER_SITE:
        site.execusercustomize()


def serve(channel: int, our_path: list[str], our_modules: dict[str, Any]) -> None:
    os.set_inheritable(channel, False)
    _WarmProcess(Channel(socket.socket(fileno=channel)), our_path, our_modules).serve()
