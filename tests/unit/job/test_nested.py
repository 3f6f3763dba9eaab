"""A launcher in the user's own command, under `job_launcher: node`."""

import shlex

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._launchers.nested import spanning

MEMBERS = (Member("a", "10.0.0.1", "eth0", 2), Member("b", "10.0.0.2", "eth0", 2))


def run(command, members=MEMBERS):
    settings = Settings("run", "node", command=tuple(shlex.split(command)), gpus=("2", "3"))
    site = Site(members[-1].host, "/nonexistent", 1000, {})
    plan = plan_node(settings, Launch("l", "l", "ada", 1, members, 7, 8), site, 1)
    return " ".join(spanning(plan.command, plan, "HOSTS"))


@pytest.mark.parametrize("launcher", ["accelerate launch", "accelerate-launch", "python -m accelerate.commands.launch"])
def test_accelerate_gets_the_layout_before_the_users_options(launcher):
    assert run(f"{launcher} --mixed_precision bf16 train.py --num_machines 9") == (
        f"{launcher} --num_machines=2 --machine_rank=1 --num_processes=4 --main_process_ip=10.0.0.1"
        " --main_process_port=7 --deepspeed_multinode_launcher=standard --multi_gpu"
        " --mixed_precision bf16 train.py --num_machines 9"
    )
    assert "--multi_gpu" not in run(f"{launcher} --use-fsdp train.py")


def test_deepspeed_runs_without_ssh_on_the_nodes_own_gpus():
    assert run("deepspeed train.py") == (
        "deepspeed --no_ssh --hostfile=HOSTS --node_rank=1 --master_addr=10.0.0.1 --master_port=7"
        " --include=node-0:0,1@node-1:2,3 train.py"
    )


@pytest.mark.parametrize(
    "command",
    [
        "torchrun --standalone t.py",
        "accelerate launch --num-machines 2 t.py",
        "deepspeed -H mine t.py",
        "./run.sh torchrun",
        "python t.py deepspeed",
        "accelerate env",
    ],
)
def test_a_command_with_its_own_layout_or_with_no_launcher_is_left_alone(command):
    assert run(command) == command


def test_on_one_node_nothing_is_added():
    assert run("accelerate launch train.py", MEMBERS[:1]) == "accelerate launch train.py"


def test_the_shape_of_the_job_and_defaults_are_placeholders():
    assert run("x @{NODE_RANK} @{WORLD_SIZE} @{NUM_GPU} @{UNSET:-@{RANK}/b}") == "x 1 4 2 1/b"
