"""Reading nvidia-smi. It is the lab's stand-in, which has four GPUs here."""

import os

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._node import gpu_usage, gpus, reservations
from tools.lab.job import PROGRAMS


@pytest.fixture
def node(tmp_path):
    """Puts the stand-in into a state, and returns the environment that leads to it."""

    def node(processes="", visible=None, **states):
        for old in tmp_path.iterdir():
            old.unlink()
        (tmp_path / "gpu").write_text(processes)
        for state, text in states.items():
            (tmp_path / f"gpu.{state}").write_text(text)
        environ = {"PATH": f"{PROGRAMS}/stand_in", "GPU_USER": str(tmp_path / "gpu"), "GPU_COUNT": "4"}
        return environ if visible is None else {**environ, "CUDA_VISIBLE_DEVICES": visible}

    return node


def obstacles(environ, ignore=()):
    return list(filter(None, map(gpus.obstacle, gpus.of_job(environ, ignore))))


@pytest.mark.parametrize(("visible", "indexes"), [(None, "0123"), ("2,0", "20"), ("GPU-11", "1"), ("-1", ""), ("", "")])
def test_the_visible_devices_are_chosen(node, visible, indexes):
    assert "".join(gpu.index for gpu in gpus.of_job(node(visible=visible))) == indexes


def test_a_gpu_that_is_not_there_is_refused(node):
    with pytest.raises(Refusal, match=r"no GPU 7 \(it has 0, 1, 2, 3\)"):
        gpus.of_job(node(visible="7"))


def test_only_a_chosen_gpu_counts_as_in_use(node):
    reservations.require_free(gpus.of_job(node("9999001", "0,2")), [])
    with pytest.raises(Refusal, match=r"GPU 1 \(pid 9999001\)"):
        reservations.require_free(gpus.of_job(node("9999001")), [])


@pytest.mark.parametrize(
    "listed",
    [
        "9999001 258 /usr/libexec/gnome-remote-desktop-daemon",
        "9999001 301 /usr/NX/bin/nxnode.bin",
        "9999001 25 /usr/bin/kwin_wayland\n9999002 30 nvidia-cuda-mps-server",
        "9999001 9000 /opt/site/watcher --every=1,5",
    ],
)
def test_residents_and_ignored_programs_leave_a_gpu_free(node, listed):
    reservations.require_free(gpus.of_job(node(listed), ["watcher"]), [])


@pytest.mark.parametrize(
    ("listed", "unlisted", "named"),
    [
        ("9999001 30 nvidia-cuda-mps-server\n9999002 120 python", "0", "pid 9999002, python"),
        ("9999001 30 nvidia-cuda-mps-server", "9000", "pid 9999001, nvidia-cuda-mps-server"),
        ("9999001 40000 /home/eve/Xorg", "0", "pid 9999001, Xorg"),
        ("9999001 500 python train.py --token=a,b", "0", "pid 9999001, python"),
        ("9999001 [N/A] [Not Found]", "0", "pid 9999001"),
    ],
)
def test_a_strangers_work_counts_and_is_named_without_its_arguments(node, listed, unlisted, named):
    assert obstacles(node(listed, unlisted=unlisted)) == [f"GPU 1 is in use ({named})"]


def test_a_process_that_nvidia_smi_cannot_name_is_looked_up(node):
    with open("/proc/self/comm", encoding="utf-8") as file:
        name = file.read().strip()
    environ = node(f"{os.getpid()} 100 [Not Found]")
    assert f"pid {os.getpid()}, {name}, user " in obstacles(environ)[0]
    assert obstacles(environ, [name]) == []


@pytest.mark.parametrize("index", "013")
@pytest.mark.parametrize(
    ("state", "driver", "fault"),
    [("reset", {}, "requires a reset"), ("lost", {}, "is gone from"), ("lost", {"old": ""}, "is gone from")],
)
def test_one_broken_gpu_leaves_the_others_usable(node, index, state, driver, fault):
    present = gpus.of_job(node("9999001", **{state: index}, **driver))
    with pytest.raises(Refusal, match=f"^GPU {index} {fault}[^,]*Reset it") as refused:
        gpus.working(present)
    assert refused.value.cause.reason == "gpu_lost"

    sound = gpus.working(present, 3)
    assert {gpu.index for gpu in sound} == set("0123") - {index}
    assert [gpu.index for gpu in sound if gpu.holders] == ([] if index == "1" else ["1"])


def test_ranks_get_uuids_only_where_cuda_may_count_differently(node):
    def pinned(environ):
        return [uuid[:6] for uuid in gpus.pinned(gpus.of_job(environ), environ)]

    assert pinned(node(visible="3,2")) == []
    assert pinned(node(visible="3,2", lost="0")) == ["GPU-31", "GPU-21"]
    assert pinned(node(visible="1", mig="")) == ["MIG-10"]


def test_a_process_takes_only_its_own_mig_device(node):
    assert obstacles(node("9999001", "MIG-10", mig="")) == []
    assert "pid 9999001" in obstacles(node("9999001", "MIG-11", mig=""))[0]
    shown = gpu_usage.of_all(node("9999001", mig=""), ())
    assert [len(gpu.processes) for gpu in shown] == [0, 1, 0, 0]


def test_a_restart_waits_only_for_what_has_come_since_the_launch(node):
    before = gpus.of_job(node("9999001 900 forced"))

    def held(environ):
        return gpus.still_held(before, gpus.again(before, environ, ()))

    assert held(node("9999001 900 forced\n9999002 400 nxnode.bin", unlisted="90")) == gpus.Held()
    assert held(node(unlisted="9000")) == gpus.Held(memory=True)
    assert held(node("9999003 100 python")) == gpus.Held(("GPU 1 is in use (pid 9999003, python)",))
    with pytest.raises(Refusal, match=r"^GPU 2 is gone"):
        held(node(lost="2"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("00000000:3D:00.0, 0, 183359, 0, 37, P0, Disabled, 595.112.07, NVIDIA B200", ("0000:3D:00.0", 183359, 0)),
        ("0000000F:01:00.0, [N/A], [N/A], 4, 46, P0, [N/A], 595.91.07, NVIDIA GB10", ("000F:01:00.0", None, 4)),
        ("00000000:01:00.0, 0, 7982, 0, 36, P0, [N/A], 470.256.02, NVIDIA GeForce RTX 2080", ("0000:01:00.0", 7982, 0)),
    ],
)
def test_a_cell_that_a_model_cannot_report_is_no_fault(tmp_path, cells, expected):
    program = tmp_path / "nvidia-smi"
    program.write_text(f'#!/bin/sh\ncase $1 in --query-gpu=*) echo "0, GPU-a, {cells}" ;; esac\n')
    program.chmod(0o755)
    (gpu,) = gpus.working(gpus.of_job({"PATH": str(tmp_path)}))
    assert (gpu.bus, gpu.total_mib, gpu.busy_percent) == expected


def test_without_nvidia_smi_an_allocation_is_trusted_and_job_gpus_is_not(tmp_path):
    environ = {"PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "2,3"}
    assert [gpu.index for gpu in gpus.of_job({**environ, "SLURM_JOB_ID": "7"})] == ["2", "3"]
    with pytest.raises(Refusal, match="no GPU 2"):
        gpus.of_job(environ)
