"""A node's NVIDIA GPUs: which of them a job gets, whether they work, and whether they are free."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Collection, Iterable, Mapping, Optional, Sequence, Tuple

from .._job.model import Refusal, name_some
from .._job.reasons import GPU_LOST
from .._job.settings import Settings
from . import gpu_processes, nvidia_smi
from .gpu_processes import MPS_SERVER, GpuProcess
from .nvidia_smi import whole

# Only some cells show that a GPU needs a reset, among them the temperature and the performance state.
_FIELDS = (
    *("index", "uuid", "pci.bus_id", "memory.used", "memory.total", "utilization.gpu", "temperature.gpu", "pstate"),
    *("mig.mode.current", "driver_version", "name"),
)
_NO_SLICE = "is in MIG mode and has no MIG device"
# An idle GPU's figure wanders a little by itself.
_MEMORY_NOISE_MIB = 256


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or a MIG device."""

    index: str
    """In nvidia-smi's numbering. A MIG device has that of its GPU."""
    uuid: str
    """Empty for a GPU that is gone."""
    used_mib: int = 0
    processes: Tuple[GpuProcess, ...] = ()
    fault: str = ""
    """Why no rank can use it."""
    bus: str = ""
    model: str = ""
    driver: str = ""
    total_mib: Optional[int] = None
    busy_percent: Optional[int] = None
    parent: str = ""
    """Of a MIG device: the UUID of its GPU."""
    alias: str = ""
    """Of a MIG device: its name before driver 470, which CUDA still takes."""
    is_renumbered: bool = False
    """CUDA may count the node's GPUs differently from nvidia-smi, so only the UUID is sure to name this one."""

    @property
    def label(self) -> str:
        """For messages."""
        return self.uuid if self.parent else self.index

    @property
    def holders(self) -> tuple[GpuProcess, ...]:
        """The processes that make it taken."""
        return tuple(each for each in self.processes if not each.ignored)


class BrokenGpu(Refusal):
    """Its cause blames the node, so that the job is not restarted there."""

    def __init__(self, devices: Iterable[Gpu]) -> None:
        broken = [gpu for gpu in devices if gpu.fault]
        repair = "Create MIG devices" if broken[0].fault == _NO_SLICE else "Reset it or reboot the node"
        summary = name_some([obstacle(gpu) for gpu in broken], 4)
        super().__init__(summary, f"{repair}, or leave it out with job_gpus.")
        self.cause = replace(self.cause, reason=GPU_LOST)


def discover(environ: Mapping[str, str], ignore: Collection[str] = ()) -> tuple[Gpu, ...]:
    """The whole GPUs, and then the MIG devices. `ignore` is `job_gpu_ignore`."""
    rows = nvidia_smi.ask_gpus(_FIELDS, environ)
    found = [_whole_gpu(row) for row in rows]
    listed = _ask_processes(found, environ)
    for at, gpu in enumerate(found):
        own = [row for row in listed if row["gpu_uuid"] == gpu.uuid]
        found[at] = replace(gpu, processes=gpu_processes.on_one_gpu(own, gpu.used_mib, ignore))
    divided = {row["index"] for row in rows if row["mig.mode.current"] == "Enabled"}
    slices = nvidia_smi.ask_slices(environ) if divided else []
    empty = divided - {each.index for each in slices}
    found = [replace(gpu, fault=gpu.fault or _NO_SLICE) if gpu.index in empty else gpu for gpu in found]
    # CUDA does not count a broken GPU, counts MIG devices in place of GPUs, and under MPS counts only the server's.
    # Unless it is told otherwise, it counts the fastest model first.
    is_mixed = len({gpu.model for gpu in found}) > 1 and environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    served = {any(each.program == MPS_SERVER for each in gpu.processes) for gpu in found}
    is_renumbered = is_mixed or bool(divided) or len(served) > 1 or any(gpu.fault for gpu in found)
    found = [replace(gpu, is_renumbered=is_renumbered) for gpu in found]
    return (*found, *(each for gpu in found for each in _slices_of(gpu, slices)))


def _whole_gpu(row: nvidia_smi.Row) -> Gpu:
    return Gpu(
        index=row["index"],
        uuid=row["uuid"] if row["uuid"].startswith("GPU-") else "",
        used_mib=whole(row["memory.used"]) or 0,
        fault=nvidia_smi.fault_in(row),
        bus=nvidia_smi.address(row["pci.bus_id"]),
        model=row["name"],
        driver=row["driver_version"],
        total_mib=whole(row["memory.total"]),
        busy_percent=whole(row["utilization.gpu"]),
    )


def _ask_processes(present: Sequence[Gpu], environ: Mapping[str, str]) -> list[nvidia_smi.Row]:
    """With a GPU gone, older drivers answer only a question that leaves it out."""
    arguments, left = nvidia_smi.query("compute-apps", gpu_processes.FIELDS), [gpu for gpu in present if gpu.uuid]
    choices = [[f"--id={gpu.index}"] for gpu in left] if len(left) < len(present) or not left else [[]]
    said = "\n".join(nvidia_smi.run([*arguments, *choice], environ) for choice in choices)
    return nvidia_smi.rows_in(said, gpu_processes.FIELDS)


