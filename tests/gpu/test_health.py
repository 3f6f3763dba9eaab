"""Verdicts on ranks that wait in real NCCL collectives."""

from pathlib import Path

from tools.lab.waiting import until


def inject(job, fault):
    Path(job.settings["job_output_dir"], "fault").write_text(fault)


def suspects_when(job, verdict):
    until(lambda: job.health().get("verdict") == verdict, 75)
    health = job.play("diagnose").succeeds().result["health"]
    return [(each["rank"], each["where"].split()[0]) for each in health["suspects"]]


def training(make_job, **settings):
    job = make_job(3, job_stop_grace=2, **settings)
    job.launch("ddp.py").succeeds()
    job.await_log("step 20 ")
    return job


def test_a_slow_rank_is_named_with_the_line_that_slows_it(make_job):
    job = training(make_job)
    assert suspects_when(job, "healthy") == []
    inject(job, "slow")

    assert suspects_when(job, "slow") == [(1, "slow_down")]


def test_a_rank_whose_gpu_has_stalled_is_named_and_stop_empties_the_gpu(make_job, gpu):
    job = training(make_job)
    inject(job, "gpu")

    assert [rank for rank, _where in suspects_when(job, "hung")] == [1]
    job.play("stop").succeeds()
    assert gpu.is_empty()


def test_a_stall_names_the_rank_that_is_stuck_in_its_data_loader(make_job):
    job = training(make_job, job_stall_timeout=10, job_stall_startup_timeout=90)
    inject(job, "loader")

    cause = job.play("wait").fails("rank 1 is stuck in its data loader").result["cause"]
    assert (cause["kind"], cause["host"], cause["rank"]) == ("stall", "local2", 1)
