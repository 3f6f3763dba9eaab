"""Real failures under CUDA and NCCL, and whom the cause blames."""

import os
import re
import signal

from tools.lab.waiting import until


def blamed(play):
    cause = play.result["cause"]
    return cause["host"], cause["rank"], cause["reason"]


def test_running_out_of_gpu_memory_is_the_cause(make_job):
    play = make_job(2).launch("rank.py allocate", job_wait=True).fails("CUDA out of memory", "Lower the batch size")

    assert blamed(play) == ("local2", 1, "cuda_oom")


def test_a_failed_assertion_in_a_kernel_is_the_cause(make_job):
    play = make_job(2).launch("rank.py bad_index", job_wait=True).fails()

    assert blamed(play) == ("local2", 1, "device_assert")


def test_an_illegal_access_is_the_programs_fault(make_job):
    play = make_job(2).launch("rank.py bad_address", job_wait=True).fails("Xid 31")

    assert (*blamed(play), play.result["cause"]["origin"]) == ("local2", 1, "illegal_access", "program")


def test_two_ranks_on_one_gpu_are_the_cause(make_job):
    play = make_job(2, job_cluster_env={}).launch("rank.py", job_wait=True).fails()

    assert "Duplicate GPU detected" in play.result["cause"]["summary"]


def test_a_restart_after_a_killed_rank_gets_the_memory_again(make_job):
    job = make_job(2, job_launcher="torchrun", job_max_restarts=1)
    job.launch("rank.py --hold 0.4").succeeds()  # two attempts would not fit
    job.await_log("sum 2")
    os.kill(job.pid(1), signal.SIGKILL)

    job.await_log("sum 2", attempt=2)
    result = job.play("status").succeeds().result
    first = result["history"][0]["cause"]
    assert (result["state"], result["attempt"]) == ("running", 2)
    assert (first["host"], first["rank"], first["exit_code"]) == ("local2", 1, -9)


def test_a_killed_rank_is_blamed_and_not_the_peer_that_nccl_then_aborts(make_job):
    job = make_job(2, job_stop_grace=60)
    play = job.launch("rank.py die --ignore-term --timeout 20", job_wait=True).fails("rank 1 was killed by SIGKILL")

    assert blamed(play) == ("local2", 1, None)
    assert "NCCL" in job.log(0)


def test_a_rank_whose_peer_has_left_is_said_to_have_lost_it(make_job):
    play = make_job(2).launch("rank.py leave --timeout 20", job_wait=True).fails("It lost a peer")

    assert blamed(play) == ("local1", 0, "peer")


def test_a_collective_that_times_out_is_blamed_on_the_rank_that_was_missing(make_job):
    play = make_job(2).launch("rank.py hang --timeout 8", job_wait=True).fails("has not reached the collective")

    assert blamed(play) == ("local2", 1, "collective_timeout")


def test_a_hang_is_diagnosed_and_the_report_has_the_gpus_samples(make_job, tmp_path):
    job = make_job(2)
    job.launch("rank.py hang").succeeds()
    until(lambda: job.play("diagnose").succeeds().result["health"]["verdict"] == "hung", 120)

    health = job.play("report", report_file=str(tmp_path / "report.html")).succeeds().result["health"]
    assert [each["rank"] for each in health["suspects"]] == [1]
    assert re.search(r"[0-9] MiB.*[0-9] °C.*[0-9] W", (tmp_path / "report.html").read_text(), re.DOTALL)
