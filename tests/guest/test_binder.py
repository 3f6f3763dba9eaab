"""Where the binder's ranks run and keep their memory, by the kernel's account. Only nvidia-smi is a stand-in."""

import json

import pytest

from tools.lab.lab import ROOT


@pytest.fixture(scope="module")
def rank(guest):
    guest.write("/opt/binder.sh", (ROOT / "roles/binder/files/binder.sh").read_text())

    def run(launcher):
        command = f"PATH=/opt/programs:$PATH {launcher} /opt/binder.sh python3 /opt/programs/placement.py"
        return json.loads(guest.run(command, "plain"))

    return run


@pytest.mark.parametrize(
    ("launcher", "cores", "node", "gpus"),
    [
        ("OMPI_COMM_WORLD_LOCAL_RANK=0", [2, 3], 1, "0"),
        ("OMPI_COMM_WORLD_LOCAL_RANK=1", [0, 1], 0, "1"),
        ("LOCAL_RANK=1 SLURM_LOCALID=0", [0, 1], 0, None),
        ("SLURM_LOCALID=0 CUDA_VISIBLE_DEVICES=1", [0, 1], 0, "1"),
        ("SLURM_LOCALID=0 taskset -c 1,2", [2], 1, "0"),
    ],
)
def test_a_rank_lands_on_its_gpus_numa_node(rank, launcher, cores, node, gpus):
    assert rank(launcher) == {"cores": cores, "pages_on": [node], "policy": f"prefer:{node}", "gpus": gpus}


def test_a_rank_never_leaves_the_cores_that_it_was_given(rank):
    placed = rank("SLURM_LOCALID=0 taskset -c 0")
    assert (placed["cores"], placed["policy"]) == ([0], "default")
