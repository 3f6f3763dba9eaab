"""What a stalled job's processes are doing, saved before they are ended."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import Mapping, Sequence

from ..._job.health import Stack
from ..._job.model import Cause, Kind
from ..._node import processes

_STACK_SECONDS = 10
_PROCESSES_PER_RANK = 4
_STATES = {"R": "running", "S": "sleeping", "D": "blocked in the kernel", "T": "frozen", "t": "frozen"}


@dataclass(frozen=True)
class Examinee:
    name: str
    rank: int | None
    pids: Sequence[int]


def examine(
    examinees: Sequence[Examinee], stacks: Sequence[Stack], environ: Mapping[str, str]
) -> tuple[str, Cause | None]:
    """A report for people, and the one that stands out, if any does."""
    spy = shutil.which("py-spy", path=environ.get("PATH"))
    found = [(examinee, process) for examinee in examinees for process in map(processes.read, examinee.pids) if process]
    wanted = {pid for examinee in examinees if examinee.rank is not None for pid in examinee.pids[:_PROCESSES_PER_RANK]}
    dumps = {process.id.pid: _dump(spy, process) for _examinee, process in found if spy and process.id.pid in wanted}
    deadline = processes.uptime() + _STACK_SECONDS
    lines = ["\n    ".join((f"rank {stack.rank} was last seen in:", *stack.frames)) for stack in stacks]
    lines += [] if spy or stacks else ["Install py-spy where the job's PATH finds it to get Python stacks here."]
    for examinee, process in found:
        pid, where = process.id.pid, processes.waits_in(process.id.pid)
        lines.append(
            f"{examinee.name}: pid {pid} is {_STATES.get(process.state, process.state)}{where and f' in {where}'}"
        )
        if pid in dumps:
            lines.append(_collect(dumps[pid], deadline))
    for states in ("Tt", "D"):
        for examinee, process in found:
            if process.state in states:
                return "\n".join(lines), Cause(
                    Kind.STALL, f"{examinee.name} is {_STATES[process.state]}", rank=examinee.rank
                )
    return "\n".join(lines), None


def _dump(spy: str, process: processes.Process) -> subprocess.Popen[bytes]:
    argv = [spy, "dump", "--nonblocking", "--pid", str(process.id.pid)]
    return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def _collect(dump: subprocess.Popen[bytes], deadline: float) -> str:
    try:
        return os.fsdecode(dump.communicate(timeout=max(deadline - processes.uptime(), 0.1))[0])
    except subprocess.TimeoutExpired:
        dump.kill()
        return "py-spy gave no answer."
