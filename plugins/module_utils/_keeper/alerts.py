"""`job_on_event`: the user's command, with the result on its input."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
from typing import Mapping, Sequence

from .._job.environment import environment
from .._job.folder import JobFolder
from .._job.masking import mask
from .._job.plan import NodePlan
from .._job.record import NodeView, PastAttempt, Record
from .._job.result import merge
from .._node.storage import memory_file
from .logs.logfile import LogFile
from .ranks.diagnosis import describe_exit

_OUTPUT_KEPT = 16 << 10


class Alerts:
    def __init__(self, folder: JobFolder, secrets: Mapping[str, str]) -> None:
        self._folder, self._secrets = folder, secrets
        self._running: list[int] = []

    def pids(self) -> list[int]:
        return list(self._running)

    def send(self, plan: NodePlan, event: str, record: Record, history: Sequence[PastAttempt] = ()) -> None:
        """Blocks for `job_on_event_timeout` at most. What goes wrong is only logged."""
        job = merge([NodeView(record.node.host, record=record, history=tuple(history))])
        result = job.as_result() if job else {}
        try:
            said = self._run(plan, event, json.dumps({**result, "event": event}).encode() + b"\n")
        except OSError as error:
            said = f"could not be started: {error}"
        log = LogFile(self._folder.node_log(plan.attempt))
        lines = mask(said, self._secrets.values()).splitlines()
        log.write(os.fsencode("".join(f"[job_on_event] {line}\n" for line in lines)))
        log.close()

    def _run(self, plan: NodePlan, event: str, result: bytes) -> str:
        timeout = plan.settings.on_event_timeout
        # In memory, since a full disk is just the time for an alert.
        with open(memory_file("result"), "w+b") as source, open(memory_file("output"), "w+b") as output:
            source.write(result)
            source.seek(0)
            process = subprocess.Popen(
                plan.on_event,
                stdin=source,
                stdout=output,
                stderr=output,
                cwd=next(filter(os.path.isdir, (plan.workdir, plan.site.source_dir, plan.site.home, "/"))),
                env=environment(plan=plan.environ, secrets=self._secrets, keeper={"MUSTER_EVENT": event}),
                start_new_session=True,
            )
            self._running.append(process.pid)
            try:
                ending = describe_exit(process.wait(timeout)) if process.wait(timeout) else ""
            except subprocess.TimeoutExpired:
                ending = f"was ended after {timeout:g} s (job_on_event_timeout)"
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            self._running.remove(process.pid)
            output.seek(0)
            return f"{os.fsdecode(output.read(_OUTPUT_KEPT)).rstrip()}\n{ending}".strip()
