"""Add up the ranks' numbers over gloo. With --forever, go on until a peer fails."""

import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank())
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()}: sum {total.item()}")
while "--forever" in sys.argv:
    dist.barrier()
    time.sleep(0.01)
dist.destroy_process_group()
