"""Running preflight's all-reduce in the background. Its output lies in a file with no name, so none can be left."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import subprocess
import tempfile
from dataclasses import dataclass, field
from typing import IO, Dict, Mapping, Optional, Sequence, Tuple

from ..._job.codec import encode
from ..._job.masking import mask
from ..._job.model import Member, Refusal
from ..._job.record import ProcessId
from ..._job.settings import Settings
from ..._node import detached, limits, processes, software
from ..base import Operation, controller_left
from ..source import Archive
from .inspect_node import planned

_RESULT = "muster-result "
_END = b"\nmuster-end\n"
_MOST_OUTPUT = 64 << 10


@dataclass(frozen=True)
class Seat:
    """This node's place in one group. A node has a seat, or none, in each round."""

    round: int
    address: str
    port: int
    first_rank: int
    world_size: int


@dataclass(frozen=True)
class Schedule:
    backend: str
    procs: int
    megabytes: int
    round_seconds: float
    seats: Tuple[Seat, ...]


@dataclass(frozen=True)
class Running:
    process: Optional[ProcessId] = None
    output: str = ""


@dataclass(frozen=True)
class Timing:
    round: int
    seconds: Optional[float] = None
    error: str = ""


@dataclass(frozen=True)
class Timings:
    rounds: Tuple[Timing, ...]
    last_words: str
    """For the rounds that it never came to."""


@dataclass(frozen=True)
class StartAllReduce(Operation[Running]):
    settings: Settings
    member: Member
    program: str
    schedule: Schedule
    secrets: Dict[str, str]
    seconds: float
    archive: Archive = field(default_factory=Archive)

    def perform(self) -> Running:
        with planned(self.settings, self.member, self.archive) as plan:
            environ = {"OMP_NUM_THREADS": "1", **plan.environ, **self.secrets}
        python = software.find_python(environ)
        if python is None:
            raise Refusal("python3 was not found", "Install it there, or set job_venv.")
        argv = [python, "-B", "-", json.dumps(encode(self.schedule))]
        wanted = limits.resolve({"memlock": "max"} if self.settings.ulimits is None else self.settings.ulimits)
        with tempfile.TemporaryFile() as output:
            process = detached.detach(lambda: self._run(argv, environ, wanted, output), self.seconds)
            return Running(process=process, output=f"/proc/{process.pid}/fd/{output.fileno()}")

    def _run(
        self, argv: list[str], environ: Mapping[str, str], wanted: Sequence[tuple[int, int, int]], output: IO[bytes]
    ) -> None:
        for which, soft, hard in wanted:
            resource.setrlimit(which, (soft, hard))
        program = self.program.encode()
        done = subprocess.run(argv, input=program, capture_output=True, env=environ, cwd="/", check=False)
        last = (done.stderr.decode(errors="replace").strip().splitlines() or [f"it ended with {done.returncode}"])[-1]
        said = f"{done.stdout[-_MOST_OUTPUT:].decode(errors='replace')}\n{last}"
        output.write(os.fsencode(mask(said, self.secrets.values())) + _END)
        output.flush()


@dataclass(frozen=True)
class AwaitAllReduce(Operation[Timings]):
    process: ProcessId
    output: str
    seconds: float

    def perform(self) -> Timings:
        def is_over() -> bool:
            return self._read().endswith(_END) or not processes.is_alive(self.process) or controller_left()

        try:
            processes.wait_until(is_over, self.seconds)
            lines = self._read()[: -len(_END)].decode(errors="replace").splitlines()
        finally:
            detached.dismiss(self.process)
        rounds = [Timing(**json.loads(line[len(_RESULT) :])) for line in lines if line.startswith(_RESULT)]
        return Timings(tuple(rounds), lines[-1][:300] if lines else "it did not end in time")

    def _read(self) -> bytes:
        if processes.is_alive(self.process):
            with contextlib.suppress(OSError), open(self.output, "rb") as file:
                return file.read()
        return b""
