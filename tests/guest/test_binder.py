"""Where the binder's ranks run and keep their memory, by the kernel's account. Only nvidia-smi is a stand-in."""

import json
import shlex

import pytest

from tests.guest.machine import PCI_DEVICES

# GPU 0 is on NUMA node 1, so that a binder that went by the rank's number alone would fail.
NVIDIA_SMI = "#!/bin/sh\n" + "".join(
    f"echo '{index}, GPU-5fd4f087-86f3-7a43-b711-4771313afc5{index}, 0000{address.upper()}'\n"
    for index, address in enumerate(reversed(PCI_DEVICES))
)
RANK = r"""
import json, os, re
ballast = b"x" * (16 << 20)
maps = [line for line in open("/proc/self/numa_maps") if re.search(r"anon=\d{4}", line)]
print(json.dumps({
    "cores": sorted(os.sched_getaffinity(0)),
    "pages_on": sorted({int(node) for line in maps for node in re.findall(r" N(\d)=", line)}),
    "policy": maps[0].split()[1],
    "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
}))
"""


@pytest.fixture(scope="module")
def rank(guest):
    guest.play("prepare", "--tags=binder", user="plain")
    guest.write("gpu/nvidia-smi", NVIDIA_SMI, "plain")

    def run(launcher):
        command = f"PATH=~/gpu:$PATH {launcher} ~/.local/share/muster/binder.sh python3 -c {shlex.quote(RANK)}"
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
