"""Real agents and keepers on this machine, which has several host names. They talk over loopback."""

import json
import marshal
import subprocess
import sys
from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._agent.model import Decision, Part, Request, Terms
from ansible_collections.muster.train.plugins.module_utils._job.codec import decode, encode
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.record import NodeView
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._node import code
from ansible_collections.muster.train.plugins.module_utils._node.records import recorded_view
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.decision import AwaitDecision
from ansible_collections.muster.train.plugins.module_utils._operations.join import Join, Joined
from ansible_collections.muster.train.plugins.module_utils._operations.stop import Stop, Stopped
from ansible_collections.muster.train.plugins.plugin_utils._launch.node_code import node_code
from tools.lab.waiting import until

SERVE = """import json, marshal, sys
sys.path.insert(0, sys.argv[1])
from muster_node._operations.base import serve
print(serve(marshal.load(open(sys.argv[1] + "/code.marshal", "rb")), json.load(sys.stdin)))"""


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    place = tmp_path_factory.mktemp("node") / "code"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(code, "NODE_CODE", node_code())
        code.install_code(str(place))
    (place / "code.marshal").write_bytes(marshal.dumps(node_code()))
    return place


class Machine:
    def __init__(self, installed, home):
        self._installed, self.home, self._launches, self.hosts = installed, home, 0, {}

    def perform(self, operation, reply):
        kind = type(operation)
        request = {"module": kind.__module__.rpartition(".")[2], "class": kind.__name__, "fields": encode(operation)}
        argv, env = [sys.executable, "-IS", "-c", SERVE, self._installed], {"HOME": self.home, "PATH": "/usr/bin:/bin"}
        said = json.loads(subprocess.check_output(argv, input=json.dumps(request), text=True, env=env, timeout=100))
        assert "reply" in said, said
        return decode(reply, said["reply"])

    def target(self, name, host):
        return Target(name, host, f"{self.home}/state")

    def launch(self, name, hosts, script, *, request=None, invite=lambda invitation: invitation, **fields):
        """The script has its host's name in $HOST. Returns the master's decision."""
        self._launches += 1
        self.hosts[name] = hosts
        request = Request(
            f"{self.home.name[-12:]}{self._launches}".replace("_", ""), "ada", tuple(hosts), **(request or {})
        )
        base = Settings(name, "direct", ("sh", "-c", script), state_dir=f"{self.home}/state", stop_grace=1, **fields)

        def join(host, invitation):
            part = Part(replace(base, env={"HOST": host}), host, host == hosts[0], after=request.after)
            joined = self.perform(Join(part, Terms(request, "key", {}, 100, invitation)), Joined)
            assert joined.problem is None
            return joined

        master = join(hosts[0], None)
        for host in hosts[1:]:
            join(host, invite(master.invitation))
        asking = AwaitDecision(
            self.target(name, hosts[0]), request.launch, master.handle, give_up=False, has_others=False
        )
        return self.perform(asking, Decision)

    def view(self, name, host):
        return recorded_view(self.target(name, host).folder, host)

    def job(self, name):
        return merge([self.view(name, host) for host in self.hosts[name.partition(".")[0]]])

    def ended(self, name):
        until(lambda: not any(self.view(name, host).is_kept for host in self.hosts[name]))
        return self.job(name)

    def stop(self, name, but_for=""):
        def answer(host):
            if host in but_for:
                return NodeView(host, "no answer")
            return self.perform(Stop(self.target(name, host), "ada"), Stopped).view

        return merge([answer(host) for host in self.hosts[name.partition(".")[0]]])

    def lines(self, file):
        path = self.home / file
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def machine(installed, tmp_path):
    machine = Machine(installed, tmp_path)
    yield machine
    for name, hosts in machine.hosts.items():
        if any(machine.view(name, host).is_kept for host in hosts):
            machine.stop(name)
    assert [path.read_text() for path in tmp_path.glob("state/jobs/*/*/keeper.log") if path.stat().st_size] == []
