"""Hangs: what counts as progress, and what is saved before the kill."""

import re

import pytest

from tools.lab import puppets


@pytest.mark.parametrize(
    ("setting", "progress"),
    [
        ({}, "chatter"),
        ({"job_progress_pattern": "^step"}, "chatter"),
        ({"job_progress_file": "@{MUSTER_OUTPUT}/step"}, "keep_touching"),
    ],
    ids=["output", "pattern", "file"],
)
def test_one_ranks_progress_keeps_the_job_alive_and_its_end_is_a_stall(make_job, setting, progress):
    limits = {"job_stall_timeout": 2, "job_stall_startup_timeout": 60}
    job = make_job(2, job_launcher="direct", job_wait=True, **limits, **setting)
    noise = ["*/0 chatter a warning"] if setting else []
    launch = job.launch(["puppet.py", "*/* meet", *noise, f"*/1 {progress} step", "*/1 pause 3.5", f"*/1 {progress}"])

    assert launch.fails("job_stall_timeout").result["cause"]["kind"] == "stall"
    assert min(life.last - life.first for life in puppets.lives(job)) > 5
    for node in job.nodes:
        report = node.read(f"{job.folder(node)}/stall.txt")
        assert "live (puppet.py:" in report
        pids = re.findall(r": pid (\d+) is ", report)
        assert len(pids) == len(set(pids)) > 1


def test_start_up_has_its_own_longer_limit_until_the_first_progress(make_job):
    limits = {"job_stall_timeout": 1, "job_stall_startup_timeout": 10, "job_progress_pattern": "^step"}
    job = make_job(1, job_launcher="direct", job_max_restarts=1, job_wait=True, **limits)
    result = job.launch(["puppet.py", "2/0 say step 1"]).fails().result

    assert [past["cause"]["kind"] for past in result["history"]] == ["stall", "stall"]
    silent, begun = (life.last - life.first for life in puppets.lives(job))
    assert silent > 7
    assert begun < silent - 1
