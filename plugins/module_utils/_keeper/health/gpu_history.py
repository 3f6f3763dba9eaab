"""What nvidia-smi and NVML have said of a job's GPUs, in a bounded size. Pure."""

from __future__ import annotations

import re
from typing import Iterable, Mapping, Optional, Sequence, Tuple

from ..._job.health import GpuEvent, GpuSamples, GpuSeries
from ..._job.reasons import GPU_LOST
from ..._node import nvidia_smi
from ..._node.gpus import Gpu
from ..._node.nvidia_smi import Row

_SAMPLED = ("utilization.gpu", "memory.used", "temperature.gpu", "power.draw")
_THROTTLE, _ECC = "clocks_throttle_reasons.active", "ecc.errors.uncorrected.volatile.total"
FIELDS = ("index", "uuid", "pci.bus_id", *_SAMPLED, _THROTTLE, _ECC)
MOST_POINTS, MOST_EVENTS = 120, 50
NEAR_SECONDS = 120

_SLOWED = 0x08 | 0x20 | 0x40 | 0x80
"""By the hardware, by heat or by the power supply. A busy GPU is at its power cap all the time, so that is left out."""
_XIDS_OF_A_NODE = {
    **dict.fromkeys((46, 62, 109, 110, 143, 151, 156, 158), "gpu_reset"),
    **dict.fromkeys((48, 64, 95, 140, 171, 172), "gpu_ecc"),
    **dict.fromkeys((74, 136, 155), "gpu_nvlink"),
    **dict.fromkeys((119, 120), "gpu_driver"),
    79: GPU_LOST,
}
"""Those for which NVIDIA's catalog asks for a reset or a reboot.

Xids 144 to 150 are left out: they are harmless or fatal by details that NVML's event lacks.
"""
_Values = Tuple[Optional[float], ...]


def _number(cell: str) -> float | None:
    """A field that a GPU cannot report comes as words, such as `[N/A]`."""
    return float(cell) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) else None


def _values(row: Row | None) -> _Values:
    if row is None:
        return (None,) * 5
    reasons = row[_THROTTLE]
    slowed = float(bool(int(reasons, 16) & _SLOWED)) if re.fullmatch(r"0x[0-9A-Fa-f]+", reasons) else None
    return (*(_number(row[field]) for field in _SAMPLED), slowed)


def _mean(samples: Iterable[_Values]) -> _Values:
    known = ([value for value in column if value is not None] for column in zip(*samples))
    return tuple(round(sum(values) / len(values), 2) if values else None for values in known)


class GpuHistory:
    def __init__(self, devices: Sequence[Gpu], interval: float) -> None:
        """A MIG device stands for its whole GPU."""
        self.indexes = {gpu.parent or gpu.uuid: gpu.index for gpu in devices}
        self._buses, self._interval = {gpu.parent or gpu.uuid: gpu.bus for gpu in devices}, interval
        self._points: list[list[dict[str, _Values]]] = []
        """Each but the last is merged into one sample."""
        self._ecc: dict[str, float] = {}
        self._events: list[GpuEvent] = []

    def add(self, at: float, said: str, *, has_failed: bool) -> None:
        rows, lost = {row["uuid"]: row for row in nvidia_smi.gpus_in(said, FIELDS)}, nvidia_smi.lost_in(said)
        # An older driver prints no more rows after its complaint, so there only the GPU that it names is gone.
        is_complete = bool(rows and not has_failed) or (nvidia_smi.NO_DEVICES in said and not rows)
        for uuid, index in self.indexes.items():
            errors = _number(rows[uuid][_ECC]) if uuid in rows else None
            if errors is not None and errors > self._ecc.setdefault(uuid, errors):
                self._ecc[uuid] = errors
                self._note(at, uuid, "has had an uncorrectable ECC error", "gpu_ecc")
            is_named = any(bus == self._buses[uuid] if bus else number == index for number, bus in lost)
            if uuid in rows and (fault := nvidia_smi.fault_in(rows[uuid])):
                self._note(at, uuid, fault, GPU_LOST)
            elif uuid not in rows and (is_complete or is_named):
                self._note(at, uuid, nvidia_smi.GONE, GPU_LOST)
        while at >= MOST_POINTS * self._interval:
            pairs = (self._points[start : start + 2] for start in range(0, len(self._points), 2))
            self._points = [[self._merged([self._merged(each) for each in pair])] for pair in pairs]
            self._interval *= 2
        while len(self._points) <= at // self._interval:
            self._points[-1:] = [*([self._merged(last)] for last in self._points[-1:]), []]
        self._points[-1].append({uuid: _values(rows.get(uuid)) for uuid in self.indexes})

    def add_xid(self, at: float, uuid: str, number: int) -> None:
        self._note(at, uuid, f"has reported Xid {number}", _XIDS_OF_A_NODE.get(number))

    def telling_event(self, at: float) -> GpuEvent | None:
        """The one that says most about a failure at this time."""
        near = [event for event in self._events if event.reason or at - event.at < NEAR_SECONDS]
        return max(
            near, key=lambda each: (each.reason == GPU_LOST, bool(each.reason), "Xid" in each.what), default=None
        )

    def samples(self) -> GpuSamples:
        points = list(map(self._merged, self._points))
        series = (GpuSeries(index, *zip(*(each[uuid] for each in points))) for uuid, index in self.indexes.items())
        return GpuSamples(self._interval, tuple(series), tuple(self._events))

    def _merged(self, samples: Sequence[Mapping[str, _Values]]) -> dict[str, _Values]:
        return {uuid: _mean([_values(None), *(each[uuid] for each in samples)]) for uuid in self.indexes}

    def _note(self, at: float, uuid: str, what: str, reason: str | None) -> None:
        """A fault that repeats is kept once, with its latest time."""
        event = GpuEvent(round(at, 1), self.indexes[uuid], what, reason)
        others = [each for each in self._events if (each.index, each.what) != (event.index, what)]
        self._events = [*others, event][-MOST_EVENTS:]
