"""Fit a line under DistributedDataParallel, on CPUs. It saves every 100 steps, and resumes from what it saved."""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, required=True, help="the folder for the checkpoint and the curve")
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--crash-at", type=int, help="rank 1 fails at this step of the first attempt")
args = parser.parse_args()

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=0)
curve = SummaryWriter(args.out) if rank == 0 else None

checkpoint, done = args.out / "checkpoint.pt", 0
if checkpoint.exists():
    done, weights, state = torch.load(checkpoint)
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
    print(f"resumed from step {done}")

for step in range(done + 1, args.steps + 1):
    if step == args.crash_at and rank == 1 and os.environ["MUSTER_ATTEMPT"] == "1":
        raise RuntimeError("a crash on purpose")
    torch.manual_seed(step * dist.get_world_size() + rank)
    inputs = torch.randn(32, 8)
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0 and curve:
        print(f"step {step} loss {loss.item():.4f}")
        curve.add_scalar("loss", loss.item(), step)
        curve.flush()
        # A crash during the save must not damage the last checkpoint, so write another file and rename it.
        torch.save((step, model.state_dict(), optimizer.state_dict()), args.out / "partial.pt")
        (args.out / "partial.pt").replace(checkpoint)

dist.barrier()
dist.destroy_process_group()
