"""The user's commands beside the ranks: `job_on_event` with the result on its input, and `job_teardown`."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from dataclasses import replace
from typing import Mapping, NamedTuple, Sequence

from .._job import credentials
from .._job.environment import environment
from .._job.folder import JobFolder
from .._job.masking import mask
from .._job.merge import merge
from .._job.model import State
from .._job.plan import NodePlan
from .._job.record import NodeView, PastAttempt, Progress, Record
from .._node import progress
from .._node.bash import ANY_LINE_ENDS
from .._node.storage import memory_file
from .logs.logfile import LogFile
from .ranks.diagnosis import describe_exit

_OUTPUT_KEPT = 16 << 10
_START_SECONDS = 1
_LOG_SECONDS = 1


class _Hook(NamedTuple):
    variable: str
    argv: Sequence[str]
    timeout: float
    env: Mapping[str, str]
    input: bytes = b""


class Hooks:
    def __init__(self, folder: JobFolder, secrets: Mapping[str, str]) -> None:
        self._folder, self._secrets = folder, secrets
        self._running: list[int] = []
        self._starting = threading.Lock()

    def pids(self) -> list[int]:
        """It waits for a hook that is being started, unless that hangs on a disk."""
        if self._starting.acquire(timeout=_START_SECONDS):
            self._starting.release()
        return list(self._running)

    def alert(self, plan: NodePlan, event: str, record: Record, history: Sequence[PastAttempt] = ()) -> None:
        """Blocks for `job_on_event_timeout` at most. What goes wrong is only logged."""
        alive, news = event not in ("restart", "end"), {"change": record.launch.news} if event == "heal" else {}
        view = NodeView(record.node.host, record=record, alive=alive, clock=time.time(), history=tuple(history))
        job = merge([replace(view, progress=_progress(record))])
        result = {key: value for key, value in job.as_result().items() if key != "spares"} if job else {}
        given = json.dumps({**result, "event": event, **news}).encode() + b"\n"
        newest = record.checkpoints.newest
        env = {"MUSTER_EVENT": event, **({"MUSTER_CHECKPOINT": newest.path} if newest else {})}
        self._run_and_log(plan, _Hook("job_on_event", plan.on_event, plan.settings.on_event_timeout, env, given))

    def tear_down(self, plan: NodePlan, state: State) -> None:
        """Blocks for `job_teardown_timeout` at most. What goes wrong is only logged."""
        lines = plan.settings.value("job_teardown")
        if lines:
            argv = ("bash", "-c", ANY_LINE_ENDS + "\n".join(lines))
            hook = _Hook("job_teardown", argv, plan.settings.teardown_seconds, {"MUSTER_STATE": state.value})
            self._run_and_log(plan, hook)

    def _run_and_log(self, plan: NodePlan, hook: _Hook) -> None:
        try:
            said = self._run(plan, hook)
        except OSError as error:
            said = f"could not be started: {error}"
        log = LogFile(self._folder.node_log(plan.attempt))
        lines = mask(said, credentials.to_mask(self._secrets, plan.site.environ)).splitlines()
        log.write(os.fsencode("".join(f"[{hook.variable}] {line}\n" for line in lines)))
        log.close()

    def _run(self, plan: NodePlan, hook: _Hook) -> str:
        timeout = hook.timeout
        # In memory, since a full disk is just the time for an alert.
        with open(memory_file("result"), "w+b") as source, open(memory_file("output"), "w+b") as output:
            source.write(hook.input)
            source.seek(0)
            with self._starting:
                process = subprocess.Popen(
                    hook.argv,
                    stdin=source,
                    stdout=output,
                    stderr=output,
                    cwd=next(filter(os.path.isdir, (plan.workdir, plan.site.source_dir, plan.site.home, "/"))),
                    env=environment(plan=plan.environ, secrets=self._secrets, keeper=hook.env),
                    start_new_session=True,
                )
                self._running.append(process.pid)
            try:
                ending = describe_exit(process.wait(timeout)) if process.wait(timeout) else ""
            except subprocess.TimeoutExpired:
                ending = f"was ended after {timeout:g} s ({hook.variable}_timeout)"
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            self._running.remove(process.pid)
            output.seek(0)
            return f"{os.fsdecode(output.read(_OUTPUT_KEPT)).rstrip()}\n{ending}".strip()


def _progress(record: Record) -> Progress | None:
    """A disk that hangs must not hold an alert back."""
    found: list[Progress | None] = []
    reader = threading.Thread(target=lambda: found.append(progress.of(record)), daemon=True)
    reader.start()
    reader.join(_LOG_SECONDS)
    return found[0] if found else None
