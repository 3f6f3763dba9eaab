"""The tiny model, random data and options that the recipes share. Your own project has these already."""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist

BATCH = 16


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--max_steps", type=int, default=100)
    parser.add_argument("--save_steps", type=int, default=20)
    return parser


class Model(torch.nn.Module):
    """It learns to add eight numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))

    def forward(self, numbers: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.mse_loss(self.layers(numbers), numbers.sum(1, keepdim=True))}


def _numbers(rows: int, seed: int) -> torch.Tensor:
    return torch.randn(rows, 8, generator=torch.Generator().manual_seed(seed))


def dataset() -> list[dict[str, torch.Tensor]]:
    return [{"numbers": row} for row in _numbers(100 * BATCH, seed=0)]


def batch(step: int) -> torch.Tensor:
    """It depends only on step and rank, so a resumed run goes on with the right data."""
    return _numbers(BATCH, seed=step * dist.get_world_size() + dist.get_rank())
