"""GPUs, with a stand-in for nvidia-smi."""

import pytest

from tools.lab import puppets
from tools.lab.report import sections
from tools.lab.waiting import until

SETUP = ['export PATH="$MUSTER_SOURCE/stand_in:$PATH" GPU_USER="/tmp/$MUSTER_JOB.gpu"']
NOTES_ITS_GPUS = 'echo "$CUDA_VISIBLE_DEVICES" >>"$MUSTER_OUTPUT/gpus"'


@pytest.fixture
def job(make_job):
    return make_job(2, spares=1, job_launcher="direct", job_setup=SETUP)


def test_a_gpu_in_use_is_refused_unless_it_is_left_out_or_the_launch_is_forced(job):
    job.nodes[1].write(f"/tmp/{job.name}.gpu", "4242")
    refused = job.launch("report.py").fails("4242", "job_force")
    assert refused.result["cause"]["host"] == "node2"

    job.launch("report.py", job_gpus=[0], job_wait=True).succeeds()
    assert [report["env"]["CUDA_VISIBLE_DEVICES"] for report in job.reports()] == ["0", "0"]
    job.launch("report.py", job_force=True, job_wait=True).succeeds()
    assert [report["env"]["LOCAL_RANK"] for report in job.reports(2)] == ["0", "1", "0", "1"]


def test_a_desktop_or_an_ignored_program_holds_up_neither_a_launch_nor_a_restart(job):
    listed = f"/tmp/{job.name}.gpu"
    job.nodes[1].write(listed, "4242 260 /usr/libexec/gnome-remote-desktop-daemon\n4243 500 /opt/site/watcher\n")
    refused = job.launch("puppet.py").fails("GPU 1 (pid 4243, watcher)", "job_gpu_ignore")
    assert "4242" not in refused.output

    job.launch("puppet.py", job_max_restarts=1, job_gpu_ignore=["watcher"]).succeeds()
    job.nodes[0].write(listed, "4244 30 nvidia-cuda-mps-server\n4245 900 watcher\n")
    puppets.tell(job, "1/0 exit 1")
    job.await_log("is up", attempt=2)


def test_no_rank_gets_a_gpu_that_requires_a_reset(job):
    job.nodes[1].write(f"/tmp/{job.name}.gpu.reset", "0")
    assert job.launch("report.py").fails("GPU 0 requires a reset", "job_gpus").result["cause"]["host"] == "node2"

    job.launch("report.py", job_gpus_per_node=1, job_wait=True).succeeds()
    assert [report["env"]["CUDA_VISIBLE_DEVICES"][:5] for report in job.reports()] == ["0", "GPU-1"]


def test_a_restart_waits_for_the_last_attempts_gpu_memory(job):
    job.launch("puppet.py", job_max_restarts=1).succeeds()
    job.nodes[1].write(f"/tmp/{job.name}.gpu", "4242")
    puppets.tell(job, "1/0 exit 1")

    with pytest.raises(TimeoutError):
        until(lambda: any(attempt == 2 for attempt, _rank in puppets.started(job)), 4)
    job.nodes[1].run('rm "$1"', f"/tmp/{job.name}.gpu")
    job.await_log("is up", attempt=2)


def test_no_restart_is_spent_on_a_node_whose_gpu_is_gone_and_heal_replaces_it(job):
    for node in job.nodes:
        node.write(f"/tmp/{job.name}.gpu.busy", "")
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


@pytest.fixture
def holder(make_job):
    """Another job, on GPU 1 of the first node."""
    holder = make_job(1, job_launcher="direct", job_setup=SETUP, job_gpus=[1])
    holder.launch("puppet.py").succeeds()
    return holder


def runs_of(job):
    return {run["values"]["gpu"]: run["state"] for run in job.status()["runs"]}


def test_a_run_whose_value_chooses_its_gpu_waits_for_that_gpu(make_job, holder):
    job = make_job(1, job_launcher="direct", job_setup=SETUP, job_sweep={"gpu": ["0", "1", "0,1"]})
    job.launch(["sh", "-c", NOTES_ITS_GPUS], job_env={"CUDA_VISIBLE_DEVICES": "@{gpu}"}).succeeds()
    until(lambda: runs_of(job)["0"] == "succeeded" and (job.status()["waiting"] or {}).get("holders"))
    assert runs_of(job) == {"0": "succeeded", "1": "pending", "0,1": "pending"}

    puppets.tell(holder, "*/* exit 0")
    job.play("wait").succeeds()
    assert sorted(job.nodes[0].run('cat "$1"/*/gpus', job.output_dir).split()) == ["0", "0,1", "0,1", "1"]


def test_a_run_does_not_start_on_a_taken_gpu_that_its_setup_chooses(make_job, holder):
    setup = [*SETUP, 'export CUDA_VISIBLE_DEVICES="${MUSTER_RUN#gpu-}"']
    job = make_job(1, job_launcher="direct", job_setup=setup, job_sweep={"gpu": ["0", "1"]})
    job.launch(["sh", "-c", NOTES_ITS_GPUS], job_wait=True).fails(f"GPU 1 (held by {holder.name}")
    assert runs_of(job) == {"0": "succeeded", "1": "failed"}
    job.launch(["env", "CUDA_VISIBLE_DEVICES=@{gpu}", "true"], job_setup=SETUP, job_gpus=[0]).fails("job reserves 0")
