"""Sharing GPUs, with a stand-in for nvidia-smi that has two on each node."""

import pytest

from tools.lab import puppets
from tools.lab.job import STATE
from tools.lab.waiting import until

WITH_GPUS = ['export PATH="$MUSTER_SOURCE/stand_in:$PATH" GPU_USER="/tmp/$MUSTER_JOB.gpu"']


@pytest.fixture
def new_job(make_job):
    return lambda nodes=2, **settings: make_job(nodes, job_launcher="direct", job_setup=WITH_GPUS, **settings)


def gpus_of(result):
    return {node["host"]: node["gpus"] for node in result["nodes"]}


def test_gpus_are_held_across_accounts_and_restarts_until_the_keeper_dies(new_job, command_for):
    first, second = new_job(job_owner="ada"), new_job(user="roamer")
    first.launch(["puppet.py", "1/0 exit 1"], job_max_restarts=1)
    first.await_log("is up", attempt=2)

    second.launch("puppet.py").fails(f"held by {first.name} of ada", "job_queue=true")
    listed = second.play("status", job_name=None).succeeds(first.name).result["jobs"]
    theirs = next(job for job in listed if job["name"] == first.name)
    assert (theirs["owner"], theirs["state"], len(theirs["nodes"])) == ("ada", "running", 2)
    assert first.name in command_for(second)("ps").succeeds().output

    for node in first.nodes:
        node.signal("KILL", first.record(node, 2)["keeper"]["pid"])
    first.await_end()
    second.launch("puppet.py").succeeds()


def test_waiting_jobs_start_in_their_order_with_no_controller(new_job):
    running, large, small, rude = (new_job() for _job in range(4))
    one_gpu = {"job_nodes": 1, "job_gpus_per_node": 1}
    running.launch("puppet.py", **one_gpu).succeeds()

    waiting = large.launch("puppet.py", job_queue=True).succeeds("waits for GPUs, place 1").result
    assert (waiting["state"], waiting["nodes"]) == ("pending", [])
    assert waiting["waiting"]["holders"][0].startswith(running.name)
    small.launch("puppet.py", job_queue=True, **one_gpu).succeeds("place 2")
    rude.launch("puppet.py", **one_gpu).fails(f"kept for {large.name}")
    assert not large.launch("puppet.py", job_queue=True).succeeds().changed

    puppets.tell(running, "*/* exit 0")
    large.await_log("is up")
    assert small.status()["waiting"]["place"] == 1
    puppets.tell(large, "*/* exit 0")
    until(lambda: any("is up" in small.log(node) for node in small.nodes))  # on the node that is free first
    assert large.status()["state"] == "succeeded"


def test_small_jobs_are_packed_and_one_that_never_fits_is_refused(new_job):
    jobs = [new_job() for _job in range(3)]
    placed = [job.launch("puppet.py", job_nodes=1, job_gpus_per_node=1).succeeds().result for job in jobs[:2]]
    assert list(map(gpus_of, placed)) == [{"node1": ["0"]}, {"node1": ["1"]}]

    last = jobs[2]
    last.launch("report.py", job_queue=True, job_gpus_per_node=3).fails("can never get")
    ended = last.launch("report.py", job_nodes=1, job_gpus_per_node=2, job_wait=True).succeeds("[rank 1] report")
    assert gpus_of(ended.result) == {"node2": ["0", "1"]}
    assert {report["env"]["CUDA_VISIBLE_DEVICES"] for report in last.reports()} == {"0,1"}
    assert not last.launch("report.py", job_nodes=1, job_gpus_per_node=2).succeeds().changed


def test_a_process_that_we_did_not_start_is_waited_for(new_job):
    job = new_job(1)
    job.nodes[0].write(f"/tmp/{job.name}.gpu", "4242")
    assert job.launch("puppet.py", job_queue=True).succeeds().result["state"] == "pending"
    assert job.play("status").succeeds("node1: GPU 1 is in use (pid 4242)").result["waiting"]["obstacles"]
    job.nodes[0].run('rm "$1"', f"/tmp/{job.name}.gpu")
    job.await_log("is up")


def test_a_waiting_job_can_be_stopped_and_is_lost_with_its_keeper(new_job):
    holder, job = new_job(), new_job()
    holder.launch("puppet.py").succeeds()
    before = {process.pid for process in job.processes()}

    def keepers():
        return [process for process in job.processes() if job.name in process.command and process.pid not in before]

    job.launch("puppet.py", job_queue=True).succeeds()
    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert keepers() == []

    job.launch("puppet.py", job_queue=True).succeeds()
    job.nodes[0].kill([process for process in job.processes(job.nodes[0]) if job.name in process.command])
    until(lambda: not keepers())
    lost = job.status()
    assert (lost["state"], lost["cause"]["host"], puppets.started(job)) == ("lost", "node1", [])
    job.play("clean").succeeds()
    assert not any(node.exists(f"{STATE}/jobs/{job.name}") for node in job.nodes)


def test_a_node_that_is_down_does_not_hold_up_a_job_that_fits_on_the_others(new_job):
    holder, job = new_job(3), new_job(3)
    job.nodes[0].stop()
    holder.launch("puppet.py", job_nodes=2).succeeds("does without node1")
    job.launch("puppet.py", job_nodes=1, job_queue=True).succeeds("waits for GPUs")

    job.nodes[2].stop()
    job.await_log("is up", job.nodes[1])


def test_a_job_follows_another_on_other_hosts_and_runs_again_after_it(new_job):
    first, second = new_job(), new_job()
    settings = {"job_after": [first.name], "job_hosts": "node2"}
    second.launch("report.py", **settings).fails(f"job_after names {first.name}")
    first.launch("puppet.py", job_hosts="node1").succeeds()
    second.launch("report.py", **settings).succeeds(f"waits for the job {first.name}")
    first.launch("puppet.py", job_hosts="node1", job_after=[second.name], job_replace=True).fails("makes a circle")

    puppets.tell(first, "1/* exit 0")
    second.play("wait").succeeds()
    assert not second.launch("report.py", **settings).succeeds().changed

    first.launch("puppet.py", job_hosts="node1", job_replace=True).succeeds()
    assert second.launch("report.py", **settings).succeeds().result["state"] == "pending"
    puppets.tell(first, "2/* exit 3")
    second.play("wait").fails(f"it follows {first.name}, which has failed")
