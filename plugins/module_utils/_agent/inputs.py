"""Brings the output folders of `job_after` to a node that is about to start the job, from the agents on other nodes."""

from __future__ import annotations

import collections
import contextlib
import io
import json
import os
import socket
import tempfile
import time
from dataclasses import dataclass
from typing import IO, Mapping

from .._checkpoints import copying
from .._checkpoints.model import File
from .._checkpoints.names import is_plain
from .._job.codec import decode, encode
from .._job.model import Peer, Refusal
from .._keeper.loop import Loop
from .._node import network, processes, tree
from .._node.records import recorded_view
from .._node.transfer import FileClient, FileServer, TransferError
from .claim import Claim
from .input_files import Output, files_in, missing_on, put_in_place, require_all_heard
from .spawn import Child

_INDEX = "index"
_MOST_INDEXES = 320
"""More than the server has peers at a time. An older one is closed."""
_FOR_EVER = 10**9
"""A copy has no deadline of its own. It ends when a peer falls silent."""


@dataclass(frozen=True)
class _Result:
    problem: str = ""


class Inputs:
    def __init__(self, loop: Loop, claim: Claim, me: Peer) -> None:
        self._loop, self._claim, self._host = loop, claim, claim.part.host
        launch, home = claim.plan.launch, os.path.expanduser("~")
        self._folders = {
            job: path.replace("~", home, path.startswith("~")) for job, path in launch.after_outputs.items() if path
        }
        self._peers = [it for it in dict.fromkeys((*claim.plan.peers, *launch.standbys)) if it.files_port and it != me]
        self._agent = processes.identify(os.getpid())
        self._serving: Child[_Result] | None = None
        self._gathering: Child[_Result] | None = None
        self.problem = ""
        self._is_gathered = False
        if me.files_port:
            listener = network.listen(me.address, me.files_port)
            loop.watch(listener, lambda: self._begin_serving(listener))

    def gather(self) -> bool:
        """Begins the copy, or another try. Whether there is an answer, which may be a `problem`."""
        if self._gathering and self._gathering.is_done:
            self.problem = (self._gathering.result or _Result("the copy was cut short")).problem
            self._gathering, self._is_gathered = None, not self.problem
        elif not (self._gathering or self._is_gathered):
            self._gathering = Child(self._loop, _Result, self._gather, _FOR_EVER)
        return self._gathering is None

    def close(self) -> None:
        for child in filter(None, (self._serving, self._gathering)):
            child.cut_short()

    def _begin_serving(self, listener: socket.socket) -> None:
        """At the first call, so that a job that only waits has no second process."""
        self._serving = Child(self._loop, _Result, lambda: self._serve(listener), _FOR_EVER, [listener.fileno()])
        self._loop.close(listener)

    def _serve(self, listener: socket.socket) -> _Result:
        processes.retitle(f"muster.train files {self._claim.part.settings.name}")
        listener.setblocking(True)
        indexes: collections.deque[IO[bytes]] = collections.deque(maxlen=_MOST_INDEXES)

        def locate(request: str) -> str | None:
            job, _slash, name = request.partition("/")
            if request == _INDEX:
                indexes.append(index := tempfile.TemporaryFile())  # noqa: SIM115 - the server opens it by its number
                index.write(json.dumps(encode({job: self._output_of(job) for job in self._folders})).encode())
                index.flush()
                return f"/proc/self/fd/{index.fileno()}"
            is_there = job in self._folders and is_plain(name) and tree.has_file(self._folders[job], name)
            return f"{self._folders[job]}/{name}" if is_there else None

        FileServer(listener, self._claim.key, locate)
        while processes.is_alive(self._agent):
            time.sleep(1)
        return _Result()

    def _output_of(self, job: str) -> Output:
        view = recorded_view(self._claim.part.folder.sibling(job), self._host)
        files, record = dict(files_in(self._folders[job])), view.record
        if record is None:
            return Output(files)
        since = min(
            (past.created_at or time.time() for past in view.history if past.origin == record.launch.origin),
            default=time.time(),
        )
        written = tuple(name for name, file in files.items() if file.time >= min(since, record.created_at) * 1000)
        if record.settings.runs:
            elsewhere = {host: run for run, placement in view.placements.items() for host in placement.hosts}
        else:
            elsewhere = dict.fromkeys(record.launch.hosts, "." if record.output_shared else "")
        return Output(files, written, record.node.node_rank, elsewhere)

    def _gather(self) -> _Result:
        outputs, silent = {self._host: {job: self._output_of(job) for job in self._folders}}, {}
        for host, answer in ((peer.host, self._index_of(peer)) for peer in self._peers):
            if isinstance(answer, str):
                silent[host] = answer
            else:
                outputs[host] = answer
        try:
            for job, folder in self._folders.items():
                of_job = {host: each[job] for host, each in outputs.items()}
                require_all_heard(of_job, folder, silent)
                self._copy(job, missing_on(of_job, self._host))
        except OSError as error:
            return _Result(f"it cannot get the output of {job}: {error.strerror or error}")
        return _Result()

    def _index_of(self, peer: Peer) -> dict[str, Output] | str:
        """Or else why it gave none."""
        try:
            with self._connect(peer.host) as client:
                client.pull(_INDEX, None, index := io.BytesIO(), self._heed_agent)
        except TransferError as error:
            return str(error)
        return {job: decode(Output, each) for job, each in json.loads(index.getvalue()).items()}

    def _connect(self, host: str) -> contextlib.closing[FileClient]:
        peer = next(each for each in self._peers if each.host == host)
        return contextlib.closing(FileClient((peer.address, peer.files_port), self._claim.key))

    def _copy(self, job: str, missing: Mapping[str, Mapping[str, File]]) -> None:
        folder, size = self._folders[job], sum(file.size for files in missing.values() for file in files.values())
        os.makedirs(folder, exist_ok=True)
        if size > copying.spare_bytes(folder):
            raise OSError(f"there is no room for {size} bytes in {folder}")
        for host, files in missing.items():
            with self._connect(host) as client:
                for name, file in files.items():
                    if not is_plain(name):
                        raise OSError(f"{host} names a file outside the folder")
                    tree.make_folders(folder, name)
                    # The old file stays until the new one has arrived, and other nodes may share this folder.
                    arrived = f"{os.path.dirname(f'{folder}/{name}')}/{os.urandom(8).hex()}{copying.DRAFT}"
                    if file.link:
                        os.symlink(file.link, arrived)
                    else:
                        with copying.draft(arrived, file) as copy:
                            client.pull(f"{job}/{name}", file.size, copy, self._heed_agent)
                    put_in_place(arrived, f"{folder}/{name}", file)

    def _heed_agent(self, _count: int) -> None:
        if not processes.is_alive(self._agent):
            raise Refusal("the job no longer waits", "")
