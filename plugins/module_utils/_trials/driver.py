"""A host's one rank: it runs the trials in turn inside the container, and keeps the series' results up to date."""

# A program of its own, which has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import argparse
import contextlib
import io
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

from .._job.masking import Masker
from .._job.model import State
from .._node import processes
from . import caches, mllog
from .score import Series, Trial

_KILL_SECONDS = 30


class Output:
    """A trial's output, on its way to the trial's log, the job's log and the scoring."""

    def __init__(self, file: io.FileIO, secrets: list[str]) -> None:
        self._file, self._masker = file, Masker(secrets)
        self.run = mllog.Run()
        self.fault = ""

    def write(self, data: bytes) -> None:
        self.run.feed(data)
        self._pass_on(self._masker.feed(data))

    def finish(self) -> None:
        self.run.feed(b"\n")
        self._pass_on(self._masker.finish())

    def _pass_on(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self.fault = f"its log cannot be written: {error.strerror}"


class Driver:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._series = Series(options.benchmark, options.system, (Trial(),) * options.count)
        self._stamp = time.strftime("%y%m%d%H%M%S") + f"{time.time_ns() % 10**9:09}"
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped_by = 0
        with open("/proc/self/environ", "rb") as file:  # as given, before Python added its locale
            entries = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0") if entry]
        self._environ = {name: value for name, _sign, value in entries}

    def run(self) -> int:
        processes.adopt_orphans()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop)
        for index in range(1, self._options.count + 1):
            if not self._stopped_by:
                self._try(index)
        score, reason = self._series.ended().score
        print(f"No score: {reason}" if score is None else f"Score: {score:.3f} s", flush=True)
        return 128 + self._stopped_by if self._stopped_by else int(not self._series.has_succeeded)

    def _stop(self, number: int, _frame: object = None) -> None:
        self._stopped_by = number
        if self._child:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, number)

    def _try(self, index: int) -> None:
        trial = Trial(State.RUNNING, log=f"{self._options.logs}_{self._stamp}_{index}.log", started_at=time.time())
        self._keep(index, trial)
        try:
            with io.FileIO(str(trial.log), "x") as file:
                output = Output(file, [self._environ.get(name, "") for name in self._options.secret])
                output.write(f"Beginning trial {index} of {self._options.count}\n".encode())
                fault = self._clear_caches(output)
                code = None if fault or self._stopped_by else self._execute(index, output)
                output.finish()
            fault = fault or (f"it exited with {code}" if code else output.run.fault or output.fault)
            trial = replace(trial, exit_code=code, time=output.run.seconds)
        except OSError as error:
            fault = f"it could not be started: {error}"
        state = State.STOPPED if self._stopped_by else State.FAILED if fault else State.SUCCEEDED
        seconds, reason = trial.time if state is State.SUCCEEDED else None, fault if state is State.FAILED else None
        self._keep(index, replace(trial, state=state, time=seconds, reason=reason, ended_at=time.time()))
        print(f"Trial {index} {state.value}" + (f": {reason}" if reason else ""), flush=True)

    def _clear_caches(self, output: Output) -> str:
        if not self._options.caches:
            return ""
        problem = caches.ask(self._options.caches)
        fault = problem and f"the page cache was not dropped: {problem}"
        output.write(f"{fault or mllog.cache_clear(time.time())}\n".encode())
        return fault

    def _execute(self, index: int, output: Output) -> int:
        own = {"MUSTER_TRIAL": str(index), "DATESTAMP": self._stamp, "MASTER_PORT": _free_port()}
        reader, writer = os.pipe()
        with open(reader, "rb", buffering=0) as pipe:
            with open(writer, "wb") as end:
                child = self._child = subprocess.Popen(
                    self._options.command, stdout=end, stderr=end, env={**self._environ, **own}, start_new_session=True
                )
            if self._stopped_by:
                self._stop(self._stopped_by)
            self._follow(child, pipe, output)
            # What a trial leaves behind would hold the GPUs and slow the next one.
            processes.kill_all(lambda: processes.descendants(os.getpid()), _KILL_SECONDS)
            os.set_blocking(reader, False)
            output.write(pipe.readall() or b"")
        self._child = None
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        return child.returncode

    def _follow(self, child: subprocess.Popen[bytes], pipe: io.FileIO, output: Output) -> None:
        """A wrapper script dies of a stop at once, while the program under it may still be saving its state."""
        watched = [pipe]
        while child.poll() is None or (self._stopped_by and processes.descendants(os.getpid())):
            if select.select(watched, [], [], 0.1 if watched else 0.005)[0]:
                data = pipe.read(1 << 16)
                output.write(data)
                watched = watched if data else []

    def _keep(self, index: int, trial: Trial) -> None:
        """Readable by all, since this may be root and the keeper is not. The job's folder is private."""
        self._series = self._series.with_trial(index, trial)
        path = self._options.results
        try:
            with open(f"{path}.new", "w", encoding="ascii") as file:
                os.fchmod(file.fileno(), 0o644)
                json.dump(self._series.as_result(), file)
            os.replace(f"{path}.new", path)
        except OSError as error:
            print(f"The results cannot be recorded: {error}", flush=True)


def _free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--count", type=int, required=True)
    for name in ("--benchmark", "--system", "--logs", "--results"):
        parser.add_argument(name, required=True)
    parser.add_argument("--caches", help="the folder in which the server listens")
    parser.add_argument("--secret", action="append", default=[], help="a variable whose value is masked")
    ours = sys.argv.index("--")
    options = parser.parse_args(sys.argv[1:ours], argparse.Namespace(command=sys.argv[ours + 1 :]))
    sys.exit(Driver(options).run())
