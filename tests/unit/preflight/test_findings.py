import json
from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind
from ansible_collections.muster.train.plugins.module_utils._job.record import ProcessId
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._node.echo import EchoServer
from ansible_collections.muster.train.plugins.module_utils._node.gpu_usage import GpuUser
from ansible_collections.muster.train.plugins.module_utils._node.rdma import Port
from ansible_collections.muster.train.plugins.module_utils._operations.preflight.inspect_node import (
    Inspection,
    NodeInfo,
)
from ansible_collections.muster.train.plugins.plugin_utils._preflight.layout import lay_out
from ansible_collections.muster.train.plugins.plugin_utils._preflight.model import Notes
from ansible_collections.muster.train.plugins.plugin_utils._preflight.options import PreflightOptions
from ansible_collections.muster.train.plugins.plugin_utils._preflight.verdict import judge

VERSIONS = {"python": "3.11.9", "torch": "2.6.0", "cuda": "12.4", "nccl": "2.21.5", "driver": "570.86.15"}
UP = Port("mlx5_0", "InfiniBand", "ACTIVE", "400 Gb/sec")
SOUND = NodeInfo(VERSIONS, ("NVIDIA H100",) * 8, (), (UP, UP), "nvidia_peermem", None, 1024, 1 << 36, 1 << 40)
BUSY = {"gpu_users": (GpuUser("3", 77, "ada", "python"),)}


def cluster(count=3, odd="n1", network="", **changes):
    def node(number):
        info = replace(SOUND, addresses=(Address("eth0", f"10.0.{number // 200}.{number % 200 + 1}", 16),))
        info = replace(info, **changes) if odd in (f"n{number}", "all") else info
        lit = EchoServer(ProcessId(1, 1), "", (40001,), {})
        settings = Settings("job", network=network)
        return Inspection(settings, info, network_id=str(number), echo_server=lit, spare_ports=(1, 2, 3, 4, 5))

    return {f"n{number}": node(number) for number in range(count)}


def judged(nodes, **wished):
    options = PreflightOptions(**wished)
    notes = {host: Notes(node) for host, node in nodes.items()}
    return judge([], notes, lay_out(nodes, options), list(nodes), "job", options)


def found(verdict):
    return {(each["check"], each["severity"], *each["hosts"]) for each in verdict.result["findings"]}


@pytest.mark.parametrize("odd", ["n0", "n1"])
@pytest.mark.parametrize(
    ("changes", "check", "severity"),
    [
        ({"versions": {**VERSIONS, "torch": "2.5.1"}}, "torch", "problem"),
        ({"versions": {**VERSIONS, "nccl": "2.20.5"}}, "nccl", "problem"),
        ({"versions": {**VERSIONS, "python": "3.12.1"}}, "python", "problem"),
        ({"versions": {**VERSIONS, "python": "3.11.2"}}, "python", "warning"),
        ({"gpus": SOUND.gpus[1:]}, "gpus", "warning"),
        (BUSY, "gpus_in_use", "problem"),
        ({"rdma": (UP, replace(UP, state="DOWN"))}, "rdma", "problem"),
        ({"rdma": (UP, replace(UP, rate="100 Gb/sec"))}, "rdma", "problem"),
        ({"open_files": 256}, "open_files", "warning"),
        ({"shared_memory_free": 64 << 20}, "shared_memory", "warning"),
        ({"disk_free": 5 << 20}, "disk", "warning"),
    ],
)
def test_the_odd_node_is_marked_even_if_it_is_the_master_and_only_a_problem_fails(odd, changes, check, severity):
    verdict = judged(cluster(odd=odd, **changes))
    assert found(verdict) == {(check, severity, odd)}
    assert f"{'!' if severity == 'problem' else '?'} {odd}" in verdict.text.splitlines()[0]
    assert verdict.error.startswith(f"{odd}: ") == (verdict.result["state"] == "failed") == (severity == "problem")


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({"versions": {**VERSIONS, "cuda": "13.0"}}, "driver"),
        ({"versions": {"torch": "2.6.0+cpu"}}, "cuda"),
        ({"versions": {"python": "3.11.2"}}, "torch"),
        ({"peer_memory": ""}, "peer_memory"),
        ({"locked_memory": 8 << 20}, "locked_memory"),
        ({"rdma": (Port("0000:10:1b.0", "EFA", "NO DRIVER"),)}, "rdma"),
    ],
)
def test_what_is_wrong_everywhere_is_said_once(changes, check):
    assert found(judged(cluster(odd="all", **changes))) == {(check, "warning", "n0", "n1", "n2")}


def test_an_ignored_check_is_a_warning():
    verdict = judged(cluster(**BUSY), ignore=("gpus_in_use",))
    assert (found(verdict), verdict.error) == ({("gpus_in_use", "warning", "n1")}, "")


def test_a_node_whose_gpu_is_in_use_is_kept_out_of_the_all_reduce():
    assert lay_out(cluster(**BUSY), PreflightOptions(all_reduce=True)).all_reduce.groups[-1].hosts == ("n0", "n2")


def test_a_node_off_the_jobs_network_is_named_and_the_others_are_still_tested():
    nodes = cluster(network="10.0.0.0/16", addresses=(Address("eth0", "192.168.1.1", 24),))
    assert found(judged(nodes)) == {("network", "problem", "n1")}
    assert [peer.host for peer in lay_out(nodes, PreflightOptions()).peers] == ["n0", "n2"]


def test_a_failed_setup_is_not_also_told_as_missing_software():
    nodes = cluster(versions={}, gpus=())
    nodes["n1"] = replace(nodes["n1"], problems={"setup": Cause(Kind.REFUSED, "the venv was not found")})
    assert found(judged(nodes)) == {("setup", "problem", "n1")}


def test_a_port_that_is_taken_on_the_master_is_a_problem():
    nodes = cluster()
    nodes["n0"] = replace(nodes["n0"], echo_server=replace(nodes["n0"].echo_server, unavailable={"29500": "In use"}))
    assert judged(nodes).error.startswith("n0: port 29500 cannot be used: in use.")


def test_the_most_nodes_fit_a_screen_and_an_awx_artifact():
    verdict = judged(cluster(256, odd="n200", **BUSY))
    assert verdict.text.splitlines()[0].split() == ["!", "n200", "255", "others"]
    assert len(verdict.text.splitlines()) < 25
    assert len(json.dumps(verdict.result)) < 300_000
