"""The options that make a launcher in the user's own command span the job's nodes."""

from __future__ import annotations

import os
from typing import Sequence

from .._job.model import Refusal
from .._job.plan import NodePlan
from .._runtimes import docker_options

_MODULES = {
    "torch.distributed.run": "torchrun",
    "accelerate.commands.launch": "accelerate-launch",
    "deepspeed.launcher.runner": "deepspeed",
}
# With one of these, the user has said where it runs.
_OWN_LAYOUT = {"nnodes", "standalone", "num_machines", "machine_rank", "hostfile", "H", "num_nodes", "node_rank"}
_ACCELERATE_MODES = {"cpu", "multi_gpu", "tpu", "use_fsdp", "use_deepspeed", "use_megatron_lm", "config_file"}


def launcher_in(argv: Sequence[str]) -> tuple[str, int]:
    """Its name, or nothing, and the place of its first option."""
    for at, word in enumerate(argv[:3]):
        is_program = at == 0 or (at == 1 and os.path.basename(argv[0]).startswith("python"))
        name = _MODULES.get(word) if argv[at - 1] == "-m" else os.path.basename(word) * is_program
        if name == "accelerate" and tuple(argv[at + 1 : at + 2]) == ("launch",):
            return "accelerate", at + 2
        if name in ("torchrun", "accelerate-launch", "deepspeed"):
            return name.partition("-")[0], at + 1
    return "", 0


def spanning(argv: Sequence[str], plan: NodePlan, hostfile: str) -> tuple[str, ...]:
    """The user's own options come after ours, and so count."""
    name, at = launcher_in(argv)
    given = _options(argv[at:])
    if not name or len(plan.launch.members) == 1 or given & _OWN_LAYOUT:
        return tuple(argv)
    nodes, master, port = len(plan.launch.members), plan.launch.master.address, plan.launch.port
    place = [f"--node_rank={plan.node_rank}", f"--master_addr={master}", f"--master_port={port}"]
    if name == "torchrun":
        ours = [f"--nnodes={nodes}", f"--nproc_per_node={plan.member.procs}", *place]
    elif name == "deepspeed":
        ours = ["--no_ssh", f"--hostfile={hostfile}", *place]
        if not given & {"num_gpus", "num_accelerators", "include", "i", "exclude", "e"}:
            ours.append(
                "--include=" + "@".join(f"{host}:{','.join(map(str, ids))}" for host, ids in slots(plan).items())
            )
    else:
        ours = [
            *(f"--num_machines={nodes}", f"--machine_rank={plan.node_rank}", f"--num_processes={plan.world_size}"),
            *(f"--main_process_ip={master}", f"--main_process_port={port}", "--deepspeed_multinode_launcher=standard"),
            *([] if given & _ACCELERATE_MODES or _has_accelerate_config(plan) else ["--multi_gpu"]),
        ]
    return (*argv[:at], *ours, *argv[at:])


def slots(plan: NodePlan) -> dict[str, list[int]]:
    """For DeepSpeed, which sets CUDA_VISIBLE_DEVICES from its own node's numbers and only counts the others."""
    found = {f"node-{rank}": list(range(member.procs)) for rank, member in enumerate(plan.launch.members)}
    visible = plan.environ.get("CUDA_VISIBLE_DEVICES", "")
    own = [name.strip() for name in visible.split(",")[: plan.member.procs]]
    if visible and not visible.startswith("-") and not has_only_its_own(plan):
        if len(own) < plan.member.procs or not all(map(str.isdecimal, own)):
            summary = (
                f"deepspeed needs the index of a GPU for each of {plan.member.procs} ranks, and the job has {visible}"
            )
            raise Refusal(
                summary, "Name that many indexes in job_gpus, or start the script without deepspeed's launcher."
            )
        found[f"node-{plan.node_rank}"] = list(map(int, own))
    return found


def has_only_its_own(plan: NodePlan) -> bool:
    """Whether the ranks are in a container that has just the job's GPUs, numbered from 0."""
    return plan.settings.runtime == "docker" and not docker_options.overrides(plan.runtime_args, "--gpus")


def own_words(words: Sequence[str]) -> Sequence[str]:
    """The launcher's own, which end at the program."""
    return words[: next((at for at, word in enumerate(words) if word.endswith(".py")), len(words))]


def _options(words: Sequence[str]) -> set[str]:
    return {word.partition("=")[0].lstrip("-").replace("-", "_") for word in own_words(words) if word.startswith("-")}


def _has_accelerate_config(plan: NodePlan) -> bool:
    cache = plan.environ.get("XDG_CACHE_HOME", f"{plan.site.home}/.cache")
    return os.path.exists(f"{plan.environ.get('HF_HOME', f'{cache}/huggingface')}/accelerate/default_config.yaml")
