"""The keeper's parent. When the keeper dies, or stays frozen past its lease, it ends all that the job has here."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import struct
import traceback

from .._job import credentials
from .._job.model import State
from .._job.plan import plan_node
from .._launchers.registry import release
from .._node import claims, processes
from .boot import Boot, detach, say_ready
from .hooks import Hooks
from .keeper import Keeper
from .logs.recovery import LogRecovery
from .loop import Loop
from .protocol import FENCE

_LEASE_END = struct.Struct("d")
_KILL_SECONDS = 60
_LOG_SECONDS = 10


def guard(boot: Boot) -> None:
    processes.retitle(f"muster.train guardian {boot.settings.name}")
    processes.adopt_orphans()
    reader, writer = os.pipe()
    # A frozen guardian would guard nothing and never end. So the kernel wakes it when the keeper writes or dies.
    with contextlib.suppress(OSError):
        fcntl.fcntl(reader, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGCONT)
        fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    recovery = LogRecovery()
    keeper = os.fork()
    if not keeper:
        os.close(reader)
        _keep(boot, writer, recovery)
    os.close(writer)
    if boot.listener is not None:
        os.close(boot.listener)
    detach(os.devnull)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_arguments: None)
    _outlast_keeper(reader, processes.uptime() + boot.settings.start_timeout)
    processes.kill_all(lambda: processes.descendants(os.getpid()), 1)
    try:
        release(boot.settings, boot.folder)
    finally:
        processes.kill_all(
            lambda: processes.descendants(os.getpid()) + processes.tagged(boot.folder.root), _KILL_SECONDS
        )
    Loop().aside(lambda: recovery.save(credentials.to_mask(boot.secrets, boot.site.environ))).wait(_LOG_SECONDS)
    _run_hooks_for_dead_keeper(boot)


def _keep(boot: Boot, pipe: int, recovery: LogRecovery) -> None:
    told = 0.0

    def tell(lease_end: float) -> bool:
        nonlocal told
        try:
            if lease_end != told:
                die_at(lease_end + FENCE - 0.5)  # in case the guardian is frozen too
                os.write(pipe, _LEASE_END.pack(lease_end))
        except BlockingIOError:
            return True
        except BrokenPipeError:
            return False
        told = lease_end
        return True

    os.set_blocking(pipe, False)
    try:
        processes.retitle(f"muster.train keeper {boot.settings.name}")
        processes.adopt_orphans()
        die_at = processes.kill_timer()
        keeper = Keeper(Loop(), boot, tell, recovery)
        claims.hold(boot.folder)
        say_ready(boot.folder)
        keeper.run()
    except Exception:  # noqa: BLE001 - the forked child must not fall through into the guardian's code
        traceback.print_exc()
    finally:
        os._exit(0)


def _outlast_keeper(pipe: int, lease_end: float) -> None:
    while True:
        left = lease_end + FENCE - 1 - processes.uptime()
        if select.select([pipe], [], [], min(max(left, 0), 1))[0]:
            data = os.read(pipe, _LEASE_END.size * 512)
            if not data:
                return
            (lease_end,) = _LEASE_END.unpack(data[len(data) - _LEASE_END.size :])
        elif left <= 0:
            return


def _run_hooks_for_dead_keeper(boot: Boot) -> None:
    """In a gang, another member sends the alert, and a standby does where there is one."""
    alerts = boot.settings.on_event and len(boot.launch.members) == 1 and not boot.launch.standbys
    if alerts or boot.settings.teardown_seconds:
        record = boot.folder.load(boot.folder.attempts()[-1])
        if record.launch.id == boot.launch.id and not record.outcome:
            plan = plan_node(boot.settings, boot.launch, boot.site, record.attempt)
            hooks = Hooks(boot.folder, boot.secrets)
            if alerts:
                hooks.alert(plan, "end", record)
            hooks.tear_down(plan, State.LOST)
