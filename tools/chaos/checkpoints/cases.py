"""From a seed to a job that saves, and the faults that it meets in turn."""

import random
from dataclasses import dataclass
from enum import StrEnum

from tools.chaos.checkpoints.layouts import Layout
from tools.chaos.seeds import Case, Fault, Kind, Way

TAKE_A_DISK = (Kind.STOP_NODE, Kind.CUT_POWER, Kind.SPLIT)
_WAYS = (Way.DIRECT, Way.PRELOAD, Way.DIRECT, Way.QUEUE, Way.MPIRUN)


class Moment(StrEnum):
    BETWEEN = "between saves"
    IN_SAVE = "in a save"
    IN_COPY = "in a copy"
    AFTER_BURST = "right after three quick saves"
    BEFORE_SAVE = "before the attempt's first save"


@dataclass(frozen=True)
class SavingCase(Case):
    layout: Layout = Layout.DCP
    moments: tuple[Moment, ...] = ()
    """One for each fault."""
    shrinks: bool = False
    """The last node that it loses has no spare."""


def saving_case_of(seed: int) -> SavingCase:
    """Every moment comes twice. Every other fault or so makes a new launch, so that quick restarts never back off."""
    dice = random.Random(f"checkpoints {seed}")
    ends_launch = [*TAKE_A_DISK, dice.choice(TAKE_A_DISK), Kind.KILL_KEEPER]
    dice.shuffle(ends_launch)
    kinds = [kind for other in ends_launch for kind in (Kind.KILL_RANK, other)]
    by_parity = [dice.sample(list(Moment), len(Moment)) for _parity in range(2)]
    shrinks = seed % 4 == 0
    return SavingCase(
        seed,
        way=_WAYS[(seed - 1) % len(_WAYS)],
        ranks_a_node=dice.choice([1, 1, 2]),
        on_term="die",
        faults=tuple(Fault(kind, dice.getrandbits(32)) for kind in kinds),
        ending="wait",
        spares=sum(kind in TAKE_A_DISK for kind in kinds) - shrinks,
        heals_itself=True,
        layout=list(Layout)[(seed - 1) % len(Layout)],
        moments=tuple(moment for pair in zip(*by_parity, strict=True) for moment in pair),
        shrinks=shrinks,
    )
