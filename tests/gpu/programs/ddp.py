"""DDP with real work on the GPU. The file `fault` in the output folder names what rank 1 does wrong, until emptied."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

FAULT = Path(os.environ["MUSTER_OUTPUT"], "fault")
CYCLES_OF_A_STALL = 10**11  # about a minute


def has(fault):
    return dist.get_rank() == 1 and FAULT.exists() and FAULT.read_text() == fault


def slow_down():
    time.sleep(0.2)


class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        while has("loader"):
            time.sleep(0.5)
        return torch.randn(256, 1024)


torch.cuda.set_device(0)
dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
layers = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4)))
model = torch.nn.parallel.DistributedDataParallel(layers.cuda())
for step, batch in enumerate(torch.utils.data.DataLoader(Data()), 1):
    numbers = batch.cuda()
    if has("slow"):
        slow_down()
    if has("gpu"):
        torch.cuda._sleep(CYCLES_OF_A_STALL)
    loss = (model(numbers) - numbers).square().mean()
    loss.backward()
    model.zero_grad()
    print(f"step {step} loss {loss.item():.4f}")
    time.sleep(0.05)
