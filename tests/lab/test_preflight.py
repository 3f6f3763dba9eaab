"""preflight on real nodes, with a stand-in for nvidia-smi."""

import pytest

PORT = 29517
EVERY_FILE = """find ~ /tmp /var/tmp /dev/shm -newer $1 -not -type d \
    -not -path '*/.ansible/*' -not -path '/tmp/muster-code-*' 2>&- || true"""


def found(play, severity="problem"):
    return {each["check"]: each["hosts"] for each in play.result["findings"] if each["severity"] == severity}


def filter_input(node, rule):
    """Node.restore removes this table."""
    chain = f"chain input {{ type filter hook input priority 0; {rule}; }}"
    node.run("nft -f -", user="root", stdin=f"table inet lab_faults {{\n{chain}\n}}\n")


def test_sound_nodes_pass_with_one_fork_and_keep_no_file_or_process(make_job):
    job = make_job(3)
    stamp = f"/tmp/{job.name}.stamp"
    for node in job.nodes:
        node.write(stamp, "")
    play = job.play("preflight", "--forks=1", job_port=PORT).succeeds("3 nodes: nothing is wrong")

    torch = job.nodes[0].run("cd /opt/venv/lib/*/site-packages; ls -d torch-*-info").split("-")[1].removesuffix(".dist")
    assert (play.result["state"], play.result["cause"], play.changed) == ("succeeded", None, False)
    for node, shown in zip(job.nodes, play.result["nodes"], strict=True):
        assert (shown["address"], shown["interface"]) == (node.address, node.interface)
        assert (shown["checks"]["torch"], shown["checks"]["connections"]) == (torch, "2 of 2")
        assert shown["checks"]["mpi"].startswith(("Open MPI 4.", "Open MPI 5."))
        assert node.run(EVERY_FILE, stamp) == ""
    assert job.processes() == []


def test_another_torch_a_blocked_port_a_busy_gpu_and_a_dead_node_are_each_named(make_job):
    job = make_job(5, host_vars={"node2": {"job_env": {"PYTHONPATH": "/tmp/@{MUSTER_JOB}"}}})
    _master, other_torch, blocked, busy, dead = job.nodes
    other_torch.write(f"/tmp/{job.name}/torch/__init__.py", "raise SystemExit('preflight must not import torch')")
    other_torch.write(f"/tmp/{job.name}/torch/version.py", "__version__ = '2.4.1+cpu'\ncuda = None\n")
    filter_input(blocked, f"tcp dport {PORT} drop")
    busy.run('MUSTER_JOB=theirs sleep 300 >&- 2>&- & echo $! >"$1"', f"/tmp/{job.name}.gpu")
    dead.stop()
    setup = ['export PATH="$MUSTER_SOURCE/stand_in:$PATH" GPU_USER="/tmp/$MUSTER_JOB.gpu"']
    variables = {**job.settings, "job_command": "report.py", "job_setup": setup, "job_port": PORT}

    play = job.play("preflight", "--timeout=5", preflight_connect_timeout=3, **variables).fails(
        "! 2.4.1+cpu",
        f"node3: cannot be reached from node1, node2, node4 on port {PORT} (timed out)",
        "sleep, user trainer, job theirs",
        "2 x H100 80GB HBM3",
    )
    assert found(play) == {"ssh": ["node5"], "torch": ["node2"], "connections": ["node3"], "gpus_in_use": ["node4"]}
    assert [node["state"] for node in play.result["nodes"]] == [
        "succeeded",
        "failed",
        "failed",
        "failed",
        "unreachable",
    ]
    assert [process.command for process in job.processes()] == ["sleep 300"]


@pytest.fixture
def throttle():
    nodes = []

    def slow_down(node):
        nodes.append(node)
        node.run('tc qdisc add dev "$1" root tbf rate 16mbit burst 128k latency 1s', node.interface, user="root")

    yield slow_down
    for node in nodes:
        node.run('tc qdisc del dev "$1" root', node.interface, user="root")


@pytest.mark.slow
def test_the_all_reduce_names_a_slow_node(make_job, throttle):
    job = make_job(3)
    throttle(job.nodes[1])
    play = job.play("preflight", "--forks=2", preflight_all_reduce=True, preflight_all_reduce_mb=1)

    play.fails("node2: the all-reduce is slow with each of its partners (node1, node3)", "on all 3 ranks with gloo")
    assert found(play) == {"all_reduce": ["node2"]}
    assert 1e6 < play.result["all_reduce"]["groups"][-1]["bandwidth"] < 3e6
    assert job.processes() == []


@pytest.mark.slow
def test_the_all_reduce_names_a_node_that_works_alone_and_connects_but_fails_with_others(make_job):
    job = make_job(3, host_vars={"node3": {"job_env": {"GLOO_SOCKET_IFNAME": "lo"}}})
    play = job.play("preflight", preflight_all_reduce=True, preflight_all_reduce_mb=1, preflight_all_reduce_timeout=4)

    play.fails("node3: the all-reduce fails with each of its partners (node2, node1)")
    assert found(play) == {"all_reduce": ["node3"]}
    assert job.processes() == []
