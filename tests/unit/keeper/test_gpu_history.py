"""The GPUs' samples and events. The lines are in the form of nvidia-smi's."""

import ctypes
import sys

import pytest

from ansible_collections.muster.train.plugins.module_utils._keeper.health import xids
from ansible_collections.muster.train.plugins.module_utils._keeper.health.gpu_history import (
    MOST_EVENTS,
    MOST_POINTS,
    GpuHistory,
)
from ansible_collections.muster.train.plugins.module_utils._node.gpus import Gpu

FIRST = "0, GPU-a, 00000000:1B:00.0, 90, 1000, 60, 300.5, 0x0000000000000004, 3\n"
SECOND = "1, GPU-b, 00000000:2E:00.0, [N/A], 2000, 90, [Not Supported], 0x0000000000000040, [N/A]\n"
COMPLAINT = "Unable to determine the device handle for GPU{}: Unknown Error\n"


@pytest.fixture
def history():
    history = GpuHistory([Gpu("0", "GPU-a", bus="0000:1B:00.0"), Gpu("1", "GPU-b", bus="0000:2E:00.0")], 15)
    history.add(0, FIRST + SECOND, has_failed=False)
    return history


def test_a_month_of_samples_and_events_has_a_bounded_size_and_keeps_its_figures(history):
    for at in range(600, 30 * 86400, 600):
        history.add(at, FIRST + SECOND, has_failed=False)
        history.add_xid(at, "GPU-a", 1000 + at)
    samples = history.samples()
    first, second = samples.series

    assert MOST_POINTS / 2 < len(first.watts) <= MOST_POINTS
    assert (len(first.watts) - 1) * samples.interval < 30 * 86400 <= len(first.watts) * samples.interval
    assert (set(first.watts), set(first.throttled), set(second.watts), set(second.throttled)) == (
        {300.5},
        {0},
        {None},
        {1},
    )
    assert len(samples.events) == MOST_EVENTS


@pytest.mark.parametrize(
    ("said", "has_failed", "reason"),
    [
        (FIRST + SECOND, False, None),
        (FIRST, False, "gpu_lost"),
        (FIRST + "Unable to determine the device handle for GPU1: 0000:2E:00.0: Unknown Error", True, "gpu_lost"),
        (FIRST.replace(", 3", ", 4") + SECOND, False, "gpu_ecc"),
        ("Failed to initialize NVML: Driver/library version mismatch", True, None),
        ("", False, None),
    ],
)
def test_only_a_new_fault_of_the_jobs_gpus_is_an_event(history, said, has_failed, reason):
    history.add(15, said, has_failed=has_failed)
    event = history.telling_event(20)
    assert (event and event.reason) == reason


@pytest.mark.parametrize(
    ("said", "events"),
    [
        (COMPLAINT.format("0000:2E:00.0"), ["GPU 1 is gone from nvidia-smi"]),
        (COMPLAINT.format(" 0000:1B:00.0") + SECOND, ["GPU 0 is gone from nvidia-smi"]),
        (COMPLAINT.format("0000:C4:00.0"), []),
        (FIRST + COMPLAINT.format("5: 0000:C4:00.0"), []),
        (FIRST + SECOND.replace(" 90,", " [GPU requires reset],"), ["GPU 1 requires a reset"]),
        ("No devices were found", ["GPU 0 is gone from nvidia-smi", "GPU 1 is gone from nvidia-smi"]),
    ],
)
def test_only_the_gpu_that_is_broken_is_blamed(history, said, events):
    history.add(15, said, has_failed=True)
    assert [(str(event), event.reason) for event in history.samples().events] == [(each, "gpu_lost") for each in events]


@pytest.mark.parametrize(
    ("xid", "reason"),
    [
        *((79, "gpu_lost"), (48, "gpu_ecc"), (74, "gpu_nvlink"), (136, "gpu_nvlink"), (155, "gpu_nvlink")),
        *((xid, "gpu_reset") for xid in (46, 62, 109, 110, 143, 156, 158)),
        *((xid, None) for xid in (13, 31, 45, 63, 94, 145, 149, 154)),
    ],
)
def test_an_xid_is_told_while_it_is_near_and_for_good_if_it_breaks_the_node(history, xid, reason):
    history.add_xid(100, "GPU-b", xid)
    assert (str(history.telling_event(110)), history.telling_event(110).reason) == (
        f"GPU 1 has reported Xid {xid}",
        reason,
    )
    assert bool(history.telling_event(1000)) == bool(reason)


def test_the_reader_prints_the_xids_of_its_gpus_until_the_driver_fails(monkeypatch, capsys):
    waits = [(10, 0, 0), (0, 7, 79), (0, 8, 31), (15, 0, 0)]

    def handle(_uuid, device):
        device._obj.value = 7

    def wait(_events, event, _milliseconds):
        status, event._obj.device, event._obj.data = waits.pop(0)
        return status

    calls = dict.fromkeys(("nvmlInit_v2", "nvmlEventSetCreate", "nvmlDeviceRegisterEvents"), lambda *_arguments: 0)
    nvml = type("Nvml", (), {**calls, "nvmlDeviceGetHandleByUUID": handle, "nvmlEventSetWait_v2": wait})
    monkeypatch.setattr(ctypes, "CDLL", lambda _name: nvml)
    monkeypatch.setattr(sys, "argv", ["xids.py", "GPU-a"])
    xids.main()
    assert capsys.readouterr().out == "GPU-a 79\n"
