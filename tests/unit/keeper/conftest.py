"""Real keepers inside the test's process, on a clock that moves only while all of them have nothing to do.

The keepers take turns and talk over loopback. A rank is the test's end of a real shim socket, so no process starts.
"""

import array
import json
import os
import select
import socket
import threading
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.boot import Boot
from ansible_collections.muster.train.plugins.module_utils._keeper.keeper import Keeper
from ansible_collections.muster.train.plugins.module_utils._keeper.logs.collector import Logs
from ansible_collections.muster.train.plugins.module_utils._keeper.logs.recovery import LogRecovery
from ansible_collections.muster.train.plugins.module_utils._keeper.loop import Loop
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import BEAT
from ansible_collections.muster.train.plugins.module_utils._keeper.record_writer import RecordWriter
from ansible_collections.muster.train.plugins.module_utils._launchers.direct import Direct
from ansible_collections.muster.train.plugins.module_utils._node import network, processes
from tools.lab.waiting import until

ROUNDS_A_BEAT = 12
"""More than the longest chain of messages that one event sets off."""


class FakeLoop(Loop):
    """`aside` returns when its work has ended or has entered a call that the test holds."""

    def __init__(self):
        super().__init__()
        self.clock, self.handlers = 1e9, {}  # beyond any uptime, so that a use of the real clock shows everywhere
        self.frozen = False
        self._yielded = threading.local()
        self._logs, self._writers = [], []

    def now(self):
        return self.clock

    def on_signal(self, number, handler):
        self.handlers[number] = handler

    def aside(self, work, stay_until=None):
        owner = getattr(work, "__self__", None)
        if isinstance(owner, Logs | RecordWriter):  # these threads last, and `settle` waits for them
            task = super().aside(work)
            (self._logs if isinstance(owner, Logs) else self._writers).append(owner)
            return task
        yielded, made = threading.Event(), []

        def run():
            self._yielded.event = yielded
            return work()

        def announce():
            made[0].wait()
            yielded.set()

        made.append(super().aside(run, stay_until))
        threading.Thread(target=announce, daemon=True).start()
        assert yielded.wait(60)
        return made[0]

    def let_go(self):
        """From a thread that is about to hang. Whether `aside` has started that thread."""
        event = getattr(self._yielded, "event", None)
        if event:
            event.set()
        return event is not None

    def settle(self):
        for logs in self._logs:
            if logs._closing:
                assert logs.closed.wait(60)
            elif not logs.has_read(logs._asked):
                until(lambda logs=logs: logs.has_read(logs._asked))
        self.wait(0)

    def await_records(self):
        until(lambda: all(writer.written for writer in self._writers))


class FakeRank:
    """Speaks as a shim does. Its program ends when the test says so, or at a signal unless it is stubborn."""

    def __init__(self, folder, number):
        self.sock = socket.socket(socket.AF_UNIX)
        root = os.open(folder.root, os.O_PATH)
        self.sock.connect(f"/proc/self/fd/{root}/ranks.sock")
        reader, self.output = os.pipe()
        self.sock.sendmsg([b" "], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [reader]))])
        for fd in (root, reader):
            os.close(fd)
        self.say(environ={"RANK": str(number)})
        self.environ, self.signals, self.stubborn, self.alive, self._buffer = None, [], False, False, b""

    def say(self, **message):
        self.sock.sendall(json.dumps(message).encode() + b"\n")

    def exit(self, code, outside_signal=0):
        self.alive = False
        self.say(exit=code, told=bool(self.signals), outside_signal=outside_signal)
        self.say(gone=True)

    def turn(self):
        while self.sock.fileno() >= 0 and select.select([self.sock], [], [], 0)[0]:
            data = self.sock.recv(1 << 20)
            *lines, self._buffer = (self._buffer + data).split(b"\n")
            for message in map(json.loads, lines):
                self._obey(message)
            if not data:
                self.close()

    def _obey(self, message):
        if "argv" in message:
            self.environ, self.alive = message["environ"], True
            self.say(started=True, error="")
        elif "signal" in message:
            self.signals.append(message["signal"])
            if self.alive and not self.stubborn:
                self.exit(-message["signal"])
        else:
            self.close()

    def close(self):
        if self.sock.fileno() >= 0:
            self.alive = False
            self.sock.close()
            os.close(self.output)