def _slices_of(gpu: Gpu, slices: Sequence[nvidia_smi.Slice]) -> Iterable[Gpu]:
    """A process whose MIG device is not known counts on all of them."""
    own = [each for each in slices if each.index == gpu.index]
    placed = {pid for each in own for pid in each.pids}
    for each in own:
        processes = tuple(it for it in gpu.processes if it.pid in each.pids or it.pid not in placed)
        used, alias = sum(it.mib for it in processes), f"MIG-{gpu.uuid}/{each.place}"
        yield replace(gpu, uuid=each.uuid, used_mib=used, processes=processes, parent=gpu.uuid, alias=alias)


def select(present: Sequence[Gpu], visible: str | None) -> tuple[Gpu, ...]:
    """What a value of CUDA_VISIBLE_DEVICES leaves. A GPU in MIG mode stands for its first MIG device, as in CUDA."""
    chosen = [gpu for gpu in present if not gpu.parent] if visible is None else []
    for name in filter(None, map(str.strip, (visible or "").split(","))):
        if name.startswith("-"):  # CUDA ignores an invalid index and all that follows; -1 means none
            break
        is_uuid = name.startswith(("GPU-", "MIG-"))
        matches = [gpu for gpu in present if name in (gpu.index, gpu.alias) or (is_uuid and gpu.uuid.startswith(name))]
        if not matches:
            known = ", ".join(gpu.label for gpu in present) or "none"
            raise Refusal(f"there is no GPU {name} (it has {known})", "Correct job_gpus for this host.")
        chosen.append(matches[0])
    return tuple(next((each for each in present if gpu.uuid and each.parent == gpu.uuid), gpu) for gpu in chosen)


def ignored_by(settings: Settings) -> Collection[str]:
    return settings.value("job_gpu_ignore") or ()


def of_job(environ: Mapping[str, str], ignore: Collection[str] = ()) -> tuple[Gpu, ...]:
    """Those that the job may use, whether they work or not."""
    visible = environ.get("CUDA_VISIBLE_DEVICES")
    if (
        visible and "SLURM_JOB_ID" in environ and not nvidia_smi.program(environ)
    ):  # the allocation's word is all we have
        return tuple(Gpu(name, name) for name in visible.split(","))
    return () if visible == "" else select(discover(environ, ignore), visible)


def working(devices: Sequence[Gpu], count: int | None = None) -> tuple[Gpu, ...]:
    """Those without a fault. Raises BrokenGpu unless that is all of them, or at least `count`."""
    sound = tuple(gpu for gpu in devices if not gpu.fault)
    if len(sound) < min(count or len(devices), len(devices)):
        raise BrokenGpu(devices)
    return sound


def pinned(devices: Sequence[Gpu], environ: Mapping[str, str]) -> tuple[str, ...]:
    """Their UUIDs, if the ranks could find other GPUs under the numbers in this environment."""
    is_unsure = "CUDA_VISIBLE_DEVICES" in environ and any(gpu.is_renumbered for gpu in devices)
    return tuple(gpu.uuid for gpu in devices) if is_unsure else ()


def again(before: Sequence[Gpu], environ: Mapping[str, str], ignore: Collection[str]) -> tuple[Gpu, ...]:
    """The same GPUs as they are now."""
    if not (before and nvidia_smi.program(environ)):
        return tuple(before)
    now = {gpu.uuid: gpu for gpu in discover(environ, ignore)}
    return tuple(now.get(gpu.uuid) or replace(gpu, processes=(), fault=nvidia_smi.GONE) for gpu in before)


def is_offered(environ: Mapping[str, str]) -> bool:
    """Whether the ranks may see a GPU, without asking the driver."""
    return bool(environ.get("CUDA_VISIBLE_DEVICES", nvidia_smi.program(environ)))


def listed(processes: Sequence[GpuProcess]) -> str:
    return "; ".join([*map(str, processes[:4]), *([f"{len(processes) - 4} more"] if processes[4:] else [])])


def obstacle(gpu: Gpu) -> str:
    """Why no job can start on it. Empty if one can."""
    if gpu.fault:
        return f"GPU {gpu.label} {gpu.fault}"
    return f"GPU {gpu.label} is in use ({listed(gpu.holders)})" if gpu.holders else ""


@dataclass(frozen=True)
class Held:
    """What GPUs carry beyond what they did before the job."""

    by_processes: Tuple[str, ...] = ()
    """Each such GPU with its new processes, in words."""
    memory: bool = False
    """It may have no process to own it. On GH200 and GB200 the page cache counts as used, and stays."""


def still_held(before: Sequence[Gpu], now: Sequence[Gpu]) -> Held:
    """Raises BrokenGpu if one of them no longer works."""

    def mib(gpu: Gpu) -> int:
        return gpu.used_mib - sum(each.mib for each in gpu.processes if each.ignored)

    pairs, named = list(zip(before, working(now))), []
    for old, new in pairs:
        fresh = [each for each in new.holders if each.pid not in {it.pid for it in old.holders}]
        named += [obstacle(replace(new, processes=tuple(fresh)))] if fresh else []
    return Held(tuple(named), any(mib(new) > mib(old) + _MEMORY_NOISE_MIB for old, new in pairs))
