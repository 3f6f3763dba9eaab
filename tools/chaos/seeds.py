"""From a seed to a case: one job, and the faults that it meets in turn."""

import random
from dataclasses import dataclass
from enum import StrEnum

NODES = 3
FAULTS_A_SEED = 4
FAULTS_A_SELF_HEALING_SEED = 6
SEEDS_A_DECK = 7
"""Seeds 1 to 7 have every kind between them, as have 8 to 14, and so on. Under Slurm fewer kinds apply."""


class Way(StrEnum):
    DIRECT = "direct"
    MPIRUN = "mpirun"
    PRELOAD = "job_preload"
    APPTAINER = "Apptainer"
    DOCKER = "Docker"
    QUEUE = "job_queue"
    SLURM = "Slurm"
    TORCHRUN = "torchrun"


_LIGHT_WAYS = tuple(way for way in Way if way is not Way.TORCHRUN)
_HEALING_WAYS = tuple(way for way in _LIGHT_WAYS if way is not Way.SLURM)


class Kind(StrEnum):
    KILL_RANK = "kill a rank"
    FREEZE_RANK = "freeze a rank"
    KILL_SHIM = "kill a shim"
    FREEZE_SHIM = "freeze a shim"
    KILL_AGENT = "kill torchrun"
    FREEZE_AGENT = "freeze torchrun"
    KILL_KEEPER = "kill a keeper"
    FREEZE_KEEPER = "freeze a keeper"
    KILL_GUARDIAN = "kill a guardian"
    FREEZE_GUARDIAN = "freeze a guardian"
    KILL_BOTH = "kill keeper and guardian"
    FREEZE_ALL = "freeze keeper, guardian and shim"
    TERM_FROM_OUTSIDE = "send a rank and its shim TERM"
    LONG_LINE = "print a line that a pattern is slow on"
    STOP_NODE = "stop a node"
    CUT_POWER = "cut a node's power"
    SPLIT = "split the network"
    BLIP = "split it for less than the lease"
    FILL_DISK = "fill a disk"
    TRUNCATE_RECORD = "truncate a record"
    DELETE_RECORDS = "delete every record"
    READ_ONLY = "stop where nothing can be written"
    CLEAN_WITHOUT_NODE = "force a stop and a clean while a node is down"
    MOVE = "move the job to another host"
    KILL_CONTROLLER = "kill the controller"
    RACE = "launch, stop and heal at once"
    LOSSY_LINK = "make a link slow and lossy"
    HUNG_FILESYSTEM = "hang the filesystem of the records"
    GPU_FAULT = "fail a rank with a GPU fault"
    SECOND_FAULT = "cut a node's power, and kill a keeper of the next launch"


_TAKE_A_SPARE = (Kind.STOP_NODE, Kind.CUT_POWER, Kind.SPLIT, Kind.GPU_FAULT, Kind.SECOND_FAULT)
_TAKE_NONE = (
    *(Kind.KILL_RANK, Kind.KILL_SHIM, Kind.KILL_KEEPER, Kind.FREEZE_KEEPER, Kind.KILL_GUARDIAN, Kind.KILL_BOTH),
    *(Kind.FREEZE_ALL, Kind.BLIP, Kind.LOSSY_LINK, Kind.HUNG_FILESYSTEM),
)
_UNDER_SLURM = (
    *(Kind.KILL_RANK, Kind.FREEZE_RANK, Kind.KILL_SHIM, Kind.FREEZE_SHIM, Kind.KILL_KEEPER, Kind.FREEZE_KEEPER),
    *(Kind.TERM_FROM_OUTSIDE, Kind.LONG_LINE, Kind.STOP_NODE, Kind.CUT_POWER, Kind.SPLIT, Kind.BLIP),
)
"""The task that srun starts stands for the keeper. Such a job has no guardian, and no records on its nodes."""
WITH_A_CONTROLLER = tuple(kind for kind in Kind if kind not in (Kind.GPU_FAULT, Kind.SECOND_FAULT))


@dataclass(frozen=True)
class Fault:
    kind: Kind
    seed: int
    """Settles its victim, its moment and its variant."""


@dataclass(frozen=True)
class Case:
    seed: int
    way: Way
    ranks_a_node: int
    on_term: str
    """What the ranks do about SIGTERM."""
    faults: tuple[Fault, ...]
    ending: str
    spares: int = 1
    heals_itself: bool = False
    """No controller takes part between the launch and the ending."""


def case_of(seed: int) -> Case:
    deck, hand = divmod(seed - 1, SEEDS_A_DECK)
    dealer, dice = random.Random(f"deck {deck}"), random.Random(f"case {seed}")
    agents = [Kind.KILL_AGENT, Kind.FREEZE_AGENT]
    kinds = [kind for kind in WITH_A_CONTROLLER if kind not in agents]
    dealer.shuffle(kinds)
    # Only the first hand has torchrun, whose every start costs seconds.
    dealt = (agents + kinds)[hand * FAULTS_A_SEED :][:FAULTS_A_SEED]
    way = _LIGHT_WAYS[deck % len(_LIGHT_WAYS)] if hand else Way.TORCHRUN
    if way is Way.SLURM:
        dealt = dice.sample(_UNDER_SLURM, FAULTS_A_SEED)
    dice.shuffle(dealt)
    return Case(
        seed,
        way=way,
        ranks_a_node=dice.choice([1, 1, 2]),
        on_term=dice.choice(["die", "exit", "ignore"]),
        faults=tuple(Fault(kind, dice.getrandbits(32)) for kind in dealt),
        ending=dice.choice(["wait", "wait", "stop"]),
    )


def self_healing_case_of(seed: int) -> Case:
    """Half of its faults cost a node, and there is a spare for each and one more."""
    dice, half = random.Random(f"self-healing {seed}"), FAULTS_A_SELF_HEALING_SEED // 2
    dealt = [*dice.choices(_TAKE_A_SPARE, k=half), *dice.sample(_TAKE_NONE, half)]
    dice.shuffle(dealt)
    return Case(
        seed,
        way=_HEALING_WAYS[(seed - 1) % len(_HEALING_WAYS)] if seed % 20 else Way.TORCHRUN,
        ranks_a_node=dice.choice([1, 1, 2]),
        on_term=dice.choice(["die", "exit", "ignore"]),
        faults=tuple(Fault(kind, dice.getrandbits(32)) for kind in dealt),
        ending=dice.choice(["wait", "wait", "stop"]),
        spares=half + 1,
        heals_itself=True,
    )
