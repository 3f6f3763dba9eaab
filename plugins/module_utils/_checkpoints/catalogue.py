"""The coordinator's knowledge of the whole versions: which is best, who has its parts, and which are kept. Pure."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from typing import Iterable, Mapping, Sequence

from .._job.checkpoint import Checkpoint
from . import names
from .model import Answer, Version
from .series import is_behind, is_same_series

_KEPT = 2


def ranked(versions: Iterable[Version]) -> list[Version]:
    """The one to resume from comes first."""
    order = sorted(versions, key=_merit, reverse=True)
    # A script that writes `last.ckpt` beside a numbered file resumes from the former.
    alike = [
        each for each in order if each.step is not None and (each.step, each.root) == (order[0].step, order[0].root)
    ]
    first = [each for each in alike if names.LATEST.match(posixpath.basename(each.name))][:1]
    return first + [each for each in order if each not in first]


def _merit(version: Version) -> tuple[int, bool, bool, int, list[float]]:
    is_best = bool(names.BEST.search(posixpath.basename(version.name)))
    state = version.has_state + version.has_optimizer
    return state, not version.is_setback, not is_best, version.order, names.numbers_in(version.key)


class Catalogue:
    def __init__(self, hosts: Sequence[str]) -> None:
        self._hosts = hosts
        self._versions: dict[str, Version] = {}
        self._answers: dict[str, Answer] = {}
        """The last of each host."""
        self._withheld: set[str] = set()

    @property
    def offered(self) -> list[Version]:
        """Those that could be resumed from, the best first."""
        return ranked(each for each in self.versions if each.id not in self._withheld)

    def withhold(self, versions: Iterable[Version]) -> None:
        self._withheld.update(each.id for each in versions)

    @property
    def versions(self) -> list[Version]:
        return sorted(self._versions.values(), key=lambda version: version.order)

    @property
    def ports(self) -> dict[str, int]:
        return {host: answer.port for host, answer in self._answers.items() if answer.port}

    @property
    def clocks(self) -> dict[str, int]:
        return {host: answer.clock for host, answer in self._answers.items()}

    @property
    def kept_bytes(self) -> int:
        return sum(answer.kept_bytes for answer in self._answers.values())

    def hear(self, answers: Mapping[str, Answer]) -> None:
        self._answers.update((host, answer) for host, answer in answers.items() if answer.roots or not answer.problem)
        for version in (version for answer in answers.values() for version in answer.versions):
            if version.is_secured or version.id not in self._versions:
                self._versions[version.id] = version

    def add(self, version: Version) -> None:
        self._versions[version.id] = version
        self._withheld.discard(version.id)

    def keep_only(self, versions: Iterable[Version]) -> None:
        self._versions = {version.id: version for version in versions}

    def replaced_by(self, versions: Iterable[Version]) -> list[Version]:
        keys = {(each.root, each.key) for each in versions}
        return [each for each in self.versions if (each.root, each.key) in keys]

    def keepers(self, root: str) -> list[str]:
        """One host for each disk that the root is on."""
        return [host for host in self._hosts if host in self._answers and root in self._answers[host].roots]

    def sources(self, version: Version) -> tuple[tuple[str, ...], ...]:
        held = {host: self._answers[host].held.get(version.id, ()) for host in self.keepers(version.root)}
        return tuple(tuple(host for host in held if part in held[host]) for part in range(len(version.parts)))

    def is_at_hand(self, version: Version) -> bool:
        """A part that is gone is not missed if other nodes have saved the same tensors under the same names."""
        parts = list(zip(version.parts, self.sources(version)))
        there = {(name, file.content) for part, hosts in parts if hosts for name, file in part.files.items()}
        gone = [(name, file.content) for part, hosts in parts if not hosts for name, file in part.files.items()]
        return all(content and (name, content) in there for name, content in gone)

    def missed(self, version: Version) -> list[str]:
        """The writers of the parts that no node has."""
        return [part.host for part, hosts in zip(version.parts, self.sources(version)) if not hosts]

    def was_deleted(self, version: Version) -> bool:
        """Whether its path is gone from a disk on which it was written."""
        return any(version.id not in self._answers[host].in_place for _part, host in self._writers(version))

    def was_changed(self, version: Version) -> bool:
        """Whether a disk on which it was written no longer has all of that."""
        sources = self.sources(version)
        return any(host not in sources[part] for part, host in self._writers(version))

    def lacks_only_random_state(self, version: Version) -> bool:
        gone = [name for part, hosts in zip(version.parts, self.sources(version)) if not hosts for name in part.files]
        return bool(gone) and all(map(names.RANDOM_STATE.fullmatch, gone))

    def is_with_its_ranks(self, version: Version) -> bool:
        """Whether every node has written a shard, and still has that and its place in the job."""
        shards = [
            (part.node_rank, part.host)
            for part, hosts in zip(version.parts, self.sources(version))
            if part.host in hosts
            and any(names.STATE.fullmatch(it) and not names.RANDOM_STATE.fullmatch(it) for it in part.files)
        ]
        return shards == list(enumerate(self._hosts)) and len(shards) == len(version.parts)

    def _writers(self, version: Version) -> list[tuple[int, str]]:
        """Each part's number, with the host that looks after the disk on which it was written."""
        keepers = self.keepers(version.root)
        if len(keepers) == 1 < len(self._hosts):
            return [(number, keepers[0]) for number in range(len(version.parts))]
        return [(number, part.host) for number, part in enumerate(version.parts) if part.host in keepers]

    def copies_of(self, version: Version, count: int) -> dict[str, tuple[int, ...]]:
        """The parts that each host must fetch, so that so many others than one have each."""
        keepers = self.keepers(version.root)
        wanted: dict[str, tuple[int, ...]] = {}
        for part, hosts in enumerate(self.sources(version)):
            start = keepers.index(hosts[0]) if hosts else 0
            others = [host for host in keepers[start:] + keepers[:start] if hosts and host not in hosts]
            for host in others[: max(count + 1 - len(hosts), 0)]:
                wanted[host] = (*wanted.get(host, ()), part)
        return wanted

    def furthest(self, newest: Version) -> Version | None:
        """One of the same series that has trained for longer than the newest."""
        ahead = [each for each in self.offered if is_same_series(each, newest) and is_behind(newest, each)]
        return max(ahead, key=lambda each: (each.epoch or 0, each.step or 0), default=None)

    def worth_keeping(self, *, is_last: bool) -> list[Version]:
        """A setback is kept while the job rewrites it."""
        offered = self.offered
        secured = [each for each in offered if each.is_secured][:1]
        furthest = [self.furthest(each) for each in offered[:1]]
        kept = [*offered[: 1 if is_last else _KEPT], *secured, *filter(None, furthest), *self.versions[-1:]]
        return list({each.id: each for each in kept}.values())

    def describe(self, version: Version) -> Checkpoint:
        keepers, held = self.keepers(version.root), {host for hosts in self.sources(version) for host in hosts}
        hosts = tuple(host for host in self._hosts if host in held or len(keepers) == 1)
        path = self.path_of(version)
        return Checkpoint(
            path, version.step, version.time / 1000, hosts, version.layout, f"{version.root}/{version.name}"
        )

    def path_of(self, version: Version) -> str:
        root = next((self._answers[host].roots[version.root] for host in self.keepers(version.root)), version.root)
        return posixpath.join(root, version.name).rstrip("/")

    def secure(self, version: Version) -> Version:
        self.add(replace(version, is_secured=True))
        return self._versions[version.id]

    def whereabouts(self, version: Version) -> str:
        """A sentence for a version that a later attempt has fallen behind. Empty if it is gone."""
        hosts = next(iter(self.sources(version)), ())
        place = hosts and self._answers[hosts[0]].vaults.get(version.root)
        return (
            f"The checkpoint of step {version.step} is kept on {hosts[0]}, in {place}/versions/{version.id}."
            if place
            else ""
        )
