"""What earlier releases have started, under today's code."""

import subprocess

import pytest

from tools import checkout
from tools.lab import puppets
from tools.lab.lab import ROOT
from tools.lab.waiting import until


def unpacked(release, folder):
    try:
        return checkout.release(release, folder)
    except subprocess.CalledProcessError:
        pytest.skip(f"This clone lacks release {release}. Run `git fetch --unshallow`.")


def test_a_job_of_the_first_release_is_watched_launched_again_and_stopped(make_job, tmp_path):
    job = make_job(2, job_launcher="direct", job_max_restarts=1, job_env={"RATE": "slow"})
    command = "puppet.py"
    job.controller.workdir = unpacked("0.1.0", tmp_path)
    job.launch(command).succeeds()
    puppets.tell(job, "1/1 exit 3")
    job.await_log("is up", attempt=2)
    assert job.nodes[0].exists(f"{job.folder(job.nodes[0])}/../code/muster_node/_keeper/witness.py")
    before = until(lambda: (status := job.status())["state"] == "running" and status)
    job.controller.workdir = ROOT

    now = job.status()
    assert now["history"][0]["cause"].pop("origin") == "unknown"
    assert {past.pop(key) for past in now["history"] for key in ("first_step", "last_step", "launch_number")} == {None}
    assert [node.pop("gpus") for node in now["nodes"]] == [None, None]
    assert {key: now[key] for key in before} == before
    assert (now["state"], now["history"][0]["cause"]["exit_code"]) == ("running", 3)
    assert not job.launch(command).succeeds().changed
    job.play("logs", logs_attempt=1).succeeds("is up in attempt 1")

    stopped = job.play("stop").succeeds().result
    assert [(past["attempt"], past["state"]) for past in stopped["history"]] == [(1, "failed"), (2, "stopped")]
    assert job.processes() == []
    assert job.launch(command).succeeds().result["history"][:2] == stopped["history"]


def test_a_sweep_and_a_job_that_heals_itself_of_release_0_2_0_are_watched_and_stopped(make_job, tmp_path):
    job = make_job(2, spares=1, job_launcher="direct", job_env={"HF_TOKEN": "hf_123456"})
    runs, sweep = [{"lr": "stay", "seed": seed} for seed in (1, 2, 3)], {"job_name": f"{job.name}-sweep"}
    job.controller.workdir = unpacked("0.2.0", tmp_path)
    job.launch("puppet.py", job_self_heal=True).succeeds()
    job.launch(["swept.py", "@{lr}"], job_sweep=runs, job_nodes=1, job_sweep_parallel=1, **sweep).succeeds()
    job.controller.workdir = ROOT

    assert job.status()["spares"] == [{"host": "node3", "fit": True, "why": None}]
    job.play("stop", job_name=f"{job.name}-sweep.lr-stay.seed-1").succeeds()
    expected = ["stopped", "running", "pending"]
    until(lambda: [run["state"] for run in job.play("status", **sweep).succeeds().result["runs"]] == expected)
    assert [run["state"] for run in job.play("stop", **sweep).succeeds().result["runs"]] == ["stopped"] * 3
    assert job.play("stop").succeeds().result["state"] == "stopped"
    job.await_end()
