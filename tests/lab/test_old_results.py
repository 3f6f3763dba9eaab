"""An earlier run's records never pass for a new run, and never bring a job back."""

import re

from tools.lab import puppets
from tools.lab.job import STATE


def test_a_launch_that_changes_nothing_says_so_first_and_replays_no_log(make_job):
    job = make_job(2, job_launcher="direct", job_wait=True)
    command = ["puppet.py", "*/* say score 0.9", "*/* exit 0"]
    job.launch(command).succeeds("score 0.9")

    again = job.launch(command).succeeds()

    assert "score 0.9" not in again.output
    assert re.search(rf"Nothing was started: .* succeeded at \d{{4}}-\d\d-\d\d .*\n{job.name}: succeeded", again.output)


def test_the_same_launch_returns_when_the_running_jobs_record_is_cut_short(make_job):
    job = make_job(1, job_launcher="direct")
    (node,) = job.nodes
    job.launch("puppet.py").succeeds()
    node.run('truncate --size=300 "$1/record.json"', job.folder(node))

    assert not job.launch("puppet.py").succeeds("damaged").changed


def test_a_worker_that_was_away_for_a_forced_stop_and_clean_brings_nothing_back(make_job):
    job = make_job(2, job_launcher="direct")
    master, worker = job.nodes
    job.launch("puppet.py").succeeds()
    job.await_log("is up")
    worker.stop()
    for playbook in ("stop", "clean"):
        job.play(playbook, "--timeout=3", job_force=True).succeeds()
    worker.restore()

    assert not job.play("heal").succeeds("was stopped").changed
    assert puppets.started(job) == [(1, 0), (1, 1)]
    job.play("clean").succeeds()
    assert not master.exists(f"{STATE}/jobs/{job.name}")
