"""Training under DDP, FSDP, transformers' Trainer or a stand-in for NCCL, in which a rank meets a fault on request.

The file `fault` in the output folder holds a fault's name and a rank. A fault ends when the file is emptied. A sleep
stands in for a GPU's work, so that many jobs fit on few cores.
"""

import argparse
import collections
import ctypes
import itertools
import os
import statistics
import threading
import time
from datetime import timedelta
from pathlib import Path

import stand_in_nccl
import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("kind", choices=["ddp", "fsdp", "trainer", "nccl"])
parser.add_argument("--step", type=float, default=0.4, help="seconds")
parser.add_argument("--timeout", type=float, default=1800, help="of a collective")
parser.add_argument("--chatter", action="store_true", help="every rank prints all the time")
parser.add_argument("--side-work", type=float, default=0, help="the seconds of each of rank 0's long tasks")
parser.add_argument("--never-starts", type=int, help="this rank stops before its first collective")
options = parser.parse_args()
RANK, OUTPUT = int(os.environ["RANK"]), Path(os.environ["MUSTER_OUTPUT"])
step_ends = collections.deque(maxlen=20)


def has(fault):
    return (OUTPUT / "fault").exists() and (OUTPUT / "fault").read_text().split() == [fault, str(RANK)]


def slow_down():
    """By 30% of the usual step."""
    time.sleep(0.3 * statistics.median(later - earlier for earlier, later in itertools.pairwise(step_ends)))


class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        while has("loader"):
            time.sleep(0.5)
        if has("slow_loader"):
            slow_down()
        return {"x": torch.full((32,), index % 7 / 7)}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.Linear(64, 32))

    def forward(self, x):
        time.sleep(options.step)
        if has("slow_model"):
            slow_down()
        return {"loss": (self.layers(x) - x).square().mean()}


def poll_for_ever():
    while has("absent"):
        time.sleep(0.05)


def read_shard():
    reader, writer = os.pipe()

    def release():
        while has("io"):
            time.sleep(0.5)
        os.close(writer)

    threading.Thread(target=release, daemon=True).start()
    with open(reader) as pipe:
        pipe.read()


def hold_the_lock():
    time.sleep(1.6)
    ctypes.PyDLL(None).sleep(38)


def take_another_path():
    arguments = torch.zeros(1), (RANK + 1) % dist.get_world_size()
    stand_in_nccl.enqueue(dist.broadcast, *arguments) if options.kind == "nccl" else dist.broadcast(*arguments)


def save_checkpoint(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        torch.save(torch.zeros(1000), OUTPUT / "checkpoint")
        time.sleep(0.1)


def evaluate(seconds):
    model, end = Model(), time.monotonic() + seconds
    while time.monotonic() < end:
        model(torch.zeros(32))


def compile_a_model(seconds):
    def backend(graph, _inputs):
        time.sleep(seconds)
        return graph

    torch.compile(torch.nn.Linear(2, 2), backend=backend)(torch.zeros(2))


def after_step(step):
    if not (has("slow_model") or has("slow_loader")):
        step_ends.append(time.monotonic())
    faults = {"absent": poll_for_ever, "io": read_shard, "lock": hold_the_lock, "mismatch": take_another_path}
    for name, fault in faults.items():
        if has(name):
            fault()
    if RANK == 0:
        (OUTPUT / "step").write_text(str(step))
    if RANK == 0 and options.side_work:
        long_task = {30: compile_a_model, 100: evaluate, 170: save_checkpoint}.get(step % 400)
        if long_task or step % 15 == 0:
            (long_task or save_checkpoint)(options.side_work if long_task else 2)


def chatter():
    while True:
        print("still here")
        time.sleep(0.5)


def train_with_trainer():
    from transformers import Trainer, TrainerCallback, TrainingArguments  # noqa: PLC0415 - only this kind has it

    class AfterStep(TrainerCallback):
        def on_step_end(self, args, state, control, **_more):
            after_step(state.global_step)

    settings = {"use_cpu": True, "disable_tqdm": True, "report_to": [], "save_strategy": "no", "ddp_backend": "gloo"}
    arguments = TrainingArguments(
        str(OUTPUT), per_device_train_batch_size=1, ddp_find_unused_parameters=False, **settings
    )
    Trainer(Model(), arguments, train_dataset=Data(), callbacks=[AfterStep()]).train()


def train():
    model = Model()
    if options.kind == "fsdp":
        from torch.distributed.fsdp import fully_shard  # noqa: PLC0415 - older releases lack it

        for part in (*model.layers, model):
            fully_shard(part)
    else:
        # A group of its own, so that a short timeout does not bind the start.
        group = dist.new_group(timeout=timedelta(seconds=options.timeout)) if options.timeout < 1800 else None
        model = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
    for step, batch in zip(itertools.count(1), torch.utils.data.DataLoader(Data())):
        model(**batch)["loss"].backward()
        model.zero_grad()
        after_step(step)


def train_ahead_of_the_gpu():
    model = Model()
    for step, batch in zip(itertools.count(1), torch.utils.data.DataLoader(Data())):
        model(**batch)["loss"].backward()
        for _bucket in range(3):
            stand_in_nccl.enqueue(dist.all_reduce, torch.zeros(64))
        model.zero_grad()
        if step % 2:
            stand_in_nccl.item()
        after_step(step)


def start_the_gpu():
    stand_in_nccl.start(lambda: has("gpu"))
    time.sleep(1e6 if options.never_starts == RANK else options.side_work * (RANK == 0))
    stand_in_nccl.enqueue(dist.broadcast, torch.zeros(1), 0)
    stand_in_nccl.item()


torch.set_num_threads(1)
if options.chatter:
    threading.Thread(target=chatter, daemon=True).start()
if options.kind == "nccl":
    start_the_gpu()
    train_ahead_of_the_gpu()
dist.init_process_group("gloo")
time.sleep(options.side_work * (RANK == 0))
dist.barrier()
train_with_trainer() if options.kind == "trainer" else train()
