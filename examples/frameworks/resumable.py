"""What a script needs to survive restarts and stops, whatever its framework. Copy this file into your project."""

import os
import shutil
import signal
from pathlib import Path

import torch
import torch.distributed as dist

OUTPUT = Path(os.environ["MUSTER_OUTPUT"])
_MARK = "complete"


def folder_for(step: int) -> Path:
    return OUTPUT / f"checkpoint-{step}"


def _complete() -> list[Path]:
    return sorted((mark.parent for mark in OUTPUT.glob(f"checkpoint-*/{_MARK}")), key=step_of)


def step_of(folder: Path | None) -> int:
    return int(folder.name.removeprefix("checkpoint-")) if folder else 0


def newest() -> Path | None:
    """The checkpoint to resume from. A crash can leave a later one that is only half written."""
    return next(reversed(_complete()), None)


def mark_complete(step: int) -> None:
    """Call it on every rank, after saving into `folder_for(step)`. It keeps the two newest checkpoints."""
    dist.barrier()
    if dist.get_rank() == 0:
        (folder_for(step) / _MARK).touch()
        for old in _complete()[:-2]:
            shutil.rmtree(old)
    dist.barrier()


def mark_done() -> None:
    """Write the job's done file."""
    if dist.get_rank() == 0:
        (OUTPUT / "DONE").touch()


class Stop:
    """Notes TERM, and the USR1 that warns of Slurm's time limit. It replaces any earlier handlers."""

    def __init__(self) -> None:
        self._signalled = False
        for number in (signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self._signalled = True

    def requested(self, device: torch.device) -> bool:
        """Call it on every rank after each step. Signals arrive at different times, so the ranks agree on a step."""
        signalled = torch.tensor(int(self._signalled), device=device)
        dist.all_reduce(signalled)
        return bool(signalled)
