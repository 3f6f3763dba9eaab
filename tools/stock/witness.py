"""Runs a training script unchanged, notes its step and weights, and strikes at fixed steps.

Usage: witness.py SCRIPT [ARGUMENT]...

It knows the script only through torch's optimizer hooks. The step is Adam's own count, so it is what the script has
really restored. The variable WITNESS has the orders, as JSON. The notes go to a folder that no node's fault reaches.
"""

import hashlib
import json
import os
import resource
import runpy
import signal
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

ORDERS = json.loads(os.environ["WITNESS"])
FOLDER = Path(ORDERS["folder"])
ATTEMPT, RANK = int(os.environ["MUSTER_ATTEMPT"]), int(os.environ["RANK"])
FAULTS = ORDERS["faults"].get(str(ATTEMPT), {})
LARGEST_FILE = 1000


def note(optimizer: Any) -> int | None:
    """Returns the number of finished steps, or None in the empty step with which DCP creates the optimizer's state."""
    if not optimizer.param_groups[0]["lr"]:
        return None
    step = max((int(state["step"]) for state in optimizer.state.values() if state), default=0)
    digest = hashlib.sha256()
    for weights in (weights for group in optimizer.param_groups for weights in group["params"]):
        local = weights.to_local() if hasattr(weights, "to_local") else weights
        digest.update(local.detach().cpu().numpy().tobytes())
    with (FOLDER / f"{ATTEMPT}-{RANK}.notes").open("a") as notes:
        print(json.dumps([ATTEMPT, RANK, step, digest.hexdigest()[:16]]), file=notes)
    return step


def before_step(optimizer: Any, *_: object) -> None:
    step = note(optimizer)
    if step == FAULTS.get("kill", -1) and RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    while step == FAULTS.get("hold", -1) and not (FOLDER / f"{ATTEMPT}.go").exists():
        time.sleep(0.3)


def after_step(optimizer: Any, *_: object) -> None:
    if note(optimizer) == FAULTS.get("cut", -1) and RANK == 0:
        if ORDERS["cut_after"]:
            sys.addaudithook(lambda event, _: die_in_next_write() if event == ORDERS["cut_after"] else None)
        else:
            die_in_next_write()


def die_in_next_write() -> None:
    """The kernel then kills the rank part-way through a file, whether Python, C++ or Rust writes it."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, LARGEST_FILE))


def replace(owner: Any, name: str, **forced: Any) -> None:
    real = getattr(owner, name)

    def on_cpu(*arguments: Any, **named: Any) -> Any:
        words = ("cpu" if isinstance(each, str) and each.startswith("cuda") else each for each in arguments)
        return real(*words, **{**named, **forced})

    setattr(owner, name, on_cpu)


def fix_the_order_of_sums() -> None:
    """DDP regroups its gradients after a process's first step, which changes the last bits of a sum of three."""
    replace(torch.nn.parallel.DistributedDataParallel, "__init__", find_unused_parameters=True)


def let_the_cpu_stand_in_for_cuda() -> None:
    """For a script that takes `cuda:LOCAL_RANK` whenever RANK is set."""
    torch.cuda.set_device = lambda _device: None
    torch.Tensor.pin_memory = lambda tensor: tensor
    replace(torch.Tensor, "to")
    replace(torch.nn.Module, "to")
    replace(torch, "load", map_location="cpu")
    replace(torch.nn.parallel.DistributedDataParallel, "__init__", device_ids=None)


if __name__ == "__main__":
    fix_the_order_of_sums()
    if ORDERS["needs_cuda"]:
        let_the_cpu_stand_in_for_cuda()
    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
