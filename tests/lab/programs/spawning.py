"""Joins the job's group, and then holds groups on ports of its own, as a script that starts its own ranks does."""

import os

import torch
import torch.distributed as dist


def add_up(name, **group):
    dist.init_process_group("gloo", **group)
    total, size = torch.ones(1), dist.get_world_size()
    dist.all_reduce(total)
    dist.destroy_process_group()
    assert total == size
    print(f"{name} has added up")


def work(rank):
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="12355")
    add_up("a spawned group", rank=rank, world_size=2)


if __name__ == "__main__":
    add_up("the job")
    add_up("its own group", init_method="tcp://localhost:12356", rank=0, world_size=1)
    torch.multiprocessing.spawn(work, nprocs=2)
