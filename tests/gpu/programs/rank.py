"""A rank that all-reduces under NCCL until it is ended. With an argument, the last rank has that fault at step 3."""

import argparse
import itertools
import os
import signal
import time
from datetime import timedelta

import torch
import torch.distributed as dist


class Nowhere:
    """An array that reaches far beyond the memory at its start."""

    def __init__(self):
        self.start = torch.zeros(1, device="cuda")
        self.__cuda_array_interface__ = {**self.start.__cuda_array_interface__, "shape": (1 << 38,), "strides": None}


FAULTS = {
    "none": lambda: None,
    "allocate": lambda: torch.empty(1 << 40, dtype=torch.uint8, device="cuda"),
    "bad_index": lambda: float(torch.zeros(4, device="cuda")[torch.tensor([9], device="cuda")]),
    "bad_address": lambda: float(torch.as_tensor(Nowhere(), device="cuda").sum()),
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "leave": lambda: os._exit(0),
    "hang": signal.pause,
}

parser = argparse.ArgumentParser()
parser.add_argument("fault", choices=FAULTS, nargs="?", default="none")
parser.add_argument("--timeout", type=float, default=120, help="of a collective, in seconds")
parser.add_argument("--hold", type=float, default=0.01, help="the share of the GPU's memory to take")
parser.add_argument("--ignore-term", action="store_true")
options = parser.parse_args()
if options.ignore_term:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("nccl", device_id=device)
held = torch.empty(int(options.hold * torch.cuda.mem_get_info()[1]), dtype=torch.uint8, device=device)
# A group of its own, so that a short timeout does not bind the start.
group = dist.new_group(timeout=timedelta(seconds=options.timeout))
print(f"pid {os.getpid()}")

for step in itertools.count(1):
    if step == 3 and dist.get_rank() == dist.get_world_size() - 1:
        FAULTS[options.fault]()
    ones = torch.ones(1 << 16, device=device)
    dist.all_reduce(ones, group=group)
    print(f"step {step} sum {ones[0].item():g}")
    time.sleep(0.2)
