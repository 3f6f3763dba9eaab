"""Launching and stopping on a real GPU."""

import os
import signal

import pytest

from tools.lab.lab import ROOT


def test_the_example_trains_with_one_rank_for_each_gpu_that_is_found(make_job, gpu):
    job = make_job(1, job_launcher="torchrun", job_gpus="all", job_env={"CUDA_VISIBLE_DEVICES": gpu.uuid})
    play = job.launch(None, job_procs_per_node="auto", job_wait=True).succeeds("on 1 ranks with nccl", "final loss")

    assert play.result["nodes"][0]["ranks"] == [0]


@pytest.mark.parametrize("launcher", ["torchrun", "direct"])
def test_the_example_trains_on_two_nodes_under_nccl(make_job, gpu, launcher):
    job = make_job(2, job_launcher=launcher)
    job.launch(None, job_wait=True).succeeds("on 2 ranks with nccl", "checkpoint at step 60", "final loss")

    losses = [float(line.split()[-1]) for line in job.log(0).splitlines() if line.startswith("step ")]
    assert losses[-1] < losses[0] - 1
    assert gpu.is_empty()


def test_a_stopped_example_saves_and_the_next_launch_resumes(make_job):
    job = make_job(2)
    job.launch(None, job_args="--steps 100000 --checkpoint-every 100000").succeeds()
    job.await_log("step 10 ")
    job.play("stop").succeeds()
    step = int(job.log(0).partition("interrupted at step ")[2].split()[0])

    job.launch(None, job_args=f"--steps {step + 5}", job_wait=True).succeeds(f"resumed from step {step}", "final loss")


def test_a_busy_gpu_is_refused_until_stop_has_emptied_it(make_job, gpu):
    first, second = make_job(2, "first", job_launcher="torchrun", job_stop_grace=1), make_job(1, "second")
    first.launch("rank.py --hold 0.3 --ignore-term").succeeds()
    first.await_log("sum 2")

    second.launch("rank.py").fails("in use: GPU 0", str(first.pid(0)), str(first.pid(1)), "job_force")
    second.play("preflight", job_venv=second.settings["job_venv"]).fails("in use: GPU 0", "job first")

    assert first.play("stop").succeeds().result["state"] == "stopped"
    assert gpu.is_empty()
    second.launch("rank.py").succeeds()


def test_preflight_shows_the_gpu_and_runs_its_all_reduce_under_nccl(make_job, gpu):
    job = make_job(2)
    variables = {"job_venv": job.settings["job_venv"], "job_output_dir": job.settings["job_output_dir"]}
    play = job.play("preflight", preflight_all_reduce=True, preflight_all_reduce_mb=16, **variables)

    play.succeeds(f"1 x {gpu.model.removeprefix('NVIDIA ')}", gpu.driver, "on all 2 ranks with nccl")
    checks = play.result["nodes"][0]["checks"]
    assert all(checks[name][0].isdigit() for name in ("torch", "cuda", "nccl"))
    assert play.result["all_reduce"]["groups"][-1]["bandwidth"] > 0
    assert gpu.is_empty()


def test_the_local_inventory_trains_on_the_gpu(make_job):
    job = make_job(2)
    job.controller.inventory = ROOT / "inventories/local"
    job.controller.environment["CUDA_VISIBLE_DEVICES"] = "0"
    job.launch(None, job_wait=True).succeeds("on 2 ranks with nccl", "final loss")


def test_preloaded_ranks_get_the_gpu_at_the_start_and_after_a_restart(make_job):
    job = make_job(2, job_launcher="torchrun", job_preload=["torch", "transformers.trainer"], job_max_restarts=1)
    job.launch("rank.py --hold 0.4").succeeds()
    job.await_log("sum 2")
    os.kill(job.pid(1), signal.SIGKILL)

    job.await_log("sum 2", attempt=2)
    assert "[preload] the ranks are forks" in job.play("logs").succeeds().output


def test_a_queued_job_starts_when_the_gpu_is_empty(make_job):
    first, second = make_job(1, "first"), make_job(1, "second", job_queue=True)
    first.launch("rank.py --hold 0.6").succeeds()
    first.await_log("sum 1")

    assert second.launch("rank.py --hold 0.6").succeeds().result["state"] == "pending"
    first.play("stop").succeeds()
    second.await_log("sum 1")
