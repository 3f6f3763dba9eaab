"""The steps before an attempt's ranks run. Each may block on a disk, and staging may take an hour: call them aside."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Mapping

from ..._job.codec import encode
from ..._job.environment import environment
from ..._job.folder import JobFolder
from ..._job.model import Staged
from ..._job.plan import NodePlan, plan_node
from ..._launchers.registry import engine_for
from ..._node.processes import TREE_VARIABLE, uptime
from ..._runtimes.base import Starter
from ..health.probes import with_probe
from ..logs.collector import Logs
from ..logs.logfile import LogFile
from ..logs.stream import Stream

if TYPE_CHECKING:
    from ..._node.mirror import Mirror


@dataclass(frozen=True)
class Launcher:
    name: str
    process: subprocess.Popen[bytes]
    output: Stream


class Startup:
    def __init__(self, plan: NodePlan, folder: JobFolder) -> None:
        self.plan, self.engine, self._folder = plan, engine_for(plan, folder), folder
        self.staged: Staged | None = None
        self.starters: list[Starter] = []
        self.launchers: list[Launcher] = []
        self.cancelled = False
        self.settled_at = 0.0
        """The uptime since which the plan has had the attempt's checkpoint."""
        self.busy = threading.Lock()
        """Held while a step changes the node. If it is free after `cancelled` was set, no step will do so again."""
        self._mirror: Mirror | None = None
        if plan.stage_source:
            from ..._node import mirror  # noqa: PLC0415 - a keeper that does not stage stays small

            keep_free = plan.settings.value("stage_keep_free")
            self._mirror = mirror.Mirror(plan.stage_source, plan.stage_dir, keep_free)

    def prepare(self, *, equip: bool) -> socket.socket | None:
        """Returns the socket that the shims connect to, unless the attempt has been cancelled."""
        if self._mirror:
            self._stage(self._mirror)
        self.engine.prepare()
        with self.busy:
            if self.cancelled:
                return None
            if equip:
                self.engine.equip()
            return self._listen()

    def resume_from(self, checkpoint: str) -> None:
        """After `prepare`, and before any rank gets its command. It does not block. No checkpoint is empty text."""
        plan = self.plan
        if checkpoint != plan.site.checkpoint:
            site = replace(plan.site, checkpoint=checkpoint)
            self.plan = self.engine.plan = plan_node(plan.settings, plan.launch, site, plan.attempt)
        self.settled_at = self.settled_at or uptime()

    def launch(self, logs: Logs) -> None:
        self.starters = self.engine.processes()
        for starter in self.starters:
            with self.busy:
                if self.cancelled:
                    return
                reader, writer = os.pipe()
                output = logs.add(reader, starter.name)
                with open(writer, "wb"):
                    self.launchers.append(Launcher(starter.name, self.spawn(starter, writer), output))

    def spawn(self, starter: Starter, output: int) -> subprocess.Popen[bytes]:
        """The caller holds `busy`."""
        runtime, ours = self.engine.runtime, {TREE_VARIABLE: self._folder.root}
        # The input is a nameless file, since a pipe could fill up.
        with tempfile.TemporaryFile() if starter.input else open(os.devnull, "r+b") as given:
            given.write(starter.input)
            given.seek(0)
            return subprocess.Popen(
                starter.argv,
                stdin=given,
                stdout=output,
                stderr=output,
                cwd=runtime.start_dir(self.plan),
                env=environment(plan=runtime.start_environ(self.plan), process=starter.env, keeper=ours),
                start_new_session=True,
            )

    def start_message(self, inherited: Mapping[str, str], secrets: Mapping[str, str]) -> dict[str, Any]:
        """What a shim needs in order to start its rank."""
        command, ours = self.engine.rank_command(), {"PWD": self.plan.workdir, TREE_VARIABLE: self._folder.root}
        environ = environment(process=self.engine.rank_environ(inherited), secrets=secrets, keeper=ours)
        return {
            "argv": command.argv,
            "group": command.signal_group,
            "slurm": self.plan.settings.backend == "slurm",
            "workdir": self.plan.workdir,
            "limits": self.engine.rank_limits(),
            "shell": encode(self.plan.site.shell),
            "environ": with_probe(environ, self.plan.settings, self._folder),
        }

    def release(self, *, keeps_container: bool) -> None:
        if self._mirror:
            self._mirror.release()
        if not keeps_container:
            self.engine.runtime.release(self.plan.settings, self._folder)

    def _stage(self, mirror: Mirror) -> None:
        plan = self.plan
        with contextlib.closing(LogFile(self._folder.node_log(plan.attempt))) as log:
            log.write(os.fsencode(f"[stage] mirroring {plan.stage_source} in {plan.stage_dir}\n"))
            staged = mirror.stage()
            log.write(os.fsencode(f"[stage] {plan.site.host} {staged}\n"))
        self.plan = plan_node(plan.settings, plan.launch, replace(plan.site, staged_dir=staged.path), plan.attempt)
        self.engine, self.staged = engine_for(self.plan, self._folder), staged

    def _listen(self) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        self._folder.bind(listener, self._folder.socket)
        listener.listen(socket.SOMAXCONN)
        return listener
