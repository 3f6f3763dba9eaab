"""What the nodes and the coordinator tell each other about checkpoints. A file's name is its path below its root."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Dict, Optional, Set, Tuple

Stamps = Set[Tuple[str, Tuple[int, int]]]
"""Files as they were at one moment: each one's name, with its size and time."""


@dataclass(frozen=True)
class File:
    size: int
    time: int
    """Of its last write, in milliseconds. A copy has the same."""
    is_sound: Optional[bool] = None
    """Whether it ends as its format says. None for a format that does not say."""
    step: Optional[int] = None
    epoch: Optional[int] = None
    has_state: bool = False
    """It holds more than weights: an optimizer, a step or an epoch."""
    has_optimizer: bool = False
    needs: Tuple[str, ...] = ()
    """The files beside it that it lists."""
    content: str = ""
    """Equal for equal tensors, where the format has checksums."""
    mode: int = 0o600
    link: str = ""
    """The target, if it is a symbolic link."""

    @property
    def stamp(self) -> tuple[int, int]:
        return self.size, self.time


@dataclass(frozen=True)
class Found:
    """What one node has of something that may be a checkpoint."""

    root: str
    key: str
    """The same on all nodes: the folder's name, or what the files' names have in common."""
    is_folder: bool
    files: Dict[str, File]
    pointers: Dict[str, File] = field(default_factory=dict)
    """Files beside it that name it, such as `latest`."""
    is_named: bool = False
    """It matches `job_checkpoints`."""
    is_settled: bool = False
    """It is named, and nothing has written to it for a while."""

    @property
    def stamps(self) -> Stamps:
        return {(name, file.stamp) for name, file in self.files.items()}


@dataclass(frozen=True)
class Part:
    """The files that one node has written."""

    host: str
    node_rank: int
    files: Dict[str, File]


@dataclass(frozen=True)
class Version:
    """A checkpoint as it was at one moment. A path that is written again has several."""

    id: str
    root: str
    key: str
    name: str
    """Of the file or folder that the ranks are given."""
    layout: str
    step: Optional[int]
    time: int
    order: int
    """Its time, or more where a later checkpoint comes from a node whose clock is behind."""
    origin: str
    """The user's launch that has written it, if that is known."""
    ranks: int
    parts: Tuple[Part, ...]
    has_state: bool
    is_rewritten: bool
    """The next save goes to the same files."""
    is_setback: bool = False
    """It comes from a restart that did not resume, and is behind what that restart was given."""
    is_secured: bool = False
    """All its copies were made."""
    epoch: Optional[int] = None
    has_optimizer: bool = False

    @property
    def size(self) -> int:
        return sum(file.size for part in self.parts for file in part.files.values())

    @property
    def files(self) -> list[tuple[str, File]]:
        return [each for part in self.parts for each in part.files.items()]

    @property
    def stamps(self) -> Stamps:
        return {(name, file.stamp) for name, file in self.files}


class Action(str, Enum):
    SURVEY = "survey"
    KEEP = "keep"
    """Note the version, and protect the part that this node has written."""
    FETCH = "fetch"
    """Get parts from other nodes, and change nothing that a rank would see."""
    LAY = "lay"
    """Set aside what is in the way, and put the version in its place."""
    PRUNE = "prune"


@dataclass(frozen=True)
class Errand:
    """The coordinator gives all nodes one at a time. A higher number cancels a lower one."""

    number: int
    action: Action
    version: Optional[Version] = None
    with_versions: bool = False
    """SURVEY: also list those that are noted."""
    released: Tuple[str, ...] = ()
    """SURVEY: the versions whose files are to be found again, although an attempt began with them."""
    wanted: Optional[Dict[str, Tuple[int, ...]]] = None
    """FETCH: the parts of which each host keeps a copy. None where every host needs all for its ranks."""
    sources: Tuple[Tuple[str, ...], ...] = ()
    """FETCH and LAY: for each part, the hosts that have it."""
    ports: Dict[str, int] = field(default_factory=dict)
    aside: Tuple[Tuple[str, ...], ...] = ()
    """LAY: the root and key of each checkpoint to set aside."""
    disowned: Tuple[Tuple[str, ...], ...] = ()
    """LAY and PRUNE: the host, root and key of what is no checkpoint of the job for as long as it stays the same."""
    deleted: Tuple[str, ...] = ()
    """LAY: the versions that the user has deleted on some node. What the others have of them is set aside."""
    retained: Tuple[str, ...] = ()
    """PRUNE: the versions that stay."""
    is_spread: bool = False
    """The version's root is on several disks."""
    is_frugal: bool = False
    """FETCH and LAY: of the other nodes' parts, a node gets only the small files."""
    is_last: bool = False
    """The job is ending, so no rank will write over what is in place."""


@dataclass(frozen=True)
class Answer:
    problem: str = ""
    notes: Tuple[str, ...] = ()
    roots: Dict[str, str] = field(default_factory=dict)
    """The path of each root that this node looks after. One node of those that share a folder does."""
    vaults: Dict[str, str] = field(default_factory=dict)
    found: Tuple[Found, ...] = ()
    clock: int = 0
    """The node's time when it began the survey, in milliseconds."""
    disowned: Tuple[Tuple[str, ...], ...] = ()
    """The root and key of each."""
    versions: Tuple[Version, ...] = ()
    held: Dict[str, Tuple[int, ...]] = field(default_factory=dict)
    """For each version, the parts that this node has whole."""
    in_place: Tuple[str, ...] = ()
    """The versions whose path exists here."""
    kept_bytes: int = 0
    port: int = 0


@dataclass(frozen=True)
class Shelf:
    """A node's part in its report."""

    is_ready: bool = False
    """No rank of an earlier launch can be writing any more."""
    changes: int = 0
    """It grows when the node's checkpoints change."""
    moved: int = 0
    """It grows while an errand gets on."""
    answered: int = 0
    answer: Optional[Answer] = None
    """To that errand, for as long as it is the present one."""
