"""The lab has the traits, and its faults the effects, that the other tests rely on."""

import subprocess
import time
from dataclasses import replace
from itertools import islice

import pytest
import testinfra

from tools.lab.engine import docker


def reaches(node, peer):
    return node.run('timeout 1 bash -c ": </dev/tcp/$1/22" 2>&- && echo yes || true', peer.address) == "yes\n"


def test_nodes_have_their_own_interface_names_and_cannot_resolve_each_other(lab):
    nodes = lab.nodes()
    assert len({node.interface for node in nodes}) == 5
    for node in nodes:
        host = testinfra.get_host(f"docker://{node.container}")
        assert node.address in host.interface(node.interface).addresses
        resolved = host.run("getent hosts " + " ".join(peer.name for peer in nodes)).stdout
        assert resolved.split() == [node.address, node.name]


@pytest.mark.parametrize(("user", "port", "home"), [("trainer", 22, "/home"), ("roamer", 2222, "/shared/home")])
def test_users_log_in_by_ssh(lab, user, port, home):
    ssh = ["ssh", "-F", lab.ssh_config, "-p", str(port), "-l", user, "node2"]
    assert subprocess.check_output([*ssh, "pwd"], text=True) == f"{home}/{user}\n"


def test_the_venv_has_the_cpu_build_of_torch(lab):
    program = "import torch; print(torch.__version__.split('+')[0], torch.version.cuda)"
    assert lab.nodes()[0].run('/opt/venv/bin/python -c "$1"', program) == "2.13.0 None\n"


@pytest.mark.parametrize("fault", ["stop", "cut_power", "cut_off"])
def test_a_fault_lasts_until_the_node_is_restored(make_job, fault):
    first, second = make_job(2).nodes
    getattr(second, fault)(*([first] if fault == "cut_off" else []))
    assert not reaches(first, second)
    second.restore()
    assert reaches(first, second)


def test_a_stopped_node_answers_nothing_while_a_connection_of_its_is_still_closing(make_job):
    peer, stopped, other = make_job(3).nodes
    stopped.run('exec 3<>"/dev/tcp/$1/22"; read -r banner <&3; sleep infinity &', peer.address)
    peer.cut_off(stopped)
    stopped.stop()
    assert "refused" not in other.run('timeout 1 bash -c ": </dev/tcp/$1/22" 2>&1 || true', stopped.address)


def test_a_lab_is_removed_whole_and_one_node_at_a_time(lab):
    """The order is checked, as Docker miscounts a network's members only now and then when they leave together."""
    own = replace(lab, name=f"{lab.name}.removed")
    own.up()
    containers = [node.container for node in own.nodes()]
    network = docker("inspect", "--format={{.HostConfig.NetworkMode}}", containers[0]).strip()
    filters = [f"--filter=container={name}" for name in containers] + ["--filter=event=kill", "--filter=event=destroy"]
    watch = ["docker", "events", f"--since={time.time()}", "--format={{.Action}}", *filters]
    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as events:
        try:
            own.down()
            assert network not in docker("ps", "--all") + docker("network", "ls") + docker("volume", "ls")
            actions = [line.strip() for line in islice(events.stdout, 2 * len(containers))]
        finally:
            events.kill()
    assert actions == ["kill", "destroy"] * len(containers)
