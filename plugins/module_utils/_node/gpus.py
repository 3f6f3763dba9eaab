"""NVIDIA GPUs, as `nvidia-smi` reports them."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import dataclass
from enum import IntEnum
from typing import Mapping, Sequence, Tuple

from .._job.model import Refusal

_TIMEOUT = 30
_REMEDY = "Repair the driver, or set job_gpus to none to run without GPUs."
# An idle GPU's figure wanders a little by itself.
_MEMORY_NOISE_MIB = 256


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    used_mib: int = 0
    pids: Tuple[int, ...] = ()


def parse(devices: str, applications: str) -> tuple[Gpu, ...]:
    """A field that a GPU cannot report comes as `[N/A]` or `[Not Supported]`."""

    def rows(text: str, width: int) -> list[list[str]]:
        cells = ([cell.strip() for cell in line.split(",")] for line in text.splitlines())
        return [row for row in cells if len(row) == width]

    users = [(uuid, int(pid)) for uuid, pid in rows(applications, 2) if pid.isdecimal()]
    return tuple(
        Gpu(index, uuid, int(used) if used.isdecimal() else 0, tuple(pid for on, pid in users if on == uuid))
        for index, uuid, used in rows(devices, 3)
        if index.isdecimal()
    )


def _program(environ: Mapping[str, str]) -> str | None:
    return shutil.which("nvidia-smi", path=environ.get("PATH"))


def query(what: str, environ: Mapping[str, str]) -> str:
    """Nothing where there is no nvidia-smi."""
    program = _program(environ)
    if program is None:
        return ""
    argv = [program, what, "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(
            argv, capture_output=True, text=True, errors="replace", env=environ, timeout=_TIMEOUT, check=False
        )
    except subprocess.TimeoutExpired:
        raise Refusal(f"nvidia-smi gave no answer in {_TIMEOUT} s", _REMEDY) from None
    said = (done.stdout + done.stderr).strip()
    if done.returncode and "No devices were found" not in said:
        raise Refusal(f"nvidia-smi failed: {said[:300] or done.returncode}", _REMEDY)
    return done.stdout


def discover(environ: Mapping[str, str]) -> tuple[Gpu, ...]:
    devices = query("--query-gpu=index,uuid,memory.used", environ)
    return parse(devices, query("--query-compute-apps=gpu_uuid,pid", environ))


def select(present: Sequence[Gpu], visible: str | None) -> tuple[Gpu, ...]:
    """The GPUs that a value of CUDA_VISIBLE_DEVICES leaves."""
    if visible is None:
        return tuple(present)
    chosen = []
    for name in filter(None, map(str.strip, visible.split(","))):
        if name.startswith("MIG-"):  # slices are not in the list of whole GPUs
            chosen.append(Gpu(name, name))
        elif name.startswith("-"):  # CUDA ignores an invalid index and all that follows; -1 means none
            break
        else:
            matches = [
                gpu for gpu in present if name == gpu.index or (name[:4] == "GPU-" and gpu.uuid.startswith(name))
            ]
            if not matches:
                known = ", ".join(gpu.index for gpu in present) or "none"
                raise Refusal(f"there is no GPU {name} (it has {known})", "Correct job_gpus for this host.")
            chosen.append(matches[0])
    return tuple(chosen)


def of_job(environ: Mapping[str, str]) -> tuple[Gpu, ...]:
    visible = environ.get("CUDA_VISIBLE_DEVICES")
    if visible and "SLURM_JOB_ID" in environ and not _program(environ):  # the allocation's word is all there is
        return tuple(Gpu(name, name) for name in visible.split(","))
    return () if visible == "" else select(discover(environ), visible)


def is_offered(environ: Mapping[str, str]) -> bool:
    """Whether the ranks may see a GPU, without asking the driver."""
    return bool(environ.get("CUDA_VISIBLE_DEVICES", _program(environ)))


class Held(IntEnum):
    NOTHING = 0
    MEMORY = 1
    """With no process to own it. On GH200 and GB200 the page cache counts as used, and stays."""
    BY_PROCESS = 2


def still_held(before: Sequence[Gpu], now: Sequence[Gpu]) -> Held:
    """What the GPUs carry beyond what they did before the job."""
    pairs = [(old, new) for old in before for new in now if old.uuid == new.uuid]
    if any(set(new.pids) - set(old.pids) for old, new in pairs):
        return Held.BY_PROCESS
    return Held(any(new.used_mib > old.used_mib + _MEMORY_NOISE_MIB for old, new in pairs))
