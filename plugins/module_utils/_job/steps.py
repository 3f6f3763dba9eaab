"""The training steps that an attempt has logged."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class Steps:
    counter: str
    """The kind of line or progress bar that gave them. Steps of different counters cannot be compared."""
    first: int
    last: int
    count: int = 1
    """How many different steps were read."""
    seconds: float = 0
    """From the first to the last."""
    is_sure: bool = True
    """False for a bar or a line with no loss, which may count something else."""
    rises: bool = True
    """False once a step was lower than the one before, as when each epoch counts from 0."""
    epoch: Optional[int] = None
    """That of the first step, where the step does not include it."""
    says_resumed: bool = False
    """The program said so before its first step."""
    before: float = 0
    after: float = 0
    """Seconds of training before the first step and after the last. The coordinator fills them in."""

    @property
    def stride(self) -> float:
        """The mean distance between two logged steps."""
        return (self.last - self.first) / max(self.count - 1, 1)
