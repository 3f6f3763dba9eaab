"""Train a small network to tell three interleaved spirals apart, until it reaches a target accuracy on unseen points.

Runs under torchrun, with NCCL on GPUs and gloo without, and logs MLPerf's events. Each run has a seed of its own, so
the times of a series differ as those of a real benchmark do.
"""

import json
import math
import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

SPIRALS, TRAIN_SAMPLES, EVAL_SAMPLES, WIDTH = 3, 4096, 1024, 64
TARGET = 0.97


def log(key: str, value: object = None, **metadata: object) -> None:
    if dist.get_rank() == 0:
        kind = {"start": "INTERVAL_START", "stop": "INTERVAL_END"}.get(key.rpartition("_")[2], "POINT_IN_TIME")
        event = {"namespace": "", "time_ms": time.time_ns() // 10**6, "event_type": kind, "key": key, "value": value}
        print(f":::MLLOG {json.dumps({**event, 'metadata': metadata})}", flush=True)


def spirals(count: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    labels, radius = torch.randint(SPIRALS, (count,)), 0.1 + 0.9 * torch.rand(count)
    angle = 2 * math.pi * (1.5 * radius + labels / SPIRALS) + 0.2 * torch.randn(count)
    points = 3 * radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return points.to(device), labels.to(device)


def train(device: torch.device) -> bool:
    """Whether the target was reached."""
    batch, rate = int(os.environ.get("BATCHSIZE", "64")), float(os.environ.get("LR", "0.01"))
    rank, world = dist.get_rank(), dist.get_world_size()
    seed = torch.randint(2**31, (1,), device=device)
    dist.broadcast(seed, 0)
    torch.manual_seed(int(seed))
    log("init_start")
    log("seed", int(seed))
    log("global_batch_size", batch * world)
    log("train_samples", TRAIN_SAMPLES)
    log("eval_samples", EVAL_SAMPLES)
    layers = (nn.Linear(2, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, SPIRALS))
    network = nn.Sequential(*layers).to(device)
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.Adam(model.parameters(), rate)
    log("init_stop")

    log("run_start")
    (points, labels), (unseen, answers) = spirals(TRAIN_SAMPLES, device), spirals(EVAL_SAMPLES, device)
    for epoch in range(1, int(os.environ.get("NUMEPOCHS", "100")) + 1):
        log("epoch_start", epoch_num=epoch)
        for chosen in torch.randperm(TRAIN_SAMPLES)[: TRAIN_SAMPLES // world * world][rank::world].split(batch):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(points[chosen]), labels[chosen]).backward()
            optimizer.step()
        log("epoch_stop", epoch_num=epoch)
        log("eval_start", epoch_num=epoch)
        with torch.no_grad():
            accuracy = (network(unseen).argmax(dim=1) == answers).float().mean()
        dist.broadcast(accuracy, 0)
        log("eval_accuracy", float(accuracy), epoch_num=epoch)
        log("eval_stop", epoch_num=epoch)
        if accuracy >= TARGET:
            log("run_stop", status="success")
            return True
    log("run_stop", status="aborted")
    return False


def main() -> int:
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    try:
        return 0 if train(device) else 1
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    torch.seed()
    sys.exit(main())
