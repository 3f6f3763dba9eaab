"""A launch that cannot work names host, cause and remedy, and leaves nothing running."""

import pytest

from tools.lab import puppets
from tools.lab.waiting import until


def assert_refused(job, play, host, *words):
    play.fails(*words)
    cause = play.result["cause"]
    assert (play.result["state"], cause["host"]) == ("failed", host)
    assert all(word in f"{cause['summary']} {cause['remedy']}" for word in words)
    assert cause["remedy"]
    assert cause["remedy"] in play.output
    assert "Traceback" not in play.output
    assert job.processes() == []
    assert puppets.started(job) == []


@pytest.mark.parametrize(
    ("on_node2", "words"),
    [
        pytest.param({"job_workdir": "/var"}, ["puppet.py", "/var", "job_command"], id="script"),
        pytest.param({"job_venv": "/opt/absent"}, ["/opt/absent", "job_venv"], id="venv"),
        pytest.param({"job_venv": "/usr"}, ["torch was not found in /usr/bin/python3", "job_venv"], id="torchrun"),
        pytest.param({"job_setup": ["ls /absent", "true"]}, ["job_setup", "ls /absent"], id="setup"),
        pytest.param({"job_args": ["@{ABSENT}"]}, ["job_args", "ABSENT"], id="placeholder"),
        pytest.param({"job_network": "ens1"}, ["ens1", "job_network"], id="network"),
        pytest.param({"job_procs_per_node": "many"}, ["job_procs_per_node", "many"], id="value"),
    ],
)
def test_something_missing_or_wrong_on_one_node(make_job, on_node2, words):
    job = make_job(2, host_vars={"node2": on_node2})
    assert_refused(job, job.launch("puppet.py"), "node2", *words)


def test_an_unreachable_node(make_job):
    job = make_job(2)
    job.nodes[1].stop()
    assert_refused(job, job.launch("puppet.py"), "node2", "reach")


def test_a_taken_port(make_job):
    job = make_job(2)
    assert_refused(job, job.launch("puppet.py", job_port=2222), "node1", "2222", "job_port")


def test_a_full_disk(make_job, fill_small_disk):
    job = make_job(2, host_vars={"node2": {"job_state_dir": "/small/state"}})
    fill_small_disk(job.nodes[1])
    assert_refused(job, job.launch("puppet.py"), "node2", "/small/state", "job_state_dir")


def test_a_misspelt_variable_and_a_command_that_lost_its_quotes(make_job):
    job = make_job(1)
    job.launch("puppet.py", job_max_restart=3).fails("job_max_restart", "job_max_restarts")
    job.launch("puppet.py", "-e", "job_command=puppet.py --lr 3e-4").fails("job_command", "--lr 3e-4")
    assert job.processes() == []


def test_a_worker_that_cannot_reach_the_master_ends_the_launch_at_its_deadline(make_job, launcher):
    job = make_job(2, job_start_timeout=4, job_launcher=launcher)
    job.nodes[1].cut_off(job.nodes[0])
    assert_refused(job, job.launch("puppet.py"), "node2")


def test_a_torchrun_that_dies_before_the_rendezvous_fails_the_launch_with_its_own_words(make_job):
    job = make_job(2, host_vars={"node2": {"torchrun_args": ["--no-such-flag"]}})
    launch = job.launch("puppet.py").fails("--no-such-flag")
    assert (launch.result["state"], launch.result["cause"]["host"]) == ("failed", "node2")
    assert job.processes() == []


def test_an_inventory_without_hosts_is_no_green_run(make_job):
    job = make_job(1)
    job.controller.inventory.write_text("master: {}\n")
    job.launch("puppet.py").fails("job_hosts")


@pytest.mark.parametrize("joined", [0, 1], ids=["after the master", "after a worker"])
def test_a_controller_killed_in_mid_launch_leaves_a_whole_job_or_none_and_the_same_command_starts_it(make_job, joined):
    job = make_job(3, job_launcher="direct")
    launch = job.start_launch("puppet.py", "-f", "1")
    until(lambda: any("muster.train" in process.command for process in job.processes(job.nodes[joined])), 120)
    launch.kill()
    until(lambda: not any("sys.stdin" in process.command for process in job.processes()))
    # A launch that every node has already joined goes on by itself.
    until(lambda: not all(map(job.processes, job.nodes)) or len(puppets.started(job)) == 3, 120)

    assert job.launch("puppet.py").succeeds().result["state"] == "running"
    job.await_log("is up")
    assert puppets.started(job) == [(1, 0), (1, 1), (1, 2)]
