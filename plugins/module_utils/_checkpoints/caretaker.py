"""Runs the coordinator's errands on one node. Every method may block on a disk or a peer, and one runs at a time."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Callable, Sequence

from .._job.plan import NodePlan
from .._node import network, snapshot, vaults
from . import copying
from .finder import Finder
from .laying import Layer
from .model import Action, Answer, Errand, File, Found, Version
from .roots import SOURCE, Root
from .vault import Vault, require_plain

if TYPE_CHECKING:
    from .._node.transfer import FileServer


@dataclass(frozen=True)
class _Post:
    root: Root
    vault: Vault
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
        self._served: dict[str, tuple[Vault, Version]] = {}
        self._server: FileServer | None = None
        self._shipped: tuple[set[str], float] | None = None
        for root in roots:
            vault = Vault(root.path, f"{folder}/{root.key}")
            if other := vaults.other_user(vault.path, self._job):
                self._standing.append(f"{root.path} is in use by the job {other}, so its checkpoints are left alone.")
                continue
            vault.mark_in_use(self._job)
            layer, others = Layer(vault, self._host), [each.path for each in roots if each != root]
            self._posts[root.key] = _Post(root, vault, layer, Finder(root, others, self._known_to(root, layer)))

    def look(self) -> list[Found]:
        self._found = [each for post in self._posts.values() for each in post.finder.look()]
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
        if self._server:
            self._server.close()
        for post in self._posts.values():
            post.vault.leave(self._job)

    def perform(self, errand: Errand, plan: NodePlan, on_bytes: copying.OnBytes) -> Answer:
        self._plan, answer = plan, Answer()
        post = self._posts.get(errand.version.root) if errand.version else None
        try:
            version = errand.version and require_plain(errand.version)
            if errand.action is Action.SURVEY:
                answer = Answer(found=tuple(self.look()))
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

    def _with_stock(self, answer: Answer, errand: Errand) -> Answer:
        posts = self._posts.values()
        self._served = {version.id: (post.vault, version) for post in posts for version in post.vault.versions()}
        stock, notes, self._notes = self._served.values(), (*self._standing, *self._notes), []
        return replace(
            answer,
            notes=notes,
            roots={post.root.key: post.root.path for post in posts},
            vaults={post.root.key: post.vault.path for post in posts},
            versions=tuple(version for _vault, version in stock if errand.with_versions),
            held={version.id: vault.held(version) for vault, version in stock},
            in_place=tuple(it.id for vault, it in stock if vault.shows(it, self._host)),
            kept_bytes=sum(post.vault.own_bytes() for post in posts),
            port=self._port() if stock and len(self._plan.launch.members) > 1 else 0,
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
            vault.forget(version)
            raise

    def _protect(
        self, vault: Vault, version: Version, wanted: Sequence[tuple[int, str]], on_bytes: copying.OnBytes
    ) -> None:
        """A checkpoint is still of use if there is no room for a copy."""
        try:
            copying.protect(vault, version, wanted, self._own_size(version), on_bytes)
        except copying.NoRoomError as error:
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
        return [(number, name) for name, number in chosen.items()]

    def _lay(self, errand: Errand, on_bytes: copying.OnBytes) -> None:
        """The files that were found are those of the survey, since no rank runs."""
        for key, post in self._posts.items():
            version = errand.version if errand.version and errand.version.root == key else None
            place = post.vault.new_aside(self._plan.attempt)
            moved = post.layer.set_aside_rest(errand.deleted, place)
            post.layer.withdraw(version, self._plan.launch.hosts, is_master=self._plan.node_rank == 0)
            for found in (each for each in self._found if (each.root, each.key) in errand.aside and each.root == key):
                moved += post.layer.set_aside(found, version, place)
            if version:
                wanted = self._for_the_ranks(version, errand)
                moved += post.layer.lay(version, wanted, place, on_bytes, is_spread=errand.is_spread)
            self._notes += [f"{name} was set aside in {place}." for name in dict.fromkeys(moved)]
        self.look()

    def _prune(self, errand: Errand) -> None:
        for key, post in self._posts.items():
            newest = errand.version if errand.version and errand.version.root == key else None
            if newest:
                post.vault.note(newest)
            post.layer.withdraw(newest, self._plan.launch.hosts, is_master=self._plan.node_rank == 0)
            for version in post.vault.versions():
                if version.id not in errand.retained:
                    post.vault.forget(version)
                elif errand.is_last:
                    post.vault.drop_doubles(version)

    def _own_size(self, version: Version) -> int:
        """What the job's next save will write to this disk."""
        own = [part for part in version.parts if part.host == self._host or part.node_rank == self._plan.node_rank]
        return sum(file.size for part in own[:1] for file in part.files.values())

    def _port(self) -> int:
        from .._node.transfer import FileServer  # noqa: PLC0415 - only a job that has checkpoints pays for it

        address = self._plan.member.address
        if self._server and self._server.address != address:
            self._server.close()
            self._server = None
        with contextlib.suppress(OSError):
            self._server = self._server or FileServer(
                network.listen(address, 0), self._key, self._path_for_peer, self._hash_for_peer
            )
        return self._server.port if self._server else 0

    def _asked_for(self, request: str) -> tuple[Vault, Version, int, str] | None:
        """Only a file of a noted version can be asked for."""
        with contextlib.suppress(KeyError, IndexError, ValueError):
            version_id, part, name = request.split("/", 2)
            vault, version = self._served[version_id]
            return None if version.parts[int(part)].files[name].link else (vault, version, int(part), name)
        return None

    def _path_for_peer(self, request: str) -> str | None:
        asked = self._asked_for(request)
        return asked and asked[0].locate(*asked[1:])

    def _hash_for_peer(self, request: str) -> str:
        asked = self._asked_for(request)
        return copying.arrival_hash(*asked) if asked else ""

    def _known_to(self, root: Root, layer: Layer) -> Callable[[str, File], bool]:
        return lambda name, file: layer.has_laid(name, file) or (root.key == SOURCE and self._is_shipped(name, file))

    def _is_shipped(self, name: str, file: File) -> bool:
        """The snapshot's manifest is written after its files, so a later one is the job's own."""
        if self._shipped is None:
            self._shipped = snapshot.shipped_until(self._plan.site.source_dir)
        return name in self._shipped[0] and file.time <= self._shipped[1] * 1000
