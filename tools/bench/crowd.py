"""The master's real keeper, with its guardian and one rank, and any number of workers that only speak the link.

A worker here is the real Follower on a real loopback connection, with a stand-in for the attempt behind it.
"""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.codec import decode, encode
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import (
    Cause,
    Kind,
    Launch,
    Member,
    NodeStatus,
    State,
)
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.boot import Boot
from ansible_collections.muster.train.plugins.module_utils._keeper.link import follower
from ansible_collections.muster.train.plugins.module_utils._keeper.link.follower import Follower
from ansible_collections.muster.train.plugins.module_utils._keeper.loop import Loop
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import (
    Failure,
    Order,
    Phase,
    Report,
    Step,
    Weight,
)
from ansible_collections.muster.train.plugins.module_utils._node import network
from ansible_collections.muster.train.plugins.module_utils._node.code import NODE_CODE, install_code
from ansible_collections.muster.train.plugins.module_utils._node.processes import is_alive, send, uptime, wait_until
from ansible_collections.muster.train.plugins.plugin_utils._launch.node_code import node_code

_KEY = "the key of a simulated job"
# A keeper is a fork, so it needs a parent that has imported what a launch has, and no more.
_SPAWN = """import json, sys
sys.path.insert(0, sys.argv[1])
from muster_node._job.codec import decode
from muster_node._agent import claim
claim.spawn_keeper(decode(claim.Boot, json.load(sys.stdin)))
"""
_USUAL_FILE_LIMIT = 1024
_ROUND = 0.05
_IDLE_SECONDS = 5
_PATIENCE = 120
_PHASES = {Step.GATHER: Phase.READY, Step.RUN: Phase.RUNNING, Step.HALT: Phase.DONE}
_STATES = {Step.GATHER: State.PENDING, Step.RUN: State.RUNNING}


class Worker:
    """Does at once what it is told."""

    def __init__(self, loop: Loop, settings: Settings, launch: Launch, rank: int) -> None:
        host = launch.members[rank].host
        self._link = Follower(loop, settings, launch, _KEY, host)
        self._hello = Hello(Candidate(host, (Address("lo", "127.0.0.1", 8),), network.identity()), port=launch.port)
        self.order = Order(1, Step.GATHER)
        self.report = Report(1, Phase.READY, NodeStatus(host, rank, log=f"/jobs/{host}/node.log", ranks=(rank,)))

    def turn(self) -> None:
        order = self._link.exchange(self.report, 0, uptime())
        if order is not self.order:
            node = replace(self.report.node, state=_STATES.get(order.step, State.STOPPED))
            failure = self.report.failure if order.attempt == self.report.attempt else None
            phase = _PHASES.get(order.step, Phase.CLEAR)
            hello = self._hello if phase is Phase.CLEAR else None
            self.order, self.report = order, Report(order.attempt, phase, node, failure, hello=hello)
        if order.step is Step.END:
            self._link.close()


def _decode_each_order_once() -> None:
    """Real workers each decode an order on their own node. Here they would all do it in turn, on one core."""
    last: list[Any] = [None, None]

    def decode_once(cls: type, data: object) -> Any:
        if data != last[0]:
            last[:] = data, decode(cls, data)
        return last[1]

    vars(follower)["decode"] = decode_once


def _usage(pid: int) -> tuple[float, float]:
    """Processor seconds, and the most resident megabytes so far."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    kibibytes = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(kibibytes) * 1024 / 1e6


def drive(count: int, home: str) -> dict[str, float]:
    settings = Settings("crowd", "direct", ("sleep", "3600"), max_restarts=1, stop_grace=1)
    folder, members = JobFolder(home, home), tuple(Member(f"node{n}", "127.0.0.1", "lo", 1) for n in range(count))
    _decode_each_order_once()
    NODE_CODE.update(node_code())
    install_code(folder.code)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (_USUAL_FILE_LIMIT, most_files))
    with socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN) as listener:
        launch = Launch("crowd", "crowd", "bench", 1, members, 1, listener.getsockname()[1])
        site = Site("node0", home, os.getuid(), {"PATH": os.defpath})
        boot = json.dumps(encode(Boot(settings, launch, site, folder, _KEY, {}, listener.fileno(), 0, ())))
        argv = [sys.executable, "-IS", "-c", _SPAWN, folder.code]
        subprocess.run(argv, input=boot, text=True, pass_fds=[listener.fileno()], check=True)
    record, loop = folder.load(1), Loop()
    keeper = record.keeper
    assert keeper
    # Only now, so that the keeper has the limit that a login gives.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    workers = [Worker(loop, settings, launch, rank) for rank in range(1, count)]

    def until(condition: Callable[[Order], bool]) -> float:
        began = time.monotonic()
        while not all(condition(worker.order) for worker in workers):
            if time.monotonic() - began > _PATIENCE or all(worker.order.step is Step.END for worker in workers):
                raise RuntimeError(f"The gang got no further than {workers[0].order}")
            for worker in workers:
                worker.turn()
            next_round = time.monotonic() + _ROUND
            while (left := next_round - time.monotonic()) > 0:
                loop.wait(left)
        return time.monotonic() - began

    try:
        figures = {"join and start, s": until(lambda order: order.settled)}
        before, idle_until = _usage(keeper.pid)[0], time.monotonic() + _IDLE_SECONDS
        idle = until(lambda _order: time.monotonic() > idle_until)
        figures["idle, % of a core"] = 100 * (_usage(keeper.pid)[0] - before) / idle
        crash = Failure(Cause(Kind.EXIT, "crash", members[-1].host), Weight.PRIMARY, uptime())
        workers[-1].report = replace(workers[-1].report, failure=crash)
        figures["restart, s"] = until(lambda order: order.settled and order.attempt == 2)
        figures["keeper, processor s"], figures["keeper, MB"] = _usage(keeper.pid)
        workers[-1].report = replace(workers[-1].report, stop=True)
        figures["stop, s"] = until(lambda order: bool(order.outcome and order.outcome.state is State.STOPPED))
    finally:
        send([keeper], signal.SIGKILL)
        wait_until(lambda: not is_alive(record.guardian), _PATIENCE)
    return figures


if __name__ == "__main__":
    print(json.dumps(drive(int(sys.argv[1]), sys.argv[2])))
