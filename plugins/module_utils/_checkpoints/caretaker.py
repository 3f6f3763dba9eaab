"""Runs the coordinator's errands on one node. Every method may block on a disk or a peer, and one runs at a time."""

from __future__ import annotations

import contextlib
import errno
import posixpath
import time
from dataclasses import dataclass, replace
from typing import Sequence

from .._job.plan import NodePlan
from .._node import snapshot, vaults
from . import copying
from .finder import Finder, is_being_written
from .laying import Layer
from .ledger import Ledger
from .model import Action, Answer, Errand, File, Found, Version
from .roots import SOURCE, Root
from .serving import Server
from .vault import Vault, require_plain

_SMALL = 1 << 20


@dataclass(frozen=True)
class _Post:
    root: Root
    vault: Vault
    ledger: Ledger
    layer: Layer
    finder: Finder


class Caretaker:
    def __init__(self, plan: NodePlan, roots: Sequence[Root], folder: str, key: str) -> None:
        """`roots` are those that this node looks after, and `folder` is for the links to their vaults."""
        self._plan, self._key, self._host, self._job = plan, key, plan.site.host, plan.settings.name
        self._posts: dict[str, _Post] = {}
        self._standing: list[str] = []
        self._notes: list[str] = []
        self._found: list[Found] = []
        self._server = Server(key)
        self._shipped: tuple[set[str], float] | None = None
        for root in roots:
            vault = Vault(root.path, f"{folder}/{root.key}")
            if other := vaults.other_user(vault.path, self._job):
                self._standing.append(f"{root.path} is in use by the job {other}, so its checkpoints are left alone.")
                continue
            vault.mark_in_use(self._job)
            ledger, others = Ledger(vault), [each.path for each in roots if each != root]
            finder = Finder(root, others, self._is_shipped if root.key == SOURCE else lambda *_: False, ledger.has_laid)
            self._posts[root.key] = _Post(root, vault, ledger, Layer(root, vault, ledger, self._host), finder)

    def look(self) -> list[Found]:
        posts = self._posts.values()
        self._found = [each for post in posts for each in post.finder.look() if not post.ledger.hides(each)]
        return self._found

    def tend(self) -> None:
        """Give the job the space of our copies when it runs short, the newest last."""
        for post in self._posts.values():
            post.vault.mark_in_use(self._job)
            versions = post.vault.versions()
            reserved = self._own_size(versions[-1]) if versions else 0
            for version in versions:
                with contextlib.suppress(OSError):
                    is_short = copying.spare_bytes(post.vault.path) < (0 if version is versions[-1] else reserved)
                    if is_short and post.vault.drop_files(version):
                        self._notes.append(f"the copy of {version.name} was removed, since the disk is nearly full.")

    def leave(self) -> None:
        self._server.close()
        for post in self._posts.values():
            post.vault.leave(self._job)

    def perform(self, errand: Errand, plan: NodePlan, on_bytes: copying.OnBytes) -> Answer:
        self._plan, answer = plan, Answer()
        post = self._posts.get(errand.version.root) if errand.version else None
        try:
            version = errand.version and require_plain(errand.version)
            if errand.action is Action.SURVEY:
                answer = self._survey(errand)
            elif errand.action is Action.LAY:
                self._lay(errand, on_bytes)
            elif errand.action is Action.PRUNE:
                self._prune(errand)
            elif post and version and errand.action is Action.KEEP:
                self._keep(post.vault, version, on_bytes, protects=not errand.is_last)
            elif post and version:
                self._fetch(post.vault, version, errand, on_bytes)
            return self._with_stock(answer, errand)
        except (OSError, ValueError) as error:
            where = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
            return self._with_stock(Answer(problem=f"{where}{getattr(error, 'strerror', None) or error}"), errand)

    def _survey(self, errand: Errand) -> Answer:
        for post in self._posts.values():
            post.ledger.release(errand.released)
        disowned = tuple((root, key) for root, post in self._posts.items() for key in post.ledger.disowned)
        return Answer(clock=int(time.time() * 1000), found=tuple(self.look()), disowned=disowned)

    def _with_stock(self, answer: Answer, errand: Errand) -> Answer:
        posts = self._posts.values()
        stock = [(post.vault, version) for post in posts for version in post.vault.versions()]
        notes, self._notes = (*self._standing, *self._notes), []
        has_peers = bool(stock and self._plan.launch.members[1:])
        return replace(
            answer,
            notes=notes,
            roots={post.root.key: post.root.path for post in posts},
            vaults={post.root.key: post.vault.path for post in posts},
            versions=tuple(version for _vault, version in stock if errand.with_versions),
            held={version.id: vault.held(version) for vault, version in stock},
            in_place=tuple(it.id for vault, it in stock if vault.shows(it, self._host)),
            kept_bytes=sum(post.vault.own_bytes() for post in posts),
            port=self._server.offer(stock, self._plan.member.address) if has_peers else 0,
        )

    def _keep(self, vault: Vault, version: Version, on_bytes: copying.OnBytes, *, protects: bool) -> None:
        own = [(number, name) for number, it in enumerate(version.parts) if it.host == self._host for name in it.files]
        vault.note(version)
        try:
            if protects:
                self._protect(vault, version, own, on_bytes)
            if not all(vault.locate(version, *each) for each in own):
                raise OSError(f"{version.name} is being written again")
        except OSError:
            vault.forget(version.id)
            raise

    def _protect(
        self, vault: Vault, version: Version, wanted: Sequence[tuple[int, str]], on_bytes: copying.OnBytes
    ) -> None:
        """A checkpoint is still of use if it cannot be copied, as on a full disk or beyond a quota."""
        try:
            copying.protect(vault, version, wanted, self._own_size(version), on_bytes)
        except OSError as error:
            if error.errno in (errno.ECANCELED, errno.ESTALE):
                raise
            self._notes.append(f"no good copy of {version.name} is kept: {error.strerror}.")

    def _fetch(self, vault: Vault, version: Version, errand: Errand, on_bytes: copying.OnBytes) -> None:
        vault.note(version)
        if errand.wanted is None:
            wanted, reserved = self._for_the_ranks(version, errand), 0
            self._protect(vault, version, wanted, on_bytes)
            copying.drop_damaged(vault, version, wanted, on_bytes)
        else:
            wanted = [(part, name) for part in errand.wanted.get(self._host, ()) for name in version.parts[part].files]
            reserved = self._own_size(version)
        missing = [each for each in wanted if not vault.locate(version, *each)]
        if not errand.is_frugal:
            copying.require_room(vault, sum(version.parts[part].files[name].size for part, name in missing), reserved)
        members = self._plan.launch.members
        peers = {each.host: (each.address, errand.ports[each.host]) for each in members if each.host in errand.ports}
        with contextlib.closing(copying.Fetcher(vault, version, peers, self._key)) as fetcher:
            for part, name in missing:
                sources = [host for host in errand.sources[part] if host != self._host and host in peers]
                turn = self._plan.node_rank % max(len(sources), 1)  # so that not all ask the same node
                fetcher.fetch(part, name, sources[turn:] + sources[:turn], on_bytes)

    def _for_the_ranks(self, version: Version, errand: Errand) -> list[tuple[int, str]]:
        """Every file, since a rank may read any. Where several nodes wrote one name, that of this node or its place."""

        def distance(number: int) -> tuple[bool, bool, int]:
            part = version.parts[number]
            return part.host != self._host, part.node_rank != self._plan.node_rank, number

        parts = sorted((number for number, hosts in enumerate(errand.sources) if hosts), key=distance, reverse=True)
        chosen = {name: number for number in parts for name in version.parts[number].files}
        wanted = [(number, name) for name, number in chosen.items()]
        if not errand.is_frugal:
            return wanted
        own = {number for number in parts if version.parts[number].host == self._host}
        return [(part, name) for part, name in wanted if part in own or version.parts[part].files[name].size < _SMALL]

    def _lay(self, errand: Errand, on_bytes: copying.OnBytes) -> None:
        """The files that were found are those of the survey, since no rank runs."""
        for key, post in self._posts.items():
            version = errand.version if errand.version and errand.version.root == key else None
            place = post.vault.new_aside(self._plan.attempt)
            moved = post.layer.set_aside_rest(errand.deleted, place)
            post.layer.withdraw(version, self._plan.launch.hosts, is_master=self._plan.node_rank == 0)
            for found in (each for each in self._found if (each.root, each.key) in errand.aside and each.root == key):
                if is_being_written(f"{post.root.path}/{name}" for name in found.files):
                    self._notes.append(f"another process is writing {_path(post.root, found)}, so it is left alone.")
                    version = None if version and version.key == found.key else version
                else:
                    moved += self._set_aside(post, found, version, place)
            self._disown(post, errand)
            if version:
                wanted = self._for_the_ranks(version, errand)
                moved += post.layer.lay(version, wanted, place, on_bytes, is_spread=errand.is_spread)
            self._notes += [f"{name} was set aside in {place}." for name in dict.fromkeys(moved)]
        self.look()

    def _set_aside(self, post: _Post, found: Found, but_for: Version | None, place: str) -> list[str]:
        """A job may read a folder that it cannot change."""
        try:
            return post.layer.set_aside(found, but_for, place)
        except OSError as error:
            self._notes.append(f"{_path(post.root, found)} could not be set aside: {error.strerror or error}.")
            return []

    def _disown(self, post: _Post, errand: Errand) -> None:
        for found in self._found:
            if found.root == post.root.key and (self._host, found.root, found.key) in errand.disowned:
                post.ledger.disown(found)
        post.ledger.save()

    def _prune(self, errand: Errand) -> None:
        for key, post in self._posts.items():
            self._disown(post, errand)
            newest = errand.version if errand.version and errand.version.root == key else None
            if newest:
                post.vault.note(newest)
            post.layer.withdraw(newest, self._plan.launch.hosts, is_master=self._plan.node_rank == 0)
            post.vault.keep_only(errand.retained)
            for version in post.vault.versions() if errand.is_last else ():
                post.vault.drop_doubles(version)

    def _own_size(self, version: Version) -> int:
        """What the job's next save will write to this disk."""
        own = [part for part in version.parts if part.host == self._host or part.node_rank == self._plan.node_rank]
        return sum(file.size for part in own[:1] for file in part.files.values())

    def _is_shipped(self, name: str, file: File) -> bool:
        """The snapshot's manifest is written after its files, so a later one is the job's own."""
        if self._shipped is None:
            self._shipped = snapshot.shipped_until(self._plan.site.source_dir)
        return name in self._shipped[0] and file.time <= self._shipped[1] * 1000


def _path(root: Root, found: Found) -> str:
    return posixpath.join(root.path, found.key if found.is_folder else min(found.files))
