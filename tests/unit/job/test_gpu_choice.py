"""The ranks run on the GPUs that the job has reserved, or that Slurm has given it."""

import shlex

import pytest

from ansible_collections.muster.train.plugins.module_utils._backends.slurm import allocated_gpus
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, Refusal
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._launchers import nested
from ansible_collections.muster.train.plugins.module_utils._launchers.gpu_choice import require_reserved
from tools.lab.job import PROGRAMS

TWO = {"gpus": ("2", "3")}
ANY = {"options": {"job_gpus_per_node": 2}}
DOCKER = {"image": "i", "runtime": "docker"}


def plan(command, **fields):
    settings = Settings("run", command=tuple(shlex.split(command)), **fields)
    launch = Launch("l", "l", "ada", 1, (Member("a", "10.0.0.1", "eth0", 2),), 7, 8)
    return plan_node(settings, launch, Site("a", "/nonexistent", 1000, {}), 1)


@pytest.mark.parametrize(
    ("command", "fields", "words"),
    [
        ("env CUDA_VISIBLE_DEVICES=0 python t.py", TWO, "CUDA_VISIBLE_DEVICES=0, but the job reserves 2,3"),
        ("env CUDA_VISIBLE_DEVICES=0 python t.py", ANY, "whichever are free"),
        ("env CUDA_VISIBLE_DEVICES=0 python t.py", {"gpus": ()}, "reserves none"),
        ("env CUDA_VISIBLE_DEVICES=0 python t.py", {"env": {"CUDA_VISIBLE_DEVICES": "1"}}, "reserves 1"),
        ("sh -c 'CUDA_VISIBLE_DEVICES=$LOCAL_RANK python t.py'", TWO, "LOCAL_RANK"),
        ("accelerate launch --gpu_ids 0,1 t.py", TWO, "--gpu_ids 0,1"),
        ("deepspeed --num_gpus=2 t.py", TWO, "--num_gpus 2"),
        ("deepspeed --include localhost:1,2 t.py", TWO, "--include"),
        ("t.py", {"secret_env": ("CUDA_VISIBLE_DEVICES",)}, "job_secret_env"),
        ("t.py", {**TWO, **DOCKER, "runtime_args": ("--gpus", "device=0")}, r"\(device=0\)"),
        ("t.py", {**ANY, **DOCKER, "runtime_args": ("--device=nvidia.com/gpu=0",)}, "nvidia.com/gpu=0"),
        ("env CUDA_VISIBLE_DEVICES=0 t", {**TWO, **DOCKER, "runtime_args": ("--gpus=all",)}, "reserves 2,3"),
        ("env CUDA_VISIBLE_DEVICES=0 t", {**TWO, "image": "i", "runtime": "apptainer"}, "reserves 2,3"),
    ],
)
def test_a_second_choice_that_leads_off_the_reserved_gpus_is_refused(command, fields, words):
    with pytest.raises(Refusal, match=words):
        require_reserved(plan(command, **fields))


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("env CUDA_VISIBLE_DEVICES=5 python t.py", {}),
        ("env CUDA_VISIBLE_DEVICES=3 python t.py", TWO),
        ("env CUDA_VISIBLE_DEVICES= python t.py", ANY),
        ("sh -c 'echo CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES'", ANY),
        ("sh -c 'CUDA_VISIBLE_DEVICES=$LOCAL_RANK python t.py'", {"gpus": ("0", "1")}),
        ("deepspeed --include localhost:2,3 t.py --num_gpus 8", TWO),
        ("python t.py --gpu_ids 0 --include x", TWO),
        ("accelerate launch --gpu_ids all t.py", TWO),
        ("env CUDA_VISIBLE_DEVICES=0 python t.py", {**TWO, **DOCKER}),
        ("t.py", {**TWO, **DOCKER, "runtime_args": ("--device", "nvidia.com/gpu=all")}),
        ("t.py", {**DOCKER, "runtime_args": ("--gpus", "device=0")}),
    ],
)
def test_a_choice_among_the_reserved_gpus_stands(command, fields):
    assert require_reserved(plan(command, **fields)) is None


def test_deepspeed_gets_the_numbers_that_the_jobs_gpus_have_where_it_runs():
    assert nested.slots(plan("deepspeed t.py", **TWO, **DOCKER)) == {"node-0": [0, 1]}
    assert nested.slots(plan("deepspeed t.py", **TWO, **DOCKER, runtime_args=("--gpus=all",))) == {"node-0": [2, 3]}
    for names in (("GPU-a", "GPU-b"), ("3",)):
        with pytest.raises(Refusal, match="index of a GPU for each of 2 ranks"):
            nested.slots(plan("deepspeed t.py", gpus=names))


def under_slurm(visible):
    node = {"PATH": f"{PROGRAMS}/stand_in", "GPU_COUNT": "4", "SLURM_JOB_ID": "7", "SLURM_STEP_GPUS": "2,3"}
    own = node if visible is None else {**node, "CUDA_VISIBLE_DEVICES": visible}
    return ",".join(allocated_gpus.in_place_of(own, {**node, "CUDA_VISIBLE_DEVICES": "2,3"})) or visible


@pytest.mark.parametrize(
    ("visible", "gets"),
    [(None, "2,3"), ("0,1", "2,3"), ("1", "3"), ("3", "3"), ("GPU-2", "GPU-2"), ("", ""), ("-1", "-1")],
)
def test_under_slurm_numbers_count_within_the_allocation(visible, gets):
    assert under_slurm(visible) == gets


@pytest.mark.parametrize("visible", ["0,1,2", "GPU-0"])
def test_under_slurm_a_gpu_outside_the_allocation_is_refused(visible):
    with pytest.raises(Refusal, match="Slurm has given it 2,3"):
        under_slurm(visible)
