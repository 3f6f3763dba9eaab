"""binder.sh itself, on a stand-in for nvidia-smi and sysfs. tests/guest shows where ranks really land."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

BINDER = Path(__file__).resolve().parents[3] / "roles/binder/files/binder.sh"
CORE = min(os.sched_getaffinity(0))
GPUS = ("pci0000:10/0000:10:01.0/0000:1b:00.0", "pci0000:90/0000:90:01.0/0000:9d:00.0")
ADAPTERS = {
    "mlx5_0": ("pci0000:10/0000:10:01.0/0000:1c:00.0", 0, "4: ACTIVE"),
    "mlx5_1": ("pci0000:20/0000:20:01.0/0000:21:00.0", 0, "4: ACTIVE"),
    "mlx5_2": ("pci0000:90/0000:90:01.0/0000:9e:00.0", 1, "1: DOWN"),
    "mlx5_3": ("pci0000:a0/0000:a0:01.0/0000:a1:00.0", 1, "4: ACTIVE"),
    "mlx5_10": ("pci0000:a0/0000:a0:02.0/0000:a2:00.0", 1, "4: ACTIVE"),
}


@pytest.fixture
def bind(top, put, stand_in, tmp_path):
    """Runs a command under the binder, on a PATH that has no numactl."""
    (top / "sys/bus/pci/devices").mkdir(parents=True)
    for node, path in enumerate(GPUS):
        put(f"sys/devices/{path}/numa_node", f"{node}\n")
        device = put(f"sys/devices/{path}/local_cpulist", f"{CORE},9000-9003\n").parent
        (top / "sys/bus/pci/devices" / device.name).symlink_to(device)
    for name, (path, node, state) in ADAPTERS.items():
        put(f"sys/class/infiniband/{name}/ports/1/state", f"{state}\n")
        (top / f"sys/class/infiniband/{name}/device").symlink_to(
            put(f"sys/devices/{path}/numa_node", f"{node}\n").parent
        )
    stand_in("nvidia-smi", "echo '0, GPU-aa11, 00000000:1B:00.0'; echo '1, GPU-bb22, 00000000:9D:00.0'")
    for program in ("bash", "cut", "env", "grep", "printf", "readlink", "taskset", "tr", "true"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))

    def run(*command, **variables):
        env = {"PATH": str(tmp_path / "bin"), "_MUSTER_SYSFS": str(top / "sys"), **variables}
        argv = [BINDER, *command]
        return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    return run


def environment(done):
    assert done.returncode == 0, done.stderr
    return dict(line.split("=", 1) for line in done.stdout.splitlines())


@pytest.mark.parametrize(
    ("variables", "visible"),
    [
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "1", "SLURM_LOCALID": "0"}, "1"),
        ({"SLURM_LOCALID": "0", "CUDA_VISIBLE_DEVICES": "1,0"}, "1"),
        ({"SLURM_LOCALID": "1", "CUDA_VISIBLE_DEVICES": "GPU-bb,GPU-aa11"}, "GPU-aa11"),
        ({"SLURM_LOCALID": "1", "CUDA_VISIBLE_DEVICES": "MIG-x,MIG-y"}, "MIG-y"),
        ({"SLURM_LOCALID": "1", "CUDA_VISIBLE_DEVICES": "0,-1,1"}, "0"),
        ({"SLURM_LOCALID": "0", "CUDA_VISIBLE_DEVICES": ""}, ""),
        ({"SLURM_LOCALID": "09"}, "1"),
        ({"LOCAL_RANK": "1"}, None),
        ({"LOCAL_RANK": "1", "MUSTER_BIND_GPU": "narrow"}, "1"),
        ({"SLURM_LOCALID": "1", "MUSTER_BIND_GPU": "keep"}, None),
    ],
    ids=json.dumps,
)
def test_a_rank_gets_its_gpu_among_those_that_the_job_may_use(bind, variables, visible):
    assert environment(bind("env", **variables)).get("CUDA_VISIBLE_DEVICES") == visible


@pytest.mark.parametrize(
    ("rank", "variables", "ports"),
    [
        ("0", {}, "mlx5_0:1"),
        ("1", {}, "mlx5_10:1,mlx5_3:1"),
        ("0", {"NCCL_IB_HCA": "^mlx5_0"}, "mlx5_1:1"),
        ("1", {"NCCL_IB_HCA": "mlx5_1"}, "mlx5_10:1"),
        ("1", {"NCCL_IB_HCA": "=mlx5_1"}, "mlx5_1:1"),
        ("1", {"UCX_NET_DEVICES": "mlx5_0:1,mlx5_3:1"}, "mlx5_3:1"),
    ],
)
def test_the_nearest_active_adapters_that_the_job_admits_are_chosen(bind, rank, variables, ports):
    env = environment(bind("env", LOCAL_RANK=rank, MUSTER_BIND_NIC="1", **variables))
    assert (env["UCX_NET_DEVICES"], env["NCCL_IB_HCA"]) == (ports, f"={ports}")


def test_no_adapter_is_chosen_unless_asked_for_and_admitted(bind):
    assert "UCX_NET_DEVICES" not in environment(bind("env", LOCAL_RANK="0"))
    done = bind("env", LOCAL_RANK="0", MUSTER_BIND_NIC="1", UCX_NET_DEVICES="eth0")
    assert environment(done)["UCX_NET_DEVICES"] == "eth0"
    assert "NIC not bound" in done.stderr


def test_without_numactl_the_cores_are_still_bound(bind):
    done = bind("grep", "Cpus_allowed_list", "/proc/self/status", LOCAL_RANK="0")
    assert done.stdout.split()[1] == str(CORE)
    assert f"cores {CORE}; memory not bound: numactl is missing" in done.stderr


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [("numa_node", "-1", "the GPU has no NUMA node"), ("local_cpulist", "9000", "may use no core of NUMA node 0")],
)
def test_a_rank_with_no_near_cores_runs_unbound(bind, put, file, text, message):
    put(f"sys/devices/{GPUS[0]}/{file}", text)
    done = bind("env", SLURM_LOCALID="0")
    assert environment(done)["CUDA_VISIBLE_DEVICES"] == "0"
    assert message in done.stderr


def test_without_a_gpu_or_a_rank_the_command_runs_all_the_same(bind, stand_in):
    assert "give no rank" in bind("true").stderr
    stand_in("nvidia-smi", "echo 'No devices were found'; exit 6")
    done = bind("bash", "-c", "exit 7", LOCAL_RANK="0")
    assert (done.returncode, done.stdout) == (7, "")
    assert "nothing bound: no GPU" in done.stderr


def test_arguments_and_the_jobs_variables_arrive_unchanged(bind):
    words = ["", "a b", "--help", "$HOME", "*", "é\n'\""]
    assert bind("printf", r"%s\0", *words, LOCAL_RANK="0").stdout.split("\0")[:-1] == words
    own = dict.fromkeys(["rank", "node", "path", "id", "port", "cores", "HOSTNAME"], "the job's")
    done = bind("env", LOCAL_RANK="0", MUSTER_BIND_NIC="1", **own)
    assert own.items() <= environment(done).items()
    assert done.stderr.startswith(f"binder: {os.uname().nodename}, local rank 0: GPU 0")
