"""Train a small transformer under FSDP to predict the next byte of this very file.

Runs under torchrun, with NCCL on GPUs and gloo without. It writes checkpoints into the output folder, and resumes from
the newest. A step's batch is the same for any number of ranks, so a run that resumes, even on fewer nodes, ends with
the loss of an undisturbed one. On TERM or USR1 it writes a checkpoint and exits with 143.
"""

import argparse
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

BYTES, CONTEXT, WIDTH, LAYERS = 256, 32, 64, 2
INTERRUPTED = 128 + signal.SIGTERM


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(BYTES, WIDTH)
        self.positions = nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Linear(WIDTH, BYTES)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each byte of the windows from those before it."""
        hidden = self.tokens(windows[:, :-1]) + self.positions
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT, device=windows.device)
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        return nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), windows[:, 1:].flatten())


class Checkpoints:
    """Folders named step-N. Rank 0 writes `.metadata` into one when every rank has written its shard."""

    def __init__(self, folder: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.folder, self.model, self.optimizer = folder, model, optimizer

    def save(self, step: int, loss: float) -> None:
        dcp.save(self._state(loss), checkpoint_id=self.folder / f"step-{step}")
        if os.environ["LOCAL_RANK"] == "0":  # each node may have a folder of its own, or all may clear the same one
            for old in [each for each in self._steps("step-*") if each < step][:-1]:
                shutil.rmtree(self.folder / f"step-{old}", ignore_errors=True)
        dist.barrier()
        say(f"checkpoint at step {step}")

    def resume(self) -> tuple[int, float]:
        """Load the newest checkpoint, and return its step and loss. The step is 0 where there is none."""
        step = from_rank_0(max(self._steps("step-*/.metadata"), default=0))
        if not step:
            return 0, float("nan")
        state = self._state(0.0)
        dcp.load(state, checkpoint_id=self.folder / f"step-{step}")
        set_state_dict(self.model, self.optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
        say(f"resumed from step {step}")
        return step, state["loss"].item()

    def _state(self, loss: float) -> dict[str, Any]:
        model, optimizer = get_state_dict(self.model, self.optimizer)
        return {"model": model, "optimizer": optimizer, "loss": torch.tensor(loss, dtype=torch.float64)}

    def _steps(self, pattern: str) -> list[int]:
        names = (path.relative_to(self.folder).parts[0] for path in self.folder.glob(pattern))
        return sorted(int(name.removeprefix("step-")) for name in names)


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def from_rank_0(value: Any) -> Any:
    box = [value]
    dist.broadcast_object_list(box)
    return box[0]


def share_of_batch(text: torch.Tensor, step: int, size: int) -> tuple[torch.Tensor, float]:
    """This rank's windows, and the weight of their mean loss. FSDP averages over ranks, whose shares may differ."""
    windows, ranks = text.unfold(0, CONTEXT + 1, 1), dist.get_world_size()
    picks = torch.randint(len(windows), (size,), generator=torch.Generator().manual_seed(step))
    own = picks[dist.get_rank() :: ranks]
    return windows[own if len(own) else picks[:1]], len(own) * ranks / size


def train(options: argparse.Namespace, device: torch.device, signals: list[int]) -> int:
    torch.manual_seed(0)
    model = Transformer()
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for part in (*model.blocks, model):
        fully_shard(part, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.lr)
    text = torch.tensor(list(Path(__file__).read_bytes()))
    say(f"training on {dist.get_world_size()} ranks with {dist.get_backend()}")

    checkpoints = Checkpoints(options.output, model, optimizer)
    done, loss = checkpoints.resume()

    for step in range(done + 1, options.steps + 1):
        windows, weight = share_of_batch(text, step, options.batch)
        local_loss = model(windows.to(device)) * weight
        local_loss.backward()
        optimizer.step()
        optimizer.zero_grad()

        # A signal may reach one rank only, or each at another step. This makes them all stop at the same one.
        totals = torch.tensor([local_loss.item(), len(signals)], device=device)
        dist.all_reduce(totals)
        loss, interrupted = totals[0].item() / dist.get_world_size(), bool(totals[1])

        last = step == options.steps
        if last or step == 1 or step % options.log_every == 0:
            say(f"step {step} loss {loss:.2f}")
        if last or interrupted or step % options.checkpoint_every == 0:
            checkpoints.save(step, loss)
        if interrupted and not last:
            say(f"interrupted at step {step}")
            return INTERRUPTED
        time.sleep(options.pace)
    say(f"final loss {loss:.6f}")
    return 0


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=positive, default=60)
    parser.add_argument("--batch", type=positive, default=24, help="of all ranks together")
    parser.add_argument("--checkpoint-every", type=positive, default=20, metavar="STEPS")
    parser.add_argument("--log-every", type=positive, default=10, metavar="STEPS")
    parser.add_argument("--pace", type=float, default=0.0, metavar="SECONDS", help="a pause after each step")
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--output", type=Path, default=os.environ.get("MUSTER_OUTPUT", "output"))
    options = parser.parse_args()

    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda received, _frame: signals.append(received))

    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", device_id=device)
    else:
        device = torch.device("cpu")
        torch.set_num_threads(1)  # More would only fight over a model of this size.
        dist.init_process_group("gloo")
    exit_code = train(options, device, signals)
    dist.destroy_process_group()
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