@dataclass
class Node:
    host: str
    loop: FakeLoop
    folder: JobFolder
    keeper: Keeper
    ranks: dict = field(default_factory=dict)
    """By attempt."""
    ended: bool = False

    def record(self, attempt=None):
        self.loop.await_records()
        return self.folder.load(attempt or self.folder.attempts()[-1])


class Cluster:
    def __init__(self, tmp_path, monkeypatch):
        self.home, self._monkeypatch = tmp_path, monkeypatch
        self.nodes, self.addresses, self._launched = [], {}, []
        # The keepers must neither kill nor reap the test runner's other children.
        monkeypatch.setattr(processes, "descendants", lambda *_arguments: [])
        monkeypatch.setattr(processes, "tagged", lambda _folder: [])
        monkeypatch.setattr(processes, "reap_orphans", lambda: None)
        monkeypatch.setattr(Direct, "processes", lambda engine: self._launched.append(engine.plan) or [])
        monkeypatch.setattr(network, "candidate", self._candidate)
        monkeypatch.setattr(network, "is_free", lambda _port: True)

    def _candidate(self, host, wanted):
        return Candidate(host, (self.addresses.get(host, Address("lo", "127.0.0.1", 8)),), "one machine", wanted)

    def start(self, count=2, gpus=(), absent=(), **settings):
        self.settings = Settings("job", "direct", ("true",), **{"lease": 6, **settings})
        self._listener, self._gpus = socket.create_server(("127.0.0.1", 0)), gpus
        members = tuple(Member(f"n{rank}", "127.0.0.1", "lo", 1) for rank in range(count))
        self.launch = Launch("l", "l", "ada", 1, members, 20001, self._listener.getsockname()[1])
        self.output = Path(self.home, "muster-output/job")
        self.output.mkdir(parents=True, exist_ok=True)
        return [self.add(host) for host in self.launch.hosts if host not in absent]

    def add(self, host):
        folder, loop = JobFolder(f"{self.home}/{host}", f"{self.home}/{host}"), FakeLoop()
        os.mkdir(folder.root)
        site = Site(host, str(self.home), os.getuid(), {"PATH": os.defpath})
        listener = self._listener.detach() if host == "n0" else None
        boot = Boot(self.settings, self.launch, site, folder, "key", {}, listener, 0, self._gpus)
        self._newest = loop
        self.nodes.append(Node(host, loop, folder, Keeper(loop, boot, lambda _lease_end: True, LogRecovery())))
        return self.nodes[-1]

    def hang(self, owner, name, when=lambda *_arguments: True):
        """From now on that call does not return until the event is set. It fails the test if a loop makes it."""
        real, over = getattr(owner, name), threading.Event()

        def hanging(*arguments, **options):
            if not over.is_set() and when(*arguments):
                loops = [node.loop for node in self.nodes] + [self._newest]
                assert any(loop.let_go() for loop in loops), f"{name} was called in the loop"
                over.wait()
            return real(*arguments, **options)

        self._monkeypatch.setattr(owner, name, hanging)
        return over

    def round(self):
        for node in self.nodes:
            if node.ended or node.loop.frozen:
                continue
            node.loop.settle()
            node.ended = node.keeper.turn() is None
            if node.ended:
                node.keeper.record_end()
            for plan in [plan for plan in self._launched if plan.site.host == node.host]:
                self._launched.remove(plan)
                node.ranks[plan.attempt] = FakeRank(node.folder, plan.node_rank)
            for rank in node.ranks.values():
                rank.turn()

    def pass_time(self, seconds, condition=lambda: False):
        """Returns the seconds that passed until the condition held, or else None."""
        for beats in range(int(seconds / BEAT) + 1):
            for _round in range(ROUNDS_A_BEAT):
                self.round()
            if condition():
                return beats * BEAT
            for node in self.nodes:
                node.loop.clock += BEAT
        return None

    def runs(self, attempt):
        return all(attempt in node.ranks and node.ranks[attempt].alive for node in self.nodes)

    def await_run(self, attempt):
        assert self.pass_time(60, lambda: self.runs(attempt)) is not None
        self.pass_time(BEAT)

    def await_end(self):
        seconds = self.pass_time(200, lambda: all(node.ended for node in self.nodes))
        assert seconds is not None
        return seconds

    def close(self):
        for node in self.nodes:
            node.keeper._attempt.halt(0, 0)
            node.keeper._attempt.logs.close()
            node.keeper._link.close()
            for rank in node.ranks.values():
                rank.close()


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = Cluster(tmp_path, monkeypatch)
    yield cluster
    cluster.close()
