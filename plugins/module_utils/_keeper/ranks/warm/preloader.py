"""Keeps one warm process for `job_preload` from attempt to attempt, or says why the ranks start cold."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from typing import Any, Callable, Mapping

from ...._job.environment import environment
from ...._job.folder import JobFolder
from ...._job.model import Refusal
from ...._job.settings import Settings
from ...._launchers.python_command import PythonCommand
from ...._node import processes
from ...._runtimes.registry import runtime_for
from ...health.probes import is_wanted
from ...logs.collector import Logs
from ...loop import Loop, Task
from ..startup import Startup
from .handle import GoneError, Handle

_SWEEP_SECONDS = 10
_END_SECONDS = 10


class _ColdError(Exception):
    """Its text says why the ranks start cold."""


class Preloader:
    def __init__(self, loop: Loop, settings: Settings, folder: JobFolder, secrets: Mapping[str, str]) -> None:
        self._loop, self._settings, self._folder, self._secrets = loop, settings, folder, secrets
        self._modules: list[str] = list(settings.value("job_preload"))
        self._lock = threading.Lock()
        self._log_reader, self._log = os.pipe()
        """One pipe for all attempts, since a container's runtime holds it for as long."""
        self._warm: Handle | None = None
        self._basis: dict[str, object] = {}
        self._unsafe = ""
        """Why every further attempt starts cold."""
        self._loss = ""
        """Why the next one does."""
        self._ending: tuple[Task[None], float] | None = None

    def start_shims(self, startup: Startup, logs: Logs) -> bool:
        """False if the attempt must start its own. It blocks until the imports end or are cancelled."""
        with self._lock:
            with startup.busy:
                if startup.cancelled:
                    return False
                logs.add(os.dup(self._log_reader), "preload")
            try:
                self._fork(startup)
            except _ColdError as cold:
                self._discard()
                if not startup.cancelled:
                    self._say(f"the ranks start cold: {cold}")
                return False
            except (Refusal, OSError):
                self._discard()
                raise
            return True

    def pids(self) -> set[int]:
        """The processes that an attempt leaves to `sweep`. It may block."""
        warm = self._warm
        return {process.id.pid for process in warm.processes()} if warm else set()

    def sweep(self) -> bool:
        """Kill all that an attempt has left below the warm process. Whether that process stays. It may block."""
        if not self._lock.acquire(timeout=_SWEEP_SECONDS):
            self._warm = None  # so the attempt kills it
            return False
        try:
            if self._warm:
                self._loss = self._sweep(self._warm)
            if self._loss:
                self._discard()
            return self._warm is not None
        finally:
            self._lock.release()

    def has_ended(self) -> bool:
        """The first call begins to end the warm process, after the job's last attempt."""
        self._ending = self._ending or (self._loop.aside(self._discard), self._loop.now() + _END_SECONDS)
        return self._ending[0].is_set() or self._loop.now() > self._ending[1]

    def _fork(self, startup: Startup) -> None:
        loss, self._loss = self._loss, ""
        if self._unsafe or loss:
            raise _ColdError(self._unsafe or loss)
        command, began = startup.engine.python_command(), processes.uptime()

        def has_time() -> bool:
            return (
                not startup.cancelled
                and processes.uptime() < max(began, startup.settled_at) + self._settings.start_timeout
            )

        change = self._ask_for_forks(self._warm, startup, command, has_time) if self._warm else ""
        if change:
            self._say(f"importing again, since {change}")
            self._discard()
        if not self._warm:
            change = self._ask_for_forks(self._import(startup, command, has_time), startup, command, has_time)
            if change:
                raise _ColdError(change)
        self._say(f"the ranks are forks of a process that has imported {', '.join(self._modules)}")

    def _import(self, startup: Startup, command: PythonCommand, has_time: Callable[[], bool]) -> Handle:
        self._warm = warm = Handle(self._loop, self._folder)
        self._basis, step = _basis(startup, command), f"before import {self._modules[0]}"
        try:
            warm.start(startup, self._log, has_time)
            warm.send(**self._request(warm, startup, command))
            while "importing" in (message := warm.receive(has_time)):
                step = f"in import {message['importing']}"
        except GoneError as gone:
            message = {"unsafe": f"the warm process {gone} {step}"}
        except TimeoutError:
            if startup.cancelled:
                raise _ColdError from None
            limit = f"job_start_timeout ({self._settings.start_timeout:g} s)"
            message = {"unsafe": f"{limit} ran out {step}"}
        if "missing" in message:
            summary = f"job_preload has {message['missing']}, which {command.head[0]} does not find"
            raise Refusal(summary, "Install it there, or correct job_preload.")
        if "unsafe" in message:
            self._unsafe = message["unsafe"]
            raise _ColdError(self._unsafe)
        return warm

    def _request(self, warm: Handle, startup: Startup, command: PythonCommand) -> dict[str, Any]:
        """The warm process starts as the node's first rank would."""
        return {
            "job": self._settings.name,
            "modules": self._modules,
            "order": startup.start_message(_shim_environs(warm, startup)[0], self._secrets),
            "varying": _varying(startup),
            "interpreter": command.interpreter,
            "binder_words": len(command.binder),
            "head_words": len(command.head),
            "probe": self._folder.probe if is_wanted(self._settings, self._folder) else "",
        }

    def _ask_for_forks(
        self, warm: Handle, startup: Startup, command: PythonCommand, has_time: Callable[[], bool]
    ) -> str:
        """Returns what has changed since the imports, if that keeps the warm process from serving this attempt."""
        processes.wait_until(lambda: bool(startup.settled_at or startup.cancelled), math.inf)  # for its checkpoint
        changed = [name for name, value in _basis(startup, command).items() if self._basis[name] != value]
        if changed:
            return f"{changed[0]} has changed"
        environs = _shim_environs(warm, startup)
        order = startup.start_message(environs[0], self._secrets)
        warm.send(fork=environs, order=order, store_port=startup.engine.store_port)
        try:
            answer = warm.receive(has_time)
        except (GoneError, TimeoutError) as error:
            raise _ColdError(self._describe_loss(error)) from None
        if "no_store" in answer:
            raise _ColdError(f"torch's store could not be opened: {answer['no_store']}")
        startup.starters = warm.starters
        return str(answer.get("outdated", ""))

    def _sweep(self, warm: Handle) -> str:
        """Returns why the warm process cannot stay, if it cannot."""
        deadline = processes.uptime() + _SWEEP_SECONDS
        warm.send(sweep=True)
        try:
            is_swept = warm.receive(lambda: processes.uptime() < deadline)["swept"]
        except (GoneError, TimeoutError) as error:
            return self._describe_loss(error)
        return "" if is_swept else self._describe_loss(GoneError("could not end the last attempt's processes"))

    def _describe_loss(self, error: Exception) -> str:
        return f"the warm process, which had imported {', '.join(self._modules)}, {str(error) or 'gave no answer'}"

    def _discard(self) -> None:
        warm, self._warm = self._warm, None
        if warm:
            warm.kill()
            runtime_for(self._settings).release(self._settings, self._folder)

    def _say(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self._log, f"{text}\n".encode(errors="replace"))


def _shim_environs(warm: Handle, startup: Startup) -> list[dict[str, str]]:
    """What each of this attempt's shims would have been started with."""
    engine = startup.engine
    planned = engine.runtime.environ(startup.plan)
    return [environment(launcher=warm.environ, plan=planned, process=starter.env) for starter in engine.starters()]


def _varying(startup: Startup) -> list[str]:
    first, *others = (starter.env for starter in startup.engine.starters())
    return [name for name in first if any(other[name] != first[name] for other in others)]


def _basis(startup: Startup, command: PythonCommand) -> dict[str, object]:
    """What a fork cannot change. A placeholder such as the attempt's number may change any of it."""
    plan = startup.plan
    container = (plan.image, plan.runtime_args, plan.mounts, plan.env.get("MUSTER_DATA")) if plan.image else ()
    return {
        "the program": command,
        "the working directory": plan.workdir,
        "the container": container,
        "the number of ranks": _varying(startup),
    }
