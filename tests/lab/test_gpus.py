"""GPUs, with a stand-in for nvidia-smi."""

import pytest

from tools.lab import puppets
from tools.lab.report import sections
from tools.lab.waiting import until


@pytest.fixture
def job(make_job):
    setup = ['export PATH="$MUSTER_SOURCE/stand_in:$PATH" GPU_USER="/tmp/$MUSTER_JOB.gpu"']
    return make_job(2, spares=1, job_launcher="direct", job_setup=setup)


def test_a_gpu_in_use_is_refused_unless_it_is_left_out_or_the_launch_is_forced(job):
    job.nodes[1].write(f"/tmp/{job.name}.gpu", "4242")
    refused = job.launch("report.py").fails("4242", "job_force")
    assert refused.result["cause"]["host"] == "node2"

    job.launch("report.py", job_gpus=[0], job_wait=True).succeeds()
    assert [report["env"]["CUDA_VISIBLE_DEVICES"] for report in job.reports()] == ["0", "0"]
    job.launch("report.py", job_force=True, job_wait=True).succeeds()
    assert [report["env"]["LOCAL_RANK"] for report in job.reports(2)] == ["0", "1", "0", "1"]


def test_a_restart_waits_for_the_last_attempts_gpu_memory(job):
    job.launch("puppet.py", job_max_restarts=1).succeeds()
    job.nodes[1].write(f"/tmp/{job.name}.gpu", "4242")
    puppets.tell(job, "1/0 exit 1")

    with pytest.raises(TimeoutError):
        until(lambda: any(attempt == 2 for attempt, _rank in puppets.started(job)), 4)
    job.nodes[1].run('rm "$1"', f"/tmp/{job.name}.gpu")
    job.await_log("is up", attempt=2)


def test_no_restart_is_spent_on_a_node_whose_gpu_is_gone_and_heal_replaces_it(job):
    job.launch("puppet.py", job_max_restarts=3).succeeds()
    until(lambda: all(node.exists(f"{job.folder(node)}/gpus.json") for node in job.nodes))
    job.nodes[1].write(f"/tmp/{job.name}.gpu.lost", "")
    puppets.tell(job, "1/0 exit 1")

    result = job.play("wait").fails("GPU 1 is gone from nvidia-smi, and rank 0 exited with 1", "reboot").result
    assert (result["attempt"], result["cause"]["host"], result["cause"]["origin"]) == (1, "node2", "node")
    drawn = sections(job)["gpus"]
    assert all(words in drawn for words in ("97%", "61,000 MiB", "88 °C", "612 W", "node2: GPU 1 is gone"))
    assert job.play("heal").succeeds("has a GPU fault").result["passed_over"].keys() == {"node2"}


def test_a_driver_that_hangs_holds_up_neither_a_restart_nor_a_stop(job):
    for node in job.nodes:
        node.write(f"/tmp/{job.name}.gpu.hangs", "")
    job.launch(["puppet.py", "1/* meet", "1/0 exit 1"], job_max_restarts=1).succeeds()
    job.await_log("is up", attempt=2)

    job.play("stop").succeeds()
    assert job.processes() == []
